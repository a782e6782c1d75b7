package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// readWorld reads what the controller would plan a run from.
func (s *session) readWorld(ctx context.Context, spec *opsv1alpha1.FleetOperationSpec) (world fleet.World, err error) {
	namespaces, err := s.kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return world, fmt.Errorf("reading the namespaces: %w", err)
	}
	world.Namespaces = policy.Pointers(namespaces.Items)
	if world.Instances, err = (instanceFilter{catalogID: spec.Selector.CatalogID}).list(ctx, s.client, metav1.NamespaceAll); err != nil {
		return world, fmt.Errorf("reading the instances: %w", err)
	}
	catalog, err := s.catalog(ctx)
	if err != nil {
		return world, err
	}
	world.Entries = catalog.Entries
	if spec.Operation.Type != opsv1alpha1.TypeUpgrade {
		return world, nil
	}
	clusters, err := s.client.OpsV1alpha1().Clusters().List(ctx, metav1.ListOptions{})
	if err != nil {
		s.warn("the preview leaves the Cluster's policy out: " + err.Error())
	} else {
		world.Cluster = policy.Oldest(policy.Pointers(clusters.Items))
	}
	if spec.Operation.Template == "" {
		return world, nil
	}
	templates, err := s.templates(ctx, spec.Operation.Type)
	world.Templates = policy.Pointers(templates)
	return world, err
}

// reviewFleet shows a request and whom a run of it would touch now, and returns how many those are.
// It fails if the request looks like a mistake.
func (s *session) reviewFleet(ctx context.Context, r *fleetRequest, fleetOp *opsv1alpha1.FleetOperation) (touched int, err error) {
	world, err := s.readWorld(ctx, &fleetOp.Spec)
	if err != nil {
		return 0, withHints(err, "A preview needs what the role vworkspace:fleet-operator reads.",
			"For a manifest without one, pass --dry-run=client -o yaml.")
	}
	items, isScheduled := fleet.Plan(fleetOp, world), fleetOp.Spec.Schedule != ""
	if len(items) == 0 {
		isMistyped, why := s.whyNobody(ctx, fleetOp.Spec.Selector.CatalogID, world)
		if isMistyped || !isScheduled {
			return 0, why
		}
		s.warn(why.Error() + "; each run selects anew")
	}
	if err := s.checkVersion(r, world.Entries); err != nil {
		return 0, err
	}

	screen := s.prose(r.output)
	page := screen.NewPage()
	if err := view.FleetRequest(page, fleetOp); err != nil {
		return 0, err
	}
	view.FleetPreview(page, items, r.dryRun != "")
	screen.Print(page)
	s.warnOfVolumes(ctx, &fleetOp.Spec.Operation)

	var hasCanary, someAreUpToDate bool
	for _, item := range items {
		if item.Skip == nil {
			touched++
		}
		hasCanary = hasCanary || item.Stage == canaryStage
		someAreUpToDate = someAreUpToDate || item.Skip != nil && item.Skip.Reason == fleet.SkipUpToDate
	}
	wantsCanary := len(fleetOp.Spec.Stages) > 0 && fleetOp.Spec.Stages[0].Name == canaryStage
	switch {
	case touched > 0 && wantsCanary && !hasCanary:
		return 0, withHint(errors.New("the canary's selectors match none of the instances to upgrade, so nothing was created"),
			"Correct --canary-selector or --canary-namespace-selector, or do without a canary with --canary 0.")
	case touched > 0 || isScheduled:
	case someAreUpToDate:
		s.errOut.Say(terminal.Plain, "There is nothing to upgrade, so nothing was created.")
	default:
		return 0, errors.New("every selected instance is skipped, so nothing was created")
	}
	return touched, nil
}

// whyNobody says why a selector matches no instance, and whether its catalog id looks mistyped.
func (s *session) whyNobody(ctx context.Context, id string, world fleet.World) (isMistyped bool, why error) {
	gated := map[string]bool{}
	for _, namespace := range world.Namespaces {
		gated[namespace.Name] = policy.Gated(namespace)
	}
	isGated := func(instance *appsv1alpha1.ApplicationInstance) bool { return gated[instance.Namespace] }
	candidates := view.Count(len(world.Instances), "instance") + instanceFilter{catalogID: id}.describe()
	known := entryNames(world.Entries)
	switch {
	case slices.ContainsFunc(world.Instances, isGated):
		return false, withHint(fmt.Errorf("the selectors match none of the %s", candidates),
			"To see the labels: %s", s.place().Kubectl("get namespaces,applicationinstances -A --show-labels"))
	case len(world.Instances) > 0:
		return false, fmt.Errorf("of the %s, none is in a namespace with the label %s=%s",
			candidates, appsv1alpha1.GateLabel, appsv1alpha1.GateValue)
	case id == "":
		return false, errors.New("there are no instances")
	case slices.Contains(known, id):
		return false, fmt.Errorf("there is no instance of %s", id)
	}
	others, _ := instanceFilter{}.list(ctx, s.client, metav1.NamespaceAll) // They serve only the hint.
	for _, instance := range others {
		known = append(known, instance.Spec.AppRef.CatalogID)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	why = fmt.Errorf("--catalog-id: no instance and no catalog entry has the id %q", id)
	if meant := nearest.Of(id, known); meant != "" {
		return true, withHint(why, "Did you mean %s?", meant)
	}
	if len(known) > 0 {
		why = withHint(why, "Choose from: %s", someOf(known))
	}
	return false, why
}

// checkVersion refuses a version that the catalog lacks. Without a list of versions, only the canary can tell.
func (s *session) checkVersion(r *fleetRequest, entries []*appsv1alpha1.CatalogEntry) error {
	i := slices.IndexFunc(entries, func(entry *appsv1alpha1.CatalogEntry) bool { return entry.Name == r.spec.Selector.CatalogID })
	if r.version == "" || i < 0 || len(entries[i].Status.Versions) == 0 {
		return nil
	}
	var versions []string
	for _, listed := range entries[i].Status.Versions {
		if flux.SameVersion(listed.Version, r.version) {
			return nil
		}
		versions = append(versions, listed.Version)
	}
	unlisted := fmt.Errorf("the catalog lists no version %s of %s, only %s", r.version, entries[i].Name, someOf(versions))
	if r.despiteWarnings {
		s.warn(unlisted.Error())
		return nil
	}
	return withHint(unlisted, "It reads the repository once an hour. If the version has just been published, pass --despite-warnings.")
}
