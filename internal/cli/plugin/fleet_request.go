package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const defaultMaxParallel = 10

// fleetRequest is a FleetOperation as flags describe it.
type fleetRequest struct {
	*request
	// spec holds the flags that need no conversion.
	spec                                opsv1alpha1.FleetOperationSpec
	instanceSelector, namespaceSelector string
	maxParallel, maxFailures            int32
	yes                                 bool
	// version is what an Upgrade goes to, unless that is the latest.
	version string
}

// selects adds the flags that choose the instances.
func (s *session) selects(cmd *cobra.Command, r *fleetRequest) {
	flags := cmd.Flags()
	flags.StringVar(&r.spec.Selector.CatalogID, "catalog-id", "", "Take the instances with this `ID` in spec.appRef.catalogId.")
	flags.StringVarP(&r.instanceSelector, "selector", "l", "",
		"Take only instances whose labels match this `SELECTOR`. Tenants can change those.")
	flags.StringVar(&r.namespaceSelector, "namespace-selector", "", "Take only instances whose namespace's labels match this `SELECTOR`.")
	complete(cmd, "catalog-id", s.offer(s.completeCatalogIDs))
}

// requestsFleet makes cmd create a FleetOperation. Call it after adding the command's own flags, which prepare applies.
func (s *session) requestsFleet(cmd *cobra.Command, r *fleetRequest, prepare func() error) *cobra.Command {
	flags := cmd.Flags()
	flags.Int32Var(&r.maxParallel, "max-parallel", defaultMaxParallel, "Run at most `N` Operations at once.")
	flags.Int32Var(&r.maxFailures, "max-failures", 0,
		"Halt once more than `N` instances have failed. By default 0 for upgrades, and no limit for backups.")
	flags.StringVar(&r.spec.Schedule, "schedule", "", "Run at the times of this cron `EXPRESSION`, each time on the instances of then.")
	flags.StringVar(&r.spec.TimeZone, "time-zone", "", "The schedule's IANA time `ZONE`. By default UTC.")
	flags.BoolVar(&r.spec.IgnoreWindows, "ignore-windows", false, "Start outside maintenance windows too. A second person must approve.")
	s.describes(cmd, r.request)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags.StringVar(&r.name, "name", "", "The FleetOperation's `NAME`. By default one is made up.")
	flags.BoolVarP(&r.yes, "yes", "y", false, "Don't ask first.")
	r.wait = true
	r.addFlags(cmd, "the run has ended or halted")

	return s.takesNothing(cmd, func(ctx context.Context) error {
		if err := cmp.Or(prepare(), r.applyCommonFlags(cmd)); err != nil {
			return usageError(cmd, err)
		}
		fleetOp, err := s.newFleet(ctx, r, cmd.Name())
		if err != nil {
			return err
		}
		return s.submitFleet(ctx, r, fleetOp)
	})
}

