package operation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withConditions returns a status as the first release wrote it, from conditions such as "Running=True/TakingOver".
func withConditions(conditions ...string) opsv1alpha1.OperationStatus {
	status := opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseRunning}
	for _, text := range conditions {
		parts := strings.FieldsFunc(text, func(r rune) bool { return r == '=' || r == '/' })
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: parts[0], Status: metav1.ConditionStatus(parts[1]), Reason: parts[2]})
	}
	return status
}

func TestClassify(t *testing.T) {
	now, stop := new(metav1.Now()), &opsv1alpha1.StopRequest{}
	running := func(execution opsv1alpha1.Execution) opsv1alpha1.OperationStatus {
		// The conditions count for nothing beside status.execution.
		status := withConditions("Running=True/StartingEngine", "Failed=Unknown/TimedOut")
		status.Execution = &execution
		return status
	}
	for i, test := range []struct {
		status opsv1alpha1.OperationStatus
		want   state
	}{
		{opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending}, stateWaiting},
		{running(opsv1alpha1.Execution{StartLease: &opsv1alpha1.StartLease{Holder: "a"}}), stateStarting},
		{running(opsv1alpha1.Execution{StartLease: &opsv1alpha1.StartLease{Holder: "a"}, Stop: stop}), stateStarting},
		{running(opsv1alpha1.Execution{StartLease: &opsv1alpha1.StartLease{RevokedAt: now}, Stop: stop}), stateTakingOver},
		{running(opsv1alpha1.Execution{}), stateWorking},
		{running(opsv1alpha1.Execution{Stop: stop}), stateStopping},
		{running(opsv1alpha1.Execution{UndoingSince: now}), stateUndoing},
		{running(opsv1alpha1.Execution{UndoingSince: now, Stop: stop}), stateUndoing},
		{opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseCancelled}, stateFinished},
		{withConditions("Running=True/StartingEngine"), stateStarting},
		{withConditions("Running=True/TakingOver"), stateStarting},
		{withConditions("Running=True/JobRunning"), stateWorking},
		{withConditions("Running=True/JobRunning", "Cancelled=Unknown/CancelRequested"), stateStopping},
	} {
		if got := classify(&test.status); got != test.want {
			t.Errorf("case %d is %s, want %s", i, got, test.want)
		}
	}
}

func TestConditionsFollowTheState(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeUpgrade)
	b.engine.answers["Observe"] = func(engines.Run) engines.Result {
		return engines.Result{Outcome: engines.Running, Steps: []opsv1alpha1.StepStatus{{Name: "Only", State: opsv1alpha1.StepRunning}}}
	}
	b.run("a")
	b.edit("a", cancel)
	b.run("a")
	status := b.get("a").Status
	if c := meta.FindStatusCondition(status.Conditions, "Cancelled"); c == nil || c.Status != metav1.ConditionUnknown || c.Reason != status.Execution.Stop.Reason {
		t.Errorf("while stopping: %+v", status)
	}
	b.engine.says("Stop", engines.Stopped, "Halted")
	b.run("a")
	if status := b.get("a").Status; status.Execution != nil || status.Steps[0].State != opsv1alpha1.StepStopped {
		t.Errorf("at the end: %+v", status)
	}
}

func TestGoesOnWithWhatTheFirstReleaseLeftRunning(t *testing.T) {
	for _, test := range []struct{ conditions, want string }{
		{"Running=True/StartingEngine", "Succeeded/Started"},
		{"Running=True/TakingOver", "Succeeded/Started"},
		{"Running=True/Working", "Succeeded/Observed"},
		{"Running=True/Working Failed=Unknown/TimedOut", "Failed/TimedOut"},
		{"Running=True/StartingEngine Cancelled=Unknown/CancelRequested", "Cancelled/CancelRequested"},
	} {
		t.Run(test.conditions, func(t *testing.T) {
			b := newRig(t)
			b.engine.safeToRepeat = true
			b.engine.says("Start", engines.Succeeded, "Started")
			b.engine.says("Observe", engines.Succeeded, "Observed")
			b.engine.says("Stop", engines.Stopped, "Halted")
			b.create("a", opsv1alpha1.TypeUpgrade, func(op *operation) {
				op.Status.Phase, op.Status.Conditions = opsv1alpha1.PhaseRunning, withConditions(strings.Fields(test.conditions)...).Conditions
			})
			b.run("a")
			b.pass(takeoverWait + time.Second)
			b.run("a")
			b.want("a", test.want)
		})
	}
	t.Run("an undoing that is past the timeout", func(t *testing.T) {
		b := newRig(t)
		b.engine.answers["Observe"] = undoing
		b.create("a", opsv1alpha1.TypeUpgrade, func(op *operation) {
			op.Status.Phase, op.Status.StartedAt = opsv1alpha1.PhaseRunning, new(metav1.NewTime(b.clock.Now().Add(-2*time.Hour)))
		})
		b.run("a")
		b.wantCalls("Stop", 0)
	})
}

