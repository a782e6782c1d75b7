package plugin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) run() *cobra.Command {
	var image string
	var env []string
	cmd := &cobra.Command{
		Use:   "run NAME --image IMAGE [flags] [-- COMMAND [ARG...]]",
		Short: "Run a command in a new Pod beside an application",
		Long: `Run a command in a new Pod beside an application.

The words after -- reach the program exactly as written, without a shell. If --template names a
template that fixes the command, they are its arguments.`,
		Example: `  # Run a command, wait for its end, and print its output
  kubectl vworkspace run blog --image busybox:1.37 --wait -- wget -qO- http://blog/healthz

  # Mount a claim, and follow the output
  kubectl vworkspace logs -f "$(kubectl vworkspace run blog --image busybox:1.37 -o name \
    --param 'mounts[0].pvc=data' --param 'mounts[0].path=/data' -- du -sh /data)"

  # Run a command that an administrator has prepared
  kubectl vworkspace run blog --template pg-dump -- users posts`,
	}
	cmd.Flags().StringVar(&image, "image", "", "The container `IMAGE`. Required, unless the template fixes it.")
	cmd.Flags().StringArrayVarP(&env, "env", "e", nil, "An environment variable as `NAME=VALUE`. Whoever can read the Operation can read it. Repeatable.")
	r := newRequest(opsv1alpha1.TypeRunCommand)
	r.prepare = func(ctx context.Context, _ string) error {
		if image == "" && len(r.params) == 0 && r.template == "" {
			return usageError(cmd, errors.New("name an image with --image, or a prepared command with --template"))
		}
		r.set("image", image)
		var variables []corev1.EnvVar
		for _, pair := range env {
			name, value, found := strings.Cut(pair, "=")
			if !found || name == "" {
				return usageError(cmd, errors.New("--env takes NAME=VALUE"))
			}
			variables = append(variables, corev1.EnvVar{Name: name, Value: value})
			r.own["env"] = variables
		}
		// The first word is the instance's name.
		words := cmd.Flags().Args()[1:]
		if len(words) == 0 {
			return nil
		}
		key, err := s.commandKey(ctx, r)
		r.own[key] = words
		return err
	}
	return s.requests(cmd, r)
}

// commandKey returns the parameter that takes the words after --.
func (s *session) commandKey(ctx context.Context, r *request) (string, error) {
	if r.template == "" {
		return "command", nil
	}
	schema, err := s.schema(ctx, r)
	if err != nil {
		return "", err
	}
	if keys := schema[:1].Keys(); !slices.Contains(keys, "command") && slices.Contains(keys, "args") {
		return "args", nil
	}
	return "command", nil
}

func (s *session) runbook() *cobra.Command {
	var workflow string
	cmd := &cobra.Command{
		Use:   "runbook NAME --workflow TEMPLATE [flags]",
		Short: "Run a procedure, as an Argo Workflow",
		Example: `  # Run a WorkflowTemplate of this namespace
  kubectl vworkspace runbook blog --workflow rotate-keys --param arguments.reason=audit --wait

  # Run a procedure that an administrator has prepared
  kubectl vworkspace runbook blog --template clear-cache`,
	}
	cmd.Flags().StringVar(&workflow, "workflow", "", "The name of an Argo Workflow `TEMPLATE`.")
	r := newRequest(opsv1alpha1.TypeRunbook)
	r.prepare = func(context.Context, string) error {
		if workflow == "" && len(r.params) == 0 && r.template == "" {
			return usageError(cmd, errors.New("say what to run, with --workflow or --template"))
		}
		r.set("template", workflow)
		return nil
	}
	return s.requests(cmd, r)
}
