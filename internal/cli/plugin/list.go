package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
)

// instanceFilter chooses instances. One must match each part that is set.
type instanceFilter struct {
	name, labels, catalogID string
	concerns                []view.Concern
}

func (s *session) list() *cobra.Command {
	var format output
	var where scope
	var filter instanceFilter
	cmd := &cobra.Command{
		Use:   "list [-A] [--unhealthy] [--unprotected] [--outdated] [flags]",
		Short: "List applications, or those that need attention, and why",
		Long: `List applications, or those that need attention, and why.

With several filters, an instance is listed if all of them hold.`,
		Example: `  # What is broken, anywhere?
  kubectl vworkspace list -A --unhealthy

  # Who runs an old Nextcloud, and has no fresh backup?
  kubectl vworkspace list -A --catalog-id nextcloud --outdated --unprotected`,
	}
	flags := cmd.Flags()
	where.addFlag(cmd)
	concerns := view.Concerns()
	asked := make([]bool, len(concerns))
	for i, concern := range concerns {
		flags.BoolVar(&asked[i], concern.Name, false, "Only those that "+concern.Meaning+".")
	}
	flags.StringVarP(&filter.labels, "selector", "l", "", "Only those whose labels match this `SELECTOR`, such as tier=gold.")
	flags.StringVar(&filter.catalogID, "catalog-id", "", "Only those with this `ID` in spec.appRef.catalogId.")
	complete(cmd, "catalog-id", s.offer(s.completeCatalogIDs))
	format.addFlag(cmd)
	return s.takesNothing(cmd, func(ctx context.Context) error {
		if _, err := labels.Parse(filter.labels); err != nil {
			return usageError(cmd, fmt.Errorf("--selector: %w", err))
		}
		adjectives := []string{"No"}
		for i, concern := range concerns {
			if asked[i] {
				filter.concerns, adjectives = append(filter.concerns, concern), append(adjectives, concern.Name)
			}
		}
		instances, err := listIn(ctx, s, &where, filter.list)
		if err != nil {
			return err
		}
		slices.SortFunc(instances, func(a, b *appsv1alpha1.ApplicationInstance) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
		switch {
		case format != "":
			return s.printList(format, asObjects(instances))
		case len(instances) == 0:
			s.errOut.Say(terminal.Plain, "%s instances%s %s.", strings.Join(adjectives, " "), filter.describe(), where.where(s.namespace))
			s.hintAtCatalogID(ctx, filter.catalogID)
		default:
			page := s.out.NewPage()
			view.Instances(page, instances, filter.concerns, where.all, s.clock.Now())
			s.out.Print(page)
		}
		return nil
	})
}

func (f instanceFilter) describe() string {
	text := ""
	if f.catalogID != "" {
		text += " of " + f.catalogID
	}
	if f.labels != "" {
		text += " with the labels " + f.labels
	}
	return text
}

// list is a lister. The server does the choosing, in one request.
func (f instanceFilter) list(ctx context.Context, client versioned.Interface, namespace string,
) ([]*appsv1alpha1.ApplicationInstance, error) {
	selected := fields.Set{}
	if f.name != "" {
		selected["metadata.name"] = f.name
	}
	if f.catalogID != "" {
		selected["spec.appRef.catalogId"] = f.catalogID
	}
	options := metav1.ListOptions{LabelSelector: f.labels, FieldSelector: selected.AsSelector().String()}
	withConcerns := options
	for _, concern := range f.concerns {
		selected[concern.Name] = "true"
	}
	withConcerns.FieldSelector = selected.AsSelector().String()

	instances := client.AppsV1alpha1().ApplicationInstances(namespace)
	list, err := instances.List(ctx, withConcerns)
	if apierrors.IsBadRequest(err) && len(f.concerns) > 0 {
		// An earlier server can't select by concern, which leaves that to the filter below.
		list, err = instances.List(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(policy.Pointers(list.Items), func(instance *appsv1alpha1.ApplicationInstance) bool {
		return slices.ContainsFunc(f.concerns, func(concern view.Concern) bool { return !concern.Holds(instance) })
	}), nil
}

// hintAtCatalogID keeps a mistyped --catalog-id from passing for good news.
func (s *session) hintAtCatalogID(ctx context.Context, id string) {
	if id == "" {
		return
	}
	catalog, _ := s.catalog(ctx) // The answer stands without the hint.
	if meant := nearest.Of(id, entryNames(catalog.Entries)); meant != "" && meant != id {
		s.errOut.Say(terminal.Plain, "The catalog has no entry %q. Did you mean %s?", id, meant)
	}
}

func entryNames(entries []*appsv1alpha1.CatalogEntry) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names
}

func (s *session) completeCatalogIDs(ctx context.Context) ([]string, error) {
	catalog, err := s.catalog(ctx)
	return entryNames(catalog.Entries), err
}
