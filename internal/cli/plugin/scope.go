package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
)

// parallelLists is how many namespaces are asked at once for a user who can't list across them.
const parallelLists = 8

// scope is the flag -A, and the namespaces that it has come to mean for this user.
type scope struct {
	all bool
	// readable is set once a list across all namespaces has been refused.
	readable []string
}

func (c *scope) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.all, "all-namespaces", "A", false, "Look in every namespace that you may read.")
}

// where ends a sentence that says what was not found.
func (c *scope) where(namespace string) string {
	switch {
	case !c.all:
		return "in namespace " + namespace
	case c.readable != nil:
		return "in the namespaces that were read"
	}
	return "in any namespace"
}

// lister lists objects in one namespace, or in all for "".
type lister[T any] func(ctx context.Context, client versioned.Interface, namespace string) ([]T, error)

// listIn lists in the session's namespace or, under -A, in all that the user may read.
func listIn[T any](ctx context.Context, s *session, c *scope, list lister[T]) ([]T, error) {
	if !c.all {
		return list(ctx, s.client, s.namespace)
	}
	if c.readable != nil {
		items, _, err := listEach(ctx, s, c.readable, list)
		return items, err
	}
	items, refusal := list(ctx, s.client, metav1.NamespaceAll)
	if !apierrors.IsForbidden(refusal) {
		return items, refusal
	}
	candidates, isComplete, err := s.knownNamespaces(ctx)
	if err != nil {
		return nil, err
	}
	if items, c.readable, err = listEach(ctx, s, candidates, list); err != nil {
		return nil, err
	}
	switch {
	case len(c.readable) == 0 && isComplete:
		return nil, withHint(refusal, "You may not read them in any one namespace either.")
	case len(c.readable) == 0:
		return nil, withHint(refusal, "You may not list namespaces either, so name yours with -n.")
	case isComplete:
		s.errOut.Say(terminal.Faint, "Showing the namespaces that you may read: %d of %d.", len(c.readable), len(candidates))
	default:
		s.warn(fmt.Sprintf("you may not list namespaces, so this shows only those that your kubeconfig or roles name: %s. "+
			"For another, pass -n.", someOf(c.readable)))
	}
	return items, nil
}

// listEach lists in each namespace, and passes over those that refuse. It also returns the ones that answered.
func listEach[T any](ctx context.Context, s *session, namespaces []string, list lister[T]) (items []T, readable []string, err error) {
	// The number of requests at once is the limit here. The session's rate would take 20 seconds for a thousand namespaces.
	config := rest.CopyConfig(s.restConfig)
	config.QPS = -1
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	found, answered := make([][]T, len(namespaces)), make([]bool, len(namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLists)
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			found[i], err = list(ctx, client, namespace)
			answered[i] = err == nil
			if apierrors.IsForbidden(err) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	for i, namespace := range namespaces {
		if answered[i] {
			items, readable = append(items, found[i]...), append(readable, namespace)
		}
	}
	return items, readable, nil
}

// knownNamespaces returns all namespaces, sorted. For a user who may not list them, it returns those that are known otherwise.
func (s *session) knownNamespaces(ctx context.Context) (names []string, isComplete bool, err error) {
	list, err := s.kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err):
		names = slices.Concat([]string{s.namespace}, s.namespacesOfContexts(), s.namespacesOfRoles(ctx))
	case err != nil:
		return nil, false, fmt.Errorf("reading the namespaces: %w", err)
	default:
		for i := range list.Items {
			names = append(names, list.Items[i].Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err == nil, nil
}

// namespacesOfContexts returns the namespaces of the kubeconfig's contexts for this cluster.
func (s *session) namespacesOfContexts() []string {
	config, err := s.config.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil
	}
	var names []string
	for _, entry := range config.Contexts {
		if cluster := config.Clusters[entry.Cluster]; cluster != nil && cluster.Server == s.restConfig.Host && entry.Namespace != "" {
			names = append(names, entry.Namespace)
		}
	}
	return names
}

// namespacesOfRoles returns the namespaces that the user's roles give a right on by name.
func (s *session) namespacesOfRoles(ctx context.Context) []string {
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: s.namespace}}
	review, err := s.kube.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return nil // The user is told which namespaces were read.
	}
	var names []string
	for _, rule := range review.Status.ResourceRules {
		if slices.Contains(rule.Resources, "namespaces") {
			names = append(names, rule.ResourceNames...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 })
}

// someOf joins the first few words of a list.
func someOf(words []string) string {
	const shown = 10
	if len(words) <= shown {
		return strings.Join(words, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(words[:shown], ", "), len(words)-shown)
}
