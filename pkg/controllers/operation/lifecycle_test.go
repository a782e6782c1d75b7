package operation

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func childOf(parent *operation) func(*operation) {
	return func(op *operation) {
		op.Labels = map[string]string{opsv1alpha1.ParentOperationLabel: string(parent.UID)}
		op.OwnerReferences = []metav1.OwnerReference{{Name: parent.Name, UID: parent.UID}}
	}
}

func TestEndingsFromOutside(t *testing.T) {
	tests := []struct {
		name                       string
		act                        func(*rig)
		whilePending, whileRunning string
	}{
		{"cancel", func(b *rig) { b.edit("a", cancel) }, "Cancelled/CancelRequested", "Cancelled/CancelRequested"},
		{"time", func(b *rig) { b.pass(time.Hour + time.Second) }, "Failed/WaitTimedOut", "Failed/TimedOut"},
		{"deletion", func(b *rig) { b.must(b.store.Delete(b.Context(), b.get("a"))) }, "gone", "gone"},
		{"target deleted", func(b *rig) { b.must(b.store.Delete(b.Context(), readyInstance())) }, "Cancelled/TargetDeleted", "Cancelled/TargetDeleted"},
		{"target replaced", func(b *rig) {
			other := readyInstance()
			other.UID = "other-uid"
			b.must(b.store.Delete(b.Context(), other))
			b.must(b.store.Create(b.Context(), other))
		}, "Failed/TargetReplaced", "Failed/TargetReplaced"},
	}
	for _, test := range tests {
		t.Run(test.name+" while pending", func(t *testing.T) {
			b := newRig(t)
			b.served = false
			b.create("a", opsv1alpha1.TypeUpgrade, func(op *operation) { op.Spec.WaitTimeout = "1h" })
			if after := b.run("a"); after != time.Hour+time.Second {
				t.Errorf("looks again after %v, want at the deadline", after)
			}
			b.want("a", "Pending/DependencyMissing")
			test.act(b)
			b.run("a")
			b.want("a", test.whilePending)
			if len(b.engine.calls) > 0 {
				t.Errorf("the engine was called: %v", b.engine.calls)
			}
		})
		t.Run(test.name+" while running", func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeUpgrade)
			b.run("a")
			test.act(b)
			b.run("a")
			b.want("a", "Running/Working")
			// The first cause stands.
			b.edit("a", cancel)
			b.engine.says("Stop", engines.Stopped, "Halted")
			b.engine.says("Cleanup", engines.Succeeded, "Clean")
			b.run("a")
			b.want("a", test.whileRunning)
		})
	}
}

func TestRemovingRestoreFromEndsItsRestoreUntilTheDataIsInPlace(t *testing.T) {
	op := &operation{Spec: opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeRestore}}
	op.Labels, op.Status.Admitted = map[string]string{opsv1alpha1.RestoreFromLabel: "app-uid"}, &opsv1alpha1.Admitted{TargetUID: "app-uid"}
	asking, withdrawn := relatives{instance: readyInstance()}, relatives{instance: readyInstance()}
	asking.instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: "monday"}
	if cause := causeToEnd(op, asking, time.Time{}); cause != nil {
		t.Errorf("with the field: %v", cause)
	}
	if cause := causeToEnd(op, withdrawn, time.Time{}); cause == nil || cause.reason != reasonRestoreFromRemoved {
		t.Errorf("without the field: %v", cause)
	}
	op.Status.Steps = []opsv1alpha1.StepStatus{{Name: claims.StepSettle, State: opsv1alpha1.StepSucceeded}}
	if cause := causeToEnd(op, withdrawn, time.Time{}); cause != nil {
		t.Errorf("with the data in place: %v", cause)
	}
}

