package operation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type fleetOperation = opsv1alpha1.FleetOperation

const (
	backup  = opsv1alpha1.TypeBackup
	upgrade = opsv1alpha1.TypeUpgrade
	working = "Running/Working"
)

// gateRig has namespaces a to d, and a FleetOperation of Upgrades in its first run.
type gateRig struct {
	*rig
	// outcomes holds how each Operation's work has ended, by its key.
	outcomes map[client.ObjectKey]engines.Outcome
}

func newGateRig(t *testing.T, maxParallel int32, backupsAtOnce int) gateRig {
	b := gateRig{newRig(t), map[client.ObjectKey]engines.Outcome{}}
	b.backupsAtOnce, b.engine.safeToRepeat = backupsAtOnce, true
	b.r = b.newProcess("first")
	for _, name := range []string{"a", "b", "c", "d"} {
		instance := readyInstance()
		instance.Namespace = name
		b.must(b.store.Create(t.Context(), instance))
		b.must(b.store.Create(t.Context(), &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}},
		}))
	}
	b.must(b.store.Create(t.Context(), &fleetOperation{
		ObjectMeta: metav1.ObjectMeta{Name: "fix", UID: "fix-uid"},
		Spec:       opsv1alpha1.FleetOperationSpec{MaxParallel: &maxParallel, Operation: opsv1alpha1.FleetWork{Type: upgrade}},
		Status:     opsv1alpha1.FleetOperationStatus{Phase: opsv1alpha1.FleetRunning, Run: &opsv1alpha1.FleetRun{Number: 1}},
	}))
	b.engine.answers["Observe"] = func(run engines.Run) engines.Result {
		if outcome := b.outcomes[client.ObjectKeyFromObject(run.Operation)]; outcome != "" {
			return engines.Report(outcome, "Done", "so it is")
		}
		return engines.Report(engines.Running, "Working", "at work")
	}
	return b
}

func ofFleet(op *operation) {
	op.Labels = map[string]string{opsv1alpha1.FleetOperationLabel: "fix-uid"}
	op.Annotations = map[string]string{opsv1alpha1.FleetRunAnnotation: "1"}
	op.Status.Admitted.Fleet = &opsv1alpha1.AdmittedFleet{Name: "fix", UID: "fix-uid"}
}

func rollback(op *operation) {
	ofFleet(op)
	op.Annotations[opsv1alpha1.RollsBackAnnotation] = "upgrade"
}

func (b gateRig) editFleet(edit func(*fleetOperation)) *fleetOperation {
	fleetOp, err := read[fleetOperation](b.Context(), b.store, "", "fix")
	b.must(err)
	edit(fleetOp)
	b.must(b.store.Update(b.Context(), fleetOp))
	return fleetOp
}

// add creates Operations a second apart, and reconciles each.
func (b gateRig) add(kind opsv1alpha1.OperationType, names string, edits ...func(*operation)) {
	for name := range strings.FieldsSeq(names) {
		b.pass(time.Second)
		b.create(name, kind, edits...)
		b.run(name)
	}
}

func (b gateRig) end(name string, outcome engines.Outcome) {
	b.pass(time.Second)
	b.woken, b.outcomes[keyOf(name)] = nil, outcome
	b.run(name)
}

// wantWoken checks whom the board has called for, and reconciles those.
func (b gateRig) wantWoken(want string) {
	b.Helper()
	var woken []string
	for _, request := range b.woken {
		woken = append(woken, request.String())
	}
	slices.Sort(woken)
	if got := strings.Join(slices.Compact(woken), " "); got != want {
		b.Fatalf("woken: %q, want %q", got, want)
	}
	b.run(strings.Fields(want)...)
	b.woken = nil
}

func TestFreeSlotWakesAndWritesOnlyTheNext(t *testing.T) {
	b := newGateRig(t, 2, 0)
	b.add(upgrade, "a/op b/op c/op d/op", ofFleet)
	b.want("b/op", working)
	b.want("c/op", "Pending/FleetBusy")
	last := b.get("d/op").ResourceVersion
	b.end("a/op", engines.Succeeded)
	b.wantWoken("c/op")
	b.want("c/op", working)
	reads := b.reads
	if after := b.run("d/op"); after != never || b.reads != reads || b.get("d/op").ResourceVersion != last {
		t.Errorf("one that still waits looks again after %v, has made %d reads, or was written", after, b.reads-reads)
	}
}

func TestWhoHoldsNoSlot(t *testing.T) {
	b := newGateRig(t, 1, 0)
	b.add(upgrade, "a/op", ofFleet, func(op *operation) { op.Status.Admitted.RequiresApproval = true })
	b.add(upgrade, "b/own c/op", func(op *operation) {
		if op.Namespace == "c" {
			ofFleet(op)
		}
	})
	b.add(backup, "c/child", ofFleet, childOf(b.get("c/op")))
	b.want("a/op", "Pending/AwaitingApproval")
	b.want("c/op", working)
	b.want("c/child", working)
}

