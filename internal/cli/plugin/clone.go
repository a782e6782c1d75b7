package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/input"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/rebuild"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type cloneFlags struct {
	writeFlags
	namespace, from string
	hosts           []string
	allowSameHost   bool
	values          input.Values
	classes         map[string]string
}

func (s *session) clone() *cobra.Command {
	var f cloneFlags
	cmd := &cobra.Command{
		Use:   "clone NAME --to-namespace NAMESPACE [--host HOST] [flags]",
		Short: "Copy an application, with its data, into another namespace",
		Long: `Copy an application into another namespace, with the data, values and Secrets of its newest backup.

The clone is an instance of the same name, and the original is untouched. It gets no schedules and
no labels, and it never takes one of the original's hosts unless you say so.`,
		Example: `  kubectl vworkspace clone blog --to-namespace staging --host staging.example.com --wait

  # From an older backup, with two hosts, and without mail
  kubectl vworkspace clone blog --to-namespace staging --from nightly-3f9a1c07b2e4 \
    --host blog.example.com=blog.staging.example.com --host cdn.example.com=cdn.staging.example.com --set mail.enabled=false`,
		ValidArgsFunction: s.completeBackedUp,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.namespace, "to-namespace", "", "The clone's `NAMESPACE`, which must exist. Required.")
	flags.StringVar(&f.from, "from", latest, "The restore `POINT` to copy.")
	flags.StringArrayVar(&f.hosts, "host", nil,
		"The clone's `HOST`, or OLD=NEW for each of several. It is replaced wherever the values name it.")
	flags.BoolVar(&f.allowSameHost, "allow-same-host", false, "Go ahead although the clone may serve one of the original's hosts.")
	addValuesFlags(cmd, &f.values)
	addClassesFlag(cmd, &f.classes)
	f.addFlags(cmd, "the clone is Ready")
	complete(cmd, "to-namespace", s.completeNamespaces)
	complete(cmd, "from", s.completePoints)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		switch f.namespace {
		case "":
			return usageError(cmd, errors.New("say where, with --to-namespace"))
		case s.namespace:
			return errors.New("--to-namespace must differ from the original's: a clone has the same release name, and the same claims")
		}
		return s.runClone(ctx, &f, name)
	})
}

func addClassesFlag(cmd *cobra.Command, classes *map[string]string) {
	cmd.Flags().StringToStringVar(classes, "storage-class-mapping", nil,
		"Put volumes of one StorageClass on another, as `OLD=NEW`. Repeatable.")
}

func (s *session) runClone(ctx context.Context, f *cloneFlags, name string) error {
	point, err := s.pointToClone(ctx, name, f.from)
	if err != nil {
		return err
	}
	s.errOut.Say(terminal.Plain, "From restore point %s, %s.", point.Name, view.DescribePoint(point, s.clock.Now()))
	manifest, err := s.restorePoints().GetManifest(ctx, point.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the manifest of %s: %w", point.Name, err)
	}
	instance, err := rebuild.Instance(point, manifest, f.classes)
	if err != nil {
		return err
	}
	rebuild.Copy(instance, point, f.namespace)
	values, err := s.changeValues(ctx, f, instance, point, manifest)
	if err != nil {
		return err
	}
	there := s.in(f.namespace)
	if f.dryRun != dryRunClient {
		if instance, err = there.createClone(ctx, &f.writeFlags, instance, values); err != nil {
			return err
		}
	}
	if f.dryRun != "" {
		for _, object := range values {
			s.errOut.Say(terminal.Plain, "%s, with the clone's values, would be written to namespace %s first.", object, f.namespace)
		}
	}
	return conclude(ctx, there, &f.writeFlags, "created", instance, there.restoration(name))
}