// During a rolling upgrade, the first release's server drops the fields that it doesn't know.
func TestWorksWithAServerThatDropsTheExecution(t *testing.T) {
	b := newRig(t)
	b.dropsExecution = true
	b.create("a", opsv1alpha1.TypeRunCommand)
	b.run("a")
	b.want("a", "Running/Working")
	b.wantCalls("Start", 1)
	b.edit("a", cancel)
	b.engine.says("Stop", engines.Stopped, "Halted")
	b.run("a")
	b.want("a", "Cancelled/CancelRequested")
}

func undoing(engines.Run) engines.Result {
	return engines.Result{Outcome: engines.Running, Reason: "GoingBack", Undoing: true}
}

func TestUndoingRunsToItsEnd(t *testing.T) {
	for name, act := range map[string]func(*rig){
		"timeout":  func(b *rig) { b.pass(2 * time.Hour) },
		"cancel":   func(b *rig) { b.edit("parent", cancel) },
		"deletion": func(b *rig) { b.must(b.store.Delete(b.Context(), b.get("parent"))) },
		"cancel, and the engine's API is removed": func(b *rig) {
			b.edit("parent", cancel)
			b.run("parent")
			b.served = false
			b.pass(abandonAfter)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRig(t)
			b.create("parent", opsv1alpha1.TypeUpgrade)
			b.engine.answers["Observe"], b.engine.answers["Stop"] = undoing, undoing
			b.run("parent")
			b.create("child", opsv1alpha1.TypeRestore, childOf(b.get("parent")), func(op *operation) { op.Status.Admitted.Timeout = "9h" })
			b.run("child")
			act(b)
			b.run("parent", "child")
			b.want("parent", "Running/GoingBack")
			if stop := stopRequest(b.get("child")); stop != nil {
				t.Errorf("the child was told to stop: %s", stop.Reason)
			}
			if stop := stopRequest(b.get("parent")); name == "timeout" && stop != nil {
				t.Errorf("the parent was told to stop: %s", stop.Reason)
			}
		})
	}
}

func TestAnErrorThatLastsIsInTheStatus(t *testing.T) {
	for method, want := range map[string]string{
		"Prepare": "Pending/EngineError", "Start": "Running/StartingEngine", "Observe": "Running/EngineError", "Stop": "Running/EngineError",
	} {
		t.Run(method, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeBackup)
			if method == "Stop" {
				b.run("a")
				b.edit("a", cancel)
			}
			fail := func(times int) {
				for range times {
					b.engine.errs[method] = fmt.Errorf("no route, try %d", b.engine.calls[method]+1)
					b.sync(b.r)
					if _, err := b.once(b.r, "a"); err != nil && !errors.Is(err, b.engine.errs[method]) {
						t.Fatal(err)
					}
				}
			}
			shown := func() string { return blockedMessage(b.get("a")) + runningCondition(&b.get("a").Status).Message }
			fail(2)
			b.want("a", want)
			first := shown()
			if fail(3); shown() != first || !strings.Contains(first, "no route") {
				t.Errorf("the status said %q, and three tries later %q", first, shown())
			}
			b.pass(errorRefresh)
			if fail(1); shown() == first {
				t.Errorf("a minute later the status still says %q", first)
			}
			clear(b.engine.errs)
			b.run("a")
			b.want("a", "Running/Working")
		})
	}
}
