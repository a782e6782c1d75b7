package plugin

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// completionTimeout keeps a dead cluster from hanging the shell.
const completionTimeout = 5 * time.Second

func complete(cmd *cobra.Command, flag string, completion cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, completion); err != nil {
		panic(err) // Only a misspelt flag causes it, and every run would show it.
	}
}

// offer completes from a list of words, each with an optional description after a tab.
// After an error it offers nothing, since a shell has no place for a message.
func (s *session) offer(list func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp
		if s.connect() != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		entries, err := list(ctx)
		if err != nil {
			return nil, directive
		}
		var matches []string
		for _, entry := range entries {
			word, description, _ := strings.Cut(entry, "\t")
			if !strings.HasPrefix(word, prefix) {
				continue
			}
			if strings.HasSuffix(word, "=") {
				directive |= cobra.ShellCompDirectiveNoSpace
			}
			matches = append(matches, strings.TrimSuffix(terminal.Clean(word)+"\t"+terminal.Clean(description), "\t"))
		}
		slices.Sort(matches)
		return slices.Compact(matches), directive
	}
}

func (s *session) completeInstances(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return firstArgument(s.offer(func(ctx context.Context) ([]string, error) {
		list, err := s.instances().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, instance := range list.Items {
			names = append(names, instance.Name+"\t"+view.Health(&instance).Word)
		}
		return names, nil
	}))(cmd, args, prefix)
}

// offerFor completes a flag from the instance that the command's argument names.
func (s *session) offerFor(list func(context.Context, *appsv1alpha1.ApplicationInstance) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return s.offer(func(ctx context.Context) ([]string, error) {
			if len(args) == 0 {
				return nil, nil
			}
			// What -o name prints has the kind before a slash.
			instance, err := s.instances().Get(ctx, path.Base(args[0]), metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return list(ctx, instance)
		})(cmd, args, prefix)
	}
}

func firstArgument(completion cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completion(cmd, args, prefix)
	}
}

func (s *session) completeOperations(fits func(*opsv1alpha1.Operation) bool) cobra.CompletionFunc {
	return s.offer(func(ctx context.Context) ([]string, error) {
		list, err := s.operations().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, op := range list.Items {
			if fits(&op) {
				names = append(names, op.Name+"\t"+string(op.Spec.Type)+" of "+op.Spec.TargetRef.Name+", "+view.OperationState(&op).Word)
			}
		}
		return names, nil
	})
}

func (s *session) completeTemplates(r *request, word func(*opsv1alpha1.OperationTemplate) string) cobra.CompletionFunc {
	return s.offer(func(ctx context.Context) ([]string, error) {
		templates, err := s.templates(ctx, r.operationType())
		var words []string
		for _, template := range templates {
			words = append(words, word(&template))
		}
		return words, err
	})
}

func (s *session) completeCapabilities(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return s.completeTemplates(newRequest(""), func(template *opsv1alpha1.OperationTemplate) string {
		return template.Spec.Type.Subresource() + "=" + string(template.Spec.Engine)
	})(cmd, args, prefix)
}

func (s *session) completeParameters(r *request) cobra.CompletionFunc {
	return s.offer(func(ctx context.Context) ([]string, error) {
		schema, err := s.schema(ctx, r)
		if err != nil {
			return nil, err
		}
		keys := schema.Keys()
		if r.template != "" {
			keys = schema[:1].Keys()
		}
		for i, key := range keys {
			keys[i] = key + "=\t" + schema.Description(key)
		}
		return keys, nil
	})
}

func (s *session) completeNamespaces(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return s.offer(func(ctx context.Context) ([]string, error) {
		list, err := s.kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, namespace := range list.Items {
			names = append(names, namespace.Name)
		}
		return names, nil
	})(cmd, args, prefix)
}

func (s *session) completeContexts(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return s.offer(func(context.Context) ([]string, error) {
		config, err := s.config.ToRawKubeConfigLoader().RawConfig()
		return slices.Collect(maps.Keys(config.Contexts)), err
	})(cmd, args, prefix)
}
