package fleet

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var errOutage = apierrors.NewServiceUnavailable("an outage")

func forbidden(cause metav1.CauseType) error {
	return refusal.Forbidden(cause, "policy says no").About(schema.GroupKind{}, schema.GroupResource{}, "op")
}

func TestRollOutGoesStageByStageAndThenRests(t *testing.T) {
	w := newWorld(t, 6, upgrade+"stages: [{name: canary, count: 1}, {name: half, percent: 50}]")
	w.setHealth("t00", appsv1alpha1.HealthDown)
	w.settle()
	w.want("1 Running canary waiting=6")
	w.succeed(w.unfinished("t01"))
	w.settle()
	w.wantUnfinished("t02", "t03", "t04")
	w.start(w.unfinished("t02"))
	w.settle()
	w.want("1 Running half running=1 succeeded=1 waiting=4")
	w.drain()
	w.want("1 Succeeded rest succeeded=6")

	// Neither a new instance, nor an edit, nor a new process begins another run.
	w.addTenant("t99")
	w.edit("operation: {parameters: {targetVersion: 3.0.0}}")
	w.settle()
	before := w.version
	w.restart()
	w.wait(time.Minute)
	if w.want("1 Succeeded rest succeeded=6"); w.version != before {
		t.Errorf("%d writes at rest", w.version-before)
	}
}

func TestThoseThatWaitForAWindowHoldNoPlace(t *testing.T) {
	w := newWorld(t, 6, backup+"maxParallel: 2")
	w.settle()
	w.block(w.unfinished("t00"), opsv1alpha1.ReasonFleetBusy)
	w.settle()
	w.wantUnfinished("t00", "t01")
	w.block(w.unfinished("t00"), opsv1alpha1.ReasonOutsideMaintenanceWindow)
	w.block(w.unfinished("t01"), opsv1alpha1.ReasonAwaitingApproval)
	w.settle()
	w.wantUnfinished("t00", "t01", "t02", "t03")
	for _, tenant := range []string{"t02", "t03", "t04", "t05"} {
		w.succeed(w.unfinished(tenant))
		w.settle()
	}
	w.want("1 Running rest succeeded=4 waiting=2 (OutsideMaintenanceWindow)")
}

func TestAFailureHaltsUntilTheLimitIsRaised(t *testing.T) {
	w := newWorld(t, 3, upgrade+canary)
	w.settle()
	failed := w.unfinished("t00")
	w.fail(failed)
	w.settle()
	w.want("1 Halted canary failed=1 waiting=2 (Halted)")
	w.wantListed(w.fleet().Status.Failures, "t00", "HelmUpgradeFailed", "as it went")

	// The deletion of the canary's namespace lifts no halt.
	w.remove(failed)
	w.remove(w.instance("t00"))
	w.restart()
	w.settle()
	w.want("1 Halted canary failed=1 waiting=2 (Halted)")
	w.wantUnfinished()

	w.edit("maxFailures: 1")
	w.drain()
	w.wait(6 * time.Minute)
	w.drain()
	w.want("1 Failed rest failed=1 succeeded=2")
}

func TestARefusalIsAFailureAndAnOutageIsNot(t *testing.T) {
	w := newWorld(t, 5, upgrade)
	w.refusals["t00"], w.refusals["t01"] = errOutage, forbidden(opsv1alpha1.CauseNoNewerVersion)
	w.refusals["t03"] = forbidden(opsv1alpha1.CauseTypeNotAllowed)
	w.catchUp()
	if err := w.pass(); !errors.Is(err, errOutage) {
		t.Fatalf("the first pass returned %v", err)
	}
	w.settle()
	w.want("1 Halted rest failed=1 skipped=1 waiting=3 (Halted)")
	w.wantUnfinished("t02")
	w.wantListed(w.fleet().Status.Failures, "t03", "TypeNotAllowed", "policy says no")
	w.wantListed(w.fleet().Status.Skips, "t01", fleetpolicy.SkipUpToDate)

	delete(w.refusals, "t00")
	delete(w.refusals, "t03")
	w.restart()
	w.edit("maxFailures: 1")
	w.drain()
	w.want("1 Failed rest failed=1 skipped=1 succeeded=3")
}