func TestPauseHoldsAllButARollback(t *testing.T) {
	for name, pause := range map[string]func(*fleetOperation){
		"suspended":  func(f *fleetOperation) { f.Spec.Suspend = true },
		"cancelled":  func(f *fleetOperation) { f.Spec.Cancel = true },
		"unapproved": func(f *fleetOperation) { f.Spec.IgnoreWindows = true },
		"halted":     func(f *fleetOperation) { f.Status.Counts.Failed = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			b := newGateRig(t, 1, 0)
			before := b.editFleet(func(*fleetOperation) {})
			b.editFleet(pause)
			b.add(upgrade, "a/op", ofFleet)
			b.add(upgrade, "b/back c/back", rollback)
			b.want("a/op", "Pending/FleetPaused")
			b.want("b/back", working)
			b.want("c/back", "Pending/FleetBusy")

			resumed := b.editFleet(func(f *fleetOperation) { f.Spec, f.Status = before.Spec, before.Status })
			if woken := b.r.forFleet(t.Context(), resumed); len(woken) != 2 {
				t.Errorf("woken: %v", woken)
			}
			b.run("a/op")
			b.end("b/back", engines.Failed)
			b.wantWoken("c/back")
			b.end("c/back", engines.Succeeded)
			b.wantWoken("a/op")
			b.want("a/op", working)
		})
	}
}

func TestOperationOfAFleetOperationThatIsGoneNeverStarts(t *testing.T) {
	b := newGateRig(t, 1, 0)
	b.add(upgrade, "a/op", ofFleet, func(op *operation) { op.Labels[opsv1alpha1.FleetOperationLabel] = "a-former-one" })
	b.want("a/op", "Pending/FleetPaused")
}

func TestFailureThatNoCacheHasShownPausesTheFleet(t *testing.T) {
	b := newGateRig(t, 2, 0)
	b.add(upgrade, "a/op", ofFleet)
	b.create("b/op", upgrade, ofFleet)
	b.sync(b.r)
	b.outcomes[keyOf("a/op")] = engines.Failed
	for _, name := range []string{"a/op", "b/op"} {
		_, err := b.once(b.r, name)
		b.must(err)
	}
	b.want("b/op", "Pending/FleetPaused")
	b.editFleet(func(f *fleetOperation) { f.Spec.MaxFailures = new(int32(1)) })
	b.run("b/op")
	b.want("b/op", working)

	b.end("b/op", engines.Succeeded)
	b.edit("b/op", func(op *operation) { op.Annotations[opsv1alpha1.SoakFailedAnnotation] = "it crashed" })
	b.add(upgrade, "c/op", ofFleet)
	b.want("c/op", "Pending/FleetPaused")
}

func TestStartThatMayStillArriveHoldsItsSlot(t *testing.T) {
	b := newGateRig(t, 1, 0)
	b.create("a/op", upgrade, ofFleet)
	b.sync(b.r)
	b.onWrite = func(func() error) error { return errLost }
	if _, err := b.once(b.r, "a/op"); !errors.Is(err, errLost) {
		t.Fatal(err)
	}
	b.onWrite, b.r = nil, b.newProcess("second")
	b.add(upgrade, "b/op", ofFleet)
	b.want("b/op", "Pending/FleetBusy")
	b.pass(announcementLife)
	b.run("b/op")
	b.want("b/op", working)
}

func TestFloodDelaysAnotherNamespaceByOneBackup(t *testing.T) {
	b := newGateRig(t, 1, 1)
	for i := range 5 {
		b.add(backup, fmt.Sprint("a/flood-", i))
	}
	b.add(backup, "b/first b/second c/only")
	b.add(opsv1alpha1.TypeRestore, "d/restore")
	b.want("d/restore", working)
	b.want("c/only", "Pending/EngineBusy")
	order := strings.Fields("a/flood-0 b/first c/only a/flood-1 b/second a/flood-2 a/flood-3")
	for i, next := range order[1:] {
		// A new process finds the same order.
		b.r = b.newProcess("first")
		b.sync(b.r)
		b.end(order[i], engines.Succeeded)
		b.wantWoken(next)
		b.want(next, working)
	}
}