func (r *fleetRequest) applyCommonFlags(cmd *cobra.Command) (err error) {
	flags, isScheduled := cmd.Flags(), r.spec.Schedule != ""
	switch {
	// Ignoring it would turn a command meant for one tenant on all of them.
	case flags.Changed("namespace"):
		return errors.New("a FleetOperation spans all namespaces, so -n doesn't narrow it; " +
			"for one, pass --namespace-selector kubernetes.io/metadata.name=NAME")
	case r.maxParallel < 1:
		return fmt.Errorf("--max-parallel must be at least 1, not %d", r.maxParallel)
	case r.maxFailures < 0:
		return errors.New("--max-failures can't be negative")
	case isScheduled && (r.wait && flags.Changed("wait") || r.timeout > 0):
		return errors.New("a schedule has no end to wait for; leave --wait and --timeout out")
	}
	// An unset shell variable must not widen the selection, or run at once what was meant for the night.
	needValues := []string{"catalog-id", "selector", "namespace-selector", "canary-selector", "canary-namespace-selector", "schedule"}
	for _, name := range needValues {
		if flags.Changed(name) && strings.TrimSpace(flags.Lookup(name).Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	r.wait = r.wait && !isScheduled
	if flags.Changed("max-parallel") {
		r.spec.MaxParallel = &r.maxParallel
	}
	if flags.Changed("max-failures") {
		r.spec.MaxFailures = &r.maxFailures
	}
	if r.spec.Selector.InstanceSelector, err = parseSelector("--selector", r.instanceSelector); err != nil {
		return err
	}
	r.spec.Selector.NamespaceSelector, err = parseSelector("--namespace-selector", r.namespaceSelector)
	return err
}

func (s *session) newFleet(ctx context.Context, r *fleetRequest, verb string) (*opsv1alpha1.FleetOperation, error) {
	parameters, err := s.parameters(ctx, r.request)
	fleetOp := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Spec: r.spec}
	fleetOp.Spec.Operation = opsv1alpha1.FleetWork{
		Type: r.kind, Engine: opsv1alpha1.OperationEngine(r.engine), Template: r.template,
		Parameters: parameters, Timeout: appsv1alpha1.Duration(r.runTimeout),
	}
	if r.requireApproval {
		fleetOp.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	}
	switch subject := strings.ToLower(strings.ReplaceAll(cmp.Or(r.spec.Selector.CatalogID, "fleet"), ".", "-")); {
	case r.name != "":
	case r.spec.Schedule != "":
		// With a fixed name, a command that is repeated doesn't double the nightly work.
		fleetOp.Name = withSuffix(subject, "-"+verb)
	default:
		fleetOp.GenerateName = withSuffix(subject, "-"+verb+"-")
	}
	return fleetOp, err
}

func (s *session) submitFleet(ctx context.Context, r *fleetRequest, fleetOp *opsv1alpha1.FleetOperation) error {
	// Nobody is asked about a request that the server would refuse. Its answer also has the defaults.
	tried := fleetOp.DeepCopy()
	if r.dryRun != dryRunClient {
		var err error
		if tried, err = s.createFleet(ctx, &writeFlags{dryRun: dryRunServer}, fleetOp); err != nil {
			return err
		}
	} else if tried.Name == "" && (r.output == "" || r.output == "name") {
		tried.Name = tried.GenerateName + "xxxxx" // Only the server makes names up.
	}
	if wantsManifestAlone := r.dryRun == dryRunClient && r.output != ""; wantsManifestAlone {
		return s.print(r.output, "", tried)
	}
	touched, err := s.reviewFleet(ctx, r, tried)
	switch {
	case err != nil || touched == 0 && r.spec.Schedule == "":
		return err
	case r.dryRun != "":
		return s.print(r.output, r.verb("created"), tried)
	case !r.yes:
		if err := s.confirm(fleetQuestion(tried, touched)); err != nil {
			return err
		}
	}
	if fleetOp, err = s.createFleet(ctx, &r.writeFlags, fleetOp); err != nil {
		return err
	}
	success := s.fleetEnding(fleetOp.Name, opsv1alpha1.FleetSucceeded)
	if err := conclude(ctx, s, &r.writeFlags, "created", fleetOp, success); err != nil || r.wait {
		return err
	}
	s.sayWhatFollows(fleetOp)
	return nil
}

func (s *session) createFleet(ctx context.Context, w *writeFlags, fleetOp *opsv1alpha1.FleetOperation,
) (*opsv1alpha1.FleetOperation, error) {
	created, err := s.fleetOperations().Create(ctx, fleetOp, w.createOptions())
	if apierrors.IsAlreadyExists(err) {
		return nil, withHint(err, "Choose another name with --name, or look at that one: %s",
			s.place().ClusterCommand("fleet", "status", fleetOp.Name))
	}
	return created, s.explainFleet(err)
}

func fleetQuestion(fleetOp *opsv1alpha1.FleetOperation, touched int) string {
	if fleetOp.Spec.Schedule != "" {
		return "Create this schedule?"
	}
	return fmt.Sprintf("Start the %s of %s?", fleetOp.Spec.Operation.Type, view.Count(touched, "instance"))
}

// sayWhatFollows tells someone who doesn't wait when a new FleetOperation starts, and how to see it.
func (s *session) sayWhatFollows(fleetOp *opsv1alpha1.FleetOperation) {
	if fleet.AwaitsApproval(fleetOp) {
		s.errOut.Say(terminal.Plain, "It starts once a second person has run: %s", view.ApproveFleet(fleetOp, s.place()))
	}
	if fleetOp.Spec.Schedule == "" {
		s.errOut.Say(terminal.Plain, "To follow it: %s", s.place().ClusterCommand("fleet", "status", fleetOp.Name, "--wait"))
	} else if first := policy.NextTick(fleetOp.Spec.Schedule, fleetOp.Spec.TimeZone, s.clock.Now()); !first.IsZero() {
		s.errOut.Say(terminal.Plain, "Its first run is at %s.", first.Format(time.RFC3339))
	}
}