func TestAHaltByMoreRefusalsThanAreListedOutlastsTheProcess(t *testing.T) {
	w := newWorld(t, 70, backup+"maxFailures: 60")
	for i := range 61 {
		w.refusals[fmt.Sprintf("t%02d", i)] = forbidden(opsv1alpha1.CauseTypeNotAllowed)
	}
	w.wait(time.Minute)
	w.want("1 Halted rest failed=61 waiting=9 (Halted)")
	clear(w.refusals)
	w.restart()
	w.settle()
	w.wantUnfinished()
	if status := w.fleet().Status; status.Phase != opsv1alpha1.FleetHalted || len(status.Failures) != maxListed {
		t.Errorf("the phase is %s, with %d failures listed", status.Phase, len(status.Failures))
	}
}

func TestNothingIsCreatedBeforeTheRunIsStored(t *testing.T) {
	w := newWorld(t, 2, backup)
	w.intercept = func(verb string, _ client.Object, write func() error) error {
		if verb == "status" {
			return errOutage
		}
		return write()
	}
	w.catchUp()
	if err := w.pass(); !errors.Is(err, errOutage) {
		t.Fatalf("the pass returned %v", err)
	}
	w.wantUnfinished()
}

func TestALostAnswerMakesNoSecondCanary(t *testing.T) {
	w := newWorld(t, 2, upgrade+canary)
	w.intercept = func(verb string, _ client.Object, write func() error) error {
		if err := write(); err != nil || verb != "create" {
			return err
		}
		return errOutage
	}
	w.catchUp()
	_ = w.pass()
	w.setHealth("t00", appsv1alpha1.HealthProgressing)
	w.deliver(w.cached.Instances, math.MaxInt)
	_ = w.pass()
	w.wantUnfinished("t00")
}

func TestALargeTenantTakesTurnsWithTheOthers(t *testing.T) {
	w := newWorld(t, 3, backup+"maxParallel: 1")
	for _, name := range []string{"b", "c"} {
		w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) { instance.Name, instance.UID = name, "" })
	}
	for _, tenant := range []string{"t00", "t01", "t02", "t00", "t00"} {
		w.settle()
		w.succeed(w.unfinished(tenant))
	}
}

func TestARunWaitsForTheCacheToShowItsInstances(t *testing.T) {
	w := newWorld(t, 2, backup)
	w.deliver(w.cached.Fleets, math.MaxInt)
	w.must(w.pass())
	w.want("1 Running rest")
	w.drain()
	w.want("1 Succeeded rest succeeded=2")
}

func TestAGitOpsToolsInstanceIsSkippedAlthoughTheCacheLacksItsManagers(t *testing.T) {
	w := newWorld(t, 2, upgrade)
	w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) {
		fields := metav1.NewFieldsV1(`{"f:spec":{"f:chart":{"f:version":{}}}}`)
		instance.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kustomize-controller", FieldsV1: fields}}
	})
	w.drain()
	w.want("1 Succeeded rest skipped=1 succeeded=1")
	w.wantListed(w.fleet().Status.Skips, "t00", fleetpolicy.SkipGitOpsOwned, "kustomize-controller")
}

func TestAWaitingUpgradeThatHasLostItsPurposeIsCancelled(t *testing.T) {
	w := newWorld(t, 3, upgrade+"stages: [{name: canary, count: 1}]")
	w.settle()
	w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Chart.Version = "2.1.0" })
	w.settle()
	w.want("1 Running canary skipped=1 waiting=2")
	w.wantUnfinished("t01")
}

func TestSuspendingAndApproving(t *testing.T) {
	w := newWorld(t, 3, backup+"maxParallel: 1\napprovals: {required: true}")
	w.settle()
	w.want("Pending (AwaitingApproval)")
	w.edit("approvals: {decision: Approved}")
	w.settle()
	w.edit("suspend: true")
	w.succeed(w.unfinished("t00"))
	w.settle()
	w.want("1 Running rest succeeded=1 waiting=2 (Suspended)")
	w.wantUnfinished()
	w.edit("suspend: false")
	w.drain()
	w.want("1 Succeeded rest succeeded=3")
}

func TestALaterApprovalReachesTheOperationsThatWaitForOne(t *testing.T) {
	w := newWorld(t, 1, "operation: {type: Backup, approvals: {required: true}}")
	w.settle()
	if decision := w.unfinished("t00").Spec.Approvals.Decision; decision != "" {
		t.Fatalf("the Operation is %s by nobody", decision)
	}
	w.edit("approvals: {decision: Approved}")
	w.settle()
	if decision := w.unfinished("t00").Spec.Approvals.Decision; decision != opsv1alpha1.DecisionApproved {
		t.Errorf("the decision is %q", decision)
	}
}