func (s *session) pointToClone(ctx context.Context, instance, from string) (*opsv1alpha1.RestorePoint, error) {
	name, err := pointName(from)
	if err != nil {
		return nil, err
	}
	stored, err := s.pointsOf(ctx, instance)
	if err != nil {
		return nil, err
	}
	stored = points.Filter(stored, func(point *opsv1alpha1.RestorePoint) bool { return name == "" || point.Name == name })
	whole, newer := points.NewestWhole(stored, s.clock.Now())
	switch {
	case name != "" && len(stored) == 0:
		return nil, withHint(fmt.Errorf("--from: %s has no restore point %q", instance, name),
			"To list them: %s", s.command("backups", instance))
	case len(stored) == 0:
		return nil, withHint(fmt.Errorf("a clone starts from a backup, and %s has none", instance), "%s", s.howToBackUp(instance))
	case whole == nil:
		why := points.WhyNotWhole(&stored[0], s.clock.Now())
		return nil, withHint(fmt.Errorf("%s can't be cloned: %s", stored[0].Name, why),
			"A new backup by velero or snapshot can be. %s", s.howToBackUp(instance))
	case whole.Status.Source.Namespace != s.namespace:
		// Its values would be looked for in this namespace, which is the controller's.
		home := s.in(view.Quote(whole.Status.Source.Namespace))
		return nil, withHint(fmt.Errorf("%s is of the lost namespace %s", whole.Name, home.namespace),
			"Recover it first: %s", home.command("recover", instance))
	case len(newer) > 0:
		s.warn(fmt.Sprintf("%s is newer, but %s", newer[0].Name, points.WhyNotWhole(&newer[0], s.clock.Now())))
	}
	return whole, nil
}

// createClone writes the objects that hold values, and then the instance.
func (s *session) createClone(
	ctx context.Context, w *writeFlags, instance *appsv1alpha1.ApplicationInstance, values []*valuesObject,
) (*appsv1alpha1.ApplicationInstance, error) {
	// No copy of a Secret is left behind for a clone that the server refuses.
	_, err := s.instances().Create(ctx, instance, (&writeFlags{dryRun: dryRunServer}).createOptions())
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil, withHint(fmt.Errorf("namespace %s already has an instance %s", s.namespace, instance.Name),
			"Delete that one, or choose another namespace. To see it: %s", s.command("status", instance.Name))
	case follow.IsGone(err):
		gate := fmt.Sprintf("label namespace %s %s=%s", s.namespace, appsv1alpha1.GateLabel, appsv1alpha1.GateValue)
		return nil, withHint(err, "Have an administrator create the namespace, and run: %s", s.place().Kubectl(gate))
	case err != nil:
		return nil, err
	}
	for _, object := range values {
		if err := s.writeValues(ctx, object, w.createOptions()); err != nil {
			return nil, err
		}
	}
	return s.instances().Create(ctx, instance, w.createOptions())
}

// restoration waits until an instance that starts from a restore point is Ready.
func (s *session) restoration(name string) goal[*appsv1alpha1.ApplicationInstance] {
	g := s.readiness(name, "")
	look, judge := g.look, g.judge
	g.look = func(instance *appsv1alpha1.ApplicationInstance) (view.State, string, bool) {
		state, count, isOver := look(instance)
		// A stopped instance has come to rest only once it has its data.
		return state, count, isOver && (hasFailed(state) || !isInRestorePhase(instance, appsv1alpha1.RestorePending))
	}
	g.judge = func(page *terminal.Page, instance *appsv1alpha1.ApplicationInstance) error {
		if isInRestorePhase(instance, appsv1alpha1.RestorePending) {
			return s.troubleWith(instance, "is not restored")
		}
		if isInRestorePhase(instance, appsv1alpha1.RestoreSkipped) {
			page.Line(terminal.Warn, "Nothing was restored: "+name+" runs on the release or the kept claims that the namespace had.")
		}
		return judge(page, instance)
	}
	g.then = s.awaitRestore
	return g
}

// awaitRestore shows how an instance's first Restore ends. It runs its hooks after the install, and its message has the caveats.
func (s *session) awaitRestore(ctx context.Context, screen *terminal.Screen, w *writeFlags, instance *appsv1alpha1.ApplicationInstance) error {
	if !isInRestorePhase(instance, appsv1alpha1.RestoreDone) || instance.Status.Restore.Operation == "" {
		return nil
	}
	restore, err := s.operations().Get(ctx, instance.Status.Restore.Operation, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	g := s.ending(restore, opsv1alpha1.PhaseSucceeded)
	if restore, err = await(ctx, s, screen, w, restore, g); err != nil {
		return err
	}
	return g.finish(ctx, screen, w, restore)
}

func isInRestorePhase(instance *appsv1alpha1.ApplicationInstance, phase appsv1alpha1.RestorePhase) bool {
	return instance.Status.Restore != nil && instance.Status.Restore.Phase == phase
}