func TestNeverStarts(t *testing.T) {
	for want, edit := range map[string]func(*operation){
		"Failed/RestoredFromBackup": func(op *operation) { op.Labels = map[string]string{"velero.io/restore-name": "r"} },
		"Cancelled/ApprovalDenied":  func(op *operation) { op.Spec.Approvals = &opsv1alpha1.Approvals{Decision: opsv1alpha1.DecisionDenied} },
		"Pending/AwaitingApproval":  func(op *operation) { op.Status.Admitted.RequiresApproval = true },
		"Failed/NotAdmitted":        func(op *operation) { op.Status.Admitted = nil },
		"Cancelled/ParentStopped":   childOf(&operation{ObjectMeta: metav1.ObjectMeta{Name: "gone", UID: "gone"}}),
	} {
		t.Run(want, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeBackup, edit)
			b.run("a")
			b.want("a", want)
			b.wantCalls("Prepare", 0)
		})
	}
}

func TestHoldsItsPlaceUntilStopped(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeBackup)
	b.create("b", opsv1alpha1.TypeRestore)
	b.run("b", "a")
	b.edit("a", cancel)
	b.run("a", "b")
	b.want("b", "Pending/ConflictingOperation")
	// Work that got done after all is reported as done.
	b.engine.says("Stop", engines.Succeeded, "Done")
	b.run("a", "b")
	b.want("a", "Succeeded/Done")
	b.want("b", "Running/Working")
}

func TestChildren(t *testing.T) {
	for _, parentSucceeds := range []bool{false, true} {
		b := newRig(t)
		b.create("parent", opsv1alpha1.TypeMigration)
		b.create("queued", opsv1alpha1.TypeUpgrade)
		b.run("parent", "queued")
		b.create("child", opsv1alpha1.TypeBackup, childOf(b.get("parent")))
		b.run("child")
		b.want("child", "Running/Working")

		want := "Cancelled/ParentStopped"
		if parentSucceeds {
			b.engine.says("Observe", engines.Succeeded, "Done")
			want = "Succeeded/Done"
		} else {
			b.edit("parent", cancel)
		}
		b.engine.says("Stop", engines.Stopped, "Halted")
		b.run("parent", "queued", "child")
		b.want("queued", "Pending/ConflictingOperation")
		b.want("child", want)
	}
}

// unsorted is a checkpoint whose keys the server would put in another order.
type unsorted struct{ B, A int }

func (unsorted) Format() engines.Format { return engines.Format{Kind: "Unsorted", Version: 1} }

func TestNothingIsWrittenAtRest(t *testing.T) {
	b := newRig(t)
	b.create("done", opsv1alpha1.TypeBackup)
	b.engine.says("Start", engines.Succeeded, "Done")
	b.run("done")
	clear(b.engine.answers)
	b.engine.answers["Observe"] = func(engines.Run) engines.Result {
		return engines.Result{Outcome: engines.Running, Checkpoint: unsorted{1, 2}, Progress: &opsv1alpha1.Progress{Total: 2}}
	}
	b.create("running", opsv1alpha1.TypeUpgrade)
	b.create("waiting", opsv1alpha1.TypeUpgrade)
	b.run("running", "waiting")

	b.r, b.reads, b.writes = b.newProcess("second"), 0, 0
	b.told()
	b.pass(time.Minute)
	if b.run("done", "waiting"); b.reads > 0 {
		t.Errorf("%d live reads for Operations at rest", b.reads)
	}
	if after := b.run("running"); b.writes > 0 || after != resync || b.told() != "" {
		t.Errorf("%d writes, and the next look after %v", b.writes, after)
	}
	if indexed := b.r.operations.lookUp(byNamespace, "tenant"); len(indexed) != 2 {
		t.Errorf("%d Operations are indexed, want the 2 unfinished", len(indexed))
	}
}

func TestEngineTextIsCleaned(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeBackup)
	b.engine.answers["Observe"] = func(engines.Run) engines.Result {
		return engines.Report(engines.Failed, "not a reason", "%s", "\x1b[2J100%s\r\n\u202e"+strings.Repeat("é", 5000))
	}
	b.run("a")
	b.want("a", "Failed/Failed")
	message := meta.FindStatusCondition(b.get("a").Status.Conditions, opsv1alpha1.ConditionFailed).Message
	if len(message) > maxMessage || !strings.HasPrefix(message, "[2J100%s é") || !strings.HasSuffix(message, "é...") {
		t.Errorf("message = %q", message)
	}
	if told := b.told(); !strings.HasSuffix(told, "Warning Failed "+message) {
		t.Errorf("Events = %q", told)
	}
}