func TestNamespaceHasOneTurnAndLosesItAtTheTimeout(t *testing.T) {
	b := newGateRig(t, 1, 2)
	b.add(backup, "a/stuck a/next b/other")
	b.want("a/next", "Pending/EngineBusy")
	b.want("b/other", working)
	b.edit("a/stuck", cancel)
	b.run("a/stuck")
	b.wantWoken("")
	b.pass(time.Hour)
	b.run("a/stuck")
	b.wantWoken("a/next")
	b.want("a/stuck", working)
	b.want("a/next", working)
}

func TestBackupThatCannotBeWrittenHoldsUpNoOther(t *testing.T) {
	b := newGateRig(t, 1, 2)
	b.add(backup, "a/first b/first c/broken d/next")
	b.end("a/first", engines.Succeeded)
	b.engine.errs["Prepare"], b.woken = errLost, nil
	b.onWrite = func(func() error) error { return errLost }
	if _, err := b.once(b.r, "c/broken"); err == nil {
		t.Fatal("no error")
	}
	b.engine.errs["Prepare"], b.onWrite = nil, nil
	b.wantWoken("d/next")
	b.want("d/next", working)
	b.run("c/broken")
	b.end("b/first", engines.Succeeded)
	b.wantWoken("c/broken")
}

func pauseSteps(pause, cut opsv1alpha1.StepState) func(engines.Run) engines.Result {
	return func(engines.Run) engines.Result {
		return engines.Result{Outcome: engines.Running, Reason: "Working", Steps: []opsv1alpha1.StepStatus{
			{Name: policy.ReasonPausing, State: pause}, {Name: policy.ReasonCutting, State: cut},
		}}
	}
}

func TestNoBackupStartsUntilOneThatPausesIsCut(t *testing.T) {
	b := newGateRig(t, 1, 3)
	wantMayPause := func(want bool) {
		t.Helper()
		if got, err := b.r.mayPause(t.Context(), b.get("b/pauses")); got != want || err != nil {
			t.Fatalf("it may pause: %t, %v", got, err)
		}
	}
	b.create("a/slow", backup)
	b.sync(b.r)
	b.engine.errs["Start"] = errLost
	if _, err := b.once(b.r, "a/slow"); err == nil {
		t.Fatal("no error")
	}
	b.engine.errs["Start"], b.engine.answers["Prepare"] = nil, pauseSteps(opsv1alpha1.StepPending, opsv1alpha1.StepPending)
	b.add(backup, "b/pauses")
	b.engine.answers["Prepare"] = nil
	b.add(backup, "c/next")
	b.want("c/next", "Pending/EngineBusy")
	wantMayPause(false)
	b.run("a/slow")
	wantMayPause(true)
	b.wantWoken("")
	b.engine.answers["Observe"] = pauseSteps(opsv1alpha1.StepSucceeded, opsv1alpha1.StepSucceeded)
	b.run("b/pauses")
	b.wantWoken("c/next")
}

func TestSlowPauseKeepsTheEngineFreeOnlyForAWhile(t *testing.T) {
	b := newGateRig(t, 1, 2)
	b.engine.answers["Observe"] = func(run engines.Run) engines.Result {
		result := pauseSteps(opsv1alpha1.StepRunning, opsv1alpha1.StepPending)(run)
		result.Steps[0].StartedAt = run.Operation.Status.StartedAt
		return result
	}
	b.add(backup, "a/slow b/next")
	b.want("b/next", "Pending/EngineBusy")
	b.pass(5 * time.Minute)
	b.run("a/slow")
	b.wantWoken("b/next")
	b.want("b/next", working)
}

func TestWaitForATurnCountsAgainstNoTimeout(t *testing.T) {
	b := newGateRig(t, 1, 1)
	b.engine.says("Stop", engines.Stopped, "Stopped")
	b.add(backup, "a/long", func(op *operation) { op.Status.Admitted.Timeout = "10h" })
	b.add(backup, "c/impatient", func(op *operation) { op.Spec.WaitTimeout = "1h" })
	b.add(upgrade, "b/parent")
	b.pass(20 * time.Minute)
	b.create("b/child", backup, childOf(b.get("b/parent")))
	old := b.get("b/child")
	b.run("b/child")
	if !slices.Contains(b.r.forOperation(old, b.get("b/child")), requestFor(b.get("b/parent"))) {
		t.Error("the parent isn't told that its child waits")
	}
	b.run("b/parent")
	b.pass(5 * time.Hour)
	b.run("b/parent", "b/child", "c/impatient")
	b.want("c/impatient", "Failed/WaitTimedOut")
	b.end("a/long", engines.Succeeded)
	b.run("b/child", "b/parent")
	b.pass(39 * time.Minute)
	b.run("b/child", "b/parent")
	b.want("b/child", working)
	b.want("b/parent", working)
	b.pass(2 * time.Minute)
	b.run("b/parent")
	b.want("b/parent", "Failed/TimedOut")
}