func TestCallingOffEndsTheWorkAndTheSchedule(t *testing.T) {
	for _, edit := range []string{"cancel: true", "approvals: {decision: Denied}"} {
		w := newWorld(t, 4, backup+hourly+"maxParallel: 1")
		w.tick()
		w.succeed(w.unfinished("t00"))
		w.settle()
		w.start(w.unfinished("t01"))
		w.settle()
		w.edit(edit)
		w.settle()
		w.tick()
		w.want("1 Cancelled rest skipped=3 succeeded=1")
		w.wantUnfinished()
	}
}

func TestDeletionCancelsOnlyWhatIsPending(t *testing.T) {
	w := newWorld(t, 3, backup)
	w.settle()
	w.start(w.unfinished("t00"))
	w.catchUp()
	// The cache still shows this one as pending.
	w.start(w.unfinished("t01"))
	w.remove(w.fleet())
	w.restart()
	w.must(w.pass())
	w.settle()
	w.wantUnfinished("t00", "t01")
}

func TestAnotherVersionBeginsAgainWithACanary(t *testing.T) {
	w := newWorld(t, 4, upgrade+"stages: [{name: canary, count: 1}]")
	w.settle()
	w.succeed(w.unfinished("t00"))
	w.settle()
	w.start(w.unfinished("t01"))
	w.edit("operation: {parameters: {targetVersion: 2.0.1}}")
	w.settle()
	w.wantUnfinished("t01")
	w.succeed(w.unfinished("t01"))
	w.settle()
	w.want("2 Running canary waiting=4")
	w.drain()
	w.want("2 Succeeded rest succeeded=4")
}

func TestAnEditOfOtherWorkActsOnNobodyAgain(t *testing.T) {
	w := newWorld(t, 4, backup+"maxParallel: 1")
	w.settle()
	w.succeed(w.unfinished("t00"))
	w.settle()
	w.edit("operation: {timeout: 1h}")
	w.drain()
	w.want("1 Succeeded rest skipped=1 succeeded=3")
	if timeout := w.operations()[3].Spec.Timeout; timeout != "1h" {
		t.Errorf("the last Operation's timeout is %q", timeout)
	}
}

// TestRequestsGrowWithTheFleet counts requests, which don't depend on the machine.
func TestRequestsGrowWithTheFleet(t *testing.T) {
	const tenants = 2000
	w := newWorld(t, tenants, backup)
	w.runQuickly()
	others := maps.Clone(w.requests)
	delete(others, "create")
	if w.requests["create"] != tenants || others["get"]+others["list"]+others["status"] > tenants/10 {
		t.Errorf("the requests for %d instances are %v", tenants, w.requests)
	}
}

// runQuickly does a whole run in which a creation takes two milliseconds, and each Operation ends at once and causes a pass.
func (w *world) runQuickly() {
	var created []*opsv1alpha1.Operation
	w.intercept = func(verb string, object client.Object, write func() error) error {
		if verb == "create" {
			w.step(2 * time.Millisecond)
			defer func() { created = append(created, object.(*opsv1alpha1.Operation).DeepCopy()) }()
		}
		return write()
	}
	for find[opsv1alpha1.FleetOperation](w.stored.Fleets, w.id.Name).Status.Phase != opsv1alpha1.FleetSucceeded {
		w.catchUp()
		result, err := w.reconciler.Reconcile(w.t.Context(), w.id)
		w.must(err)
		if len(created) == 0 {
			w.step(result.RequeueAfter)
			continue
		}
		w.succeed(created[0])
		created = created[1:]
	}
}

// BenchmarkRun gives the controller's own cost for each instance, which must not grow with the fleet.
func BenchmarkRun(b *testing.B) {
	for _, tenants := range []int{1000, 10000} {
		b.Run(fmt.Sprint(tenants), func(b *testing.B) {
			requests := 0
			for b.Loop() {
				b.StopTimer()
				w := newWorld(b, tenants, upgrade+"stages: [{name: canary, count: 1}, {name: batch, percent: 30}]")
				w.catchUp()
				b.StartTimer()
				w.runQuickly()
				for _, count := range w.requests {
					requests += count
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*tenants), "µs/instance")
			b.ReportMetric(float64(requests)/float64(b.N*tenants), "requests/instance")
		})
	}
}