func TestTTL(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeBackup, cancel)
	b.run("a")
	b.edit("a", func(op *operation) { op.Spec.TTLSecondsAfterFinished = new(int32(60)) })
	if after := b.run("a"); after != time.Minute {
		t.Errorf("looks again after %v", after)
	}
	if op := b.get("a"); op.Status.Conditions[0].ObservedGeneration != op.Generation {
		t.Error("the conditions don't follow an edit")
	}
	b.pass(time.Minute)
	b.run("a")
	b.want("a", "gone")
}

func TestFinalizer(t *testing.T) {
	tests := []struct {
		name                                string
		deleteNamespace, removeAPI, stopped bool
		policy                              opsv1alpha1.DeletionPolicy
		isPinned                            bool
		wantGone, wantDeleteData            bool
	}{
		{name: "waits for a live engine to stop"},
		{name: "and to delete the data", stopped: true, policy: "Delete", wantDeleteData: true},
		{name: "but not a pinned point's", stopped: true, policy: "Delete", isPinned: true},
		{name: "retains by default", stopped: true},
		{name: "lets go of a namespace, and keeps its data", deleteNamespace: true, policy: "Delete", wantGone: true},
		{name: "lets go of a missing API", removeAPI: true, wantGone: true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeBackup, func(op *operation) { op.Spec.DeletionPolicy = test.policy })
			b.run("a")
			b.must(b.store.Create(t.Context(), &opsv1alpha1.RestorePoint{
				ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: engines.Run{Operation: b.get("a")}.ObjectName()},
				Spec:       opsv1alpha1.RestorePointSpec{Pinned: test.isPinned},
			}))
			deleteData := false
			b.engine.answers["Cleanup"] = func(run engines.Run) engines.Result {
				deleteData = deleteData || run.DeleteData
				return engines.Result{Outcome: engines.Running}
			}
			if test.stopped {
				b.engine.says("Stop", engines.Stopped, "Halted")
			}
			if test.deleteNamespace {
				b.must(b.store.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}}))
			}
			b.served = !test.removeAPI
			b.must(b.store.Delete(t.Context(), b.get("a")))
			if after := b.run("a"); b.get("a") == nil || after > maxBackoff {
				t.Fatalf("let go at once, or looks again only after %v", after)
			}
			b.pass(4 * time.Minute)
			b.run("a")
			if gone := b.get("a") == nil; gone != test.wantGone || deleteData != test.wantDeleteData {
				t.Errorf("gone = %v, DeleteData = %v", gone, deleteData)
			}
			if told := b.told(); strings.Contains(told, "Work w may remain") != test.wantGone {
				t.Errorf("Events = %q", told)
			}
		})
	}
}

func TestOnlyARestoreWaitsWhileItsEngineIsTooOld(t *testing.T) {
	b := newRig(t)
	b.shortfall = "needs a later release"
	b.create("backup", opsv1alpha1.TypeBackup)
	b.run("backup")
	if phase := b.get("backup").Status.Phase; phase != opsv1alpha1.PhaseRunning {
		t.Errorf("a Backup is %s", phase)
	}

	b = newRig(t)
	b.shortfall = "needs a later release"
	b.create("a", opsv1alpha1.TypeRestore)
	b.run("a")
	b.want("a", "Pending/DependencyMissing")
	if len(b.engine.calls) > 0 {
		t.Errorf("the engine was called: %v", b.engine.calls)
	}
	b.shortfall = ""
	b.run("a")
	if phase := b.get("a").Status.Phase; phase != opsv1alpha1.PhaseRunning {
		t.Errorf("after the upgrade it is %s", phase)
	}
}
