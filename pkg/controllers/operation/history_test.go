package operation

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// historyRig has a Backup, "a", that has just succeeded, and whose deletion would delete its data.
type historyRig struct {
	*rig
	deletedData bool
}

func newHistoryRig(t *testing.T, history opsv1alpha1.OperationHistory, edits ...func(*operation)) *historyRig {
	b := &historyRig{rig: newRig(t)}
	b.must(b.store.Create(t.Context(), &opsv1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "local"},
		Spec:       opsv1alpha1.ClusterSpec{NamespacePolicies: []opsv1alpha1.NamespacePolicy{{History: &history}}},
	}))
	b.engine.answers["Cleanup"] = func(run engines.Run) engines.Result {
		b.deletedData = b.deletedData || run.DeleteData
		return engines.Result{Outcome: engines.Succeeded}
	}
	succeeded := func(op *operation) {
		now := metav1.NewTime(b.clock.Now())
		op.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyDelete
		op.Status.Phase, op.Status.StartedAt, op.Status.FinishedAt = opsv1alpha1.PhaseSucceeded, &now, &now
	}
	b.create("a", opsv1alpha1.TypeBackup, append([]func(*operation){succeeded}, edits...)...)
	return b
}

func withTTL(d time.Duration) func(*operation) {
	return func(op *operation) { op.Spec.TTLSecondsAfterFinished = new(int32(d.Seconds())) }
}

// wantEnd wants the Backup to stay for just so long.
func (b *historyRig) wantEnd(after time.Duration, deletesData bool) {
	b.Helper()
	if got := b.run("a"); got != after {
		b.Fatalf("looks again after %v, want %v", got, after)
	}
	b.pass(after - time.Second)
	if b.run("a"); b.get("a") == nil || b.deletedData {
		b.Fatal("it went too soon")
	}
	b.pass(time.Second)
	b.run("a")
	if b.want("a", "gone"); b.deletedData != deletesData {
		b.Errorf("its data was deleted: %v", b.deletedData)
	}
}

func TestKeepAtLeast(t *testing.T) {
	history := opsv1alpha1.OperationHistory{KeepAtLeast: "1h"}
	newHistoryRig(t, history, withTTL(0)).wantEnd(time.Hour, true)
	newHistoryRig(t, history, withTTL(2*time.Hour)).wantEnd(2*time.Hour, true)

	b := newHistoryRig(t, history)
	b.must(b.store.Delete(t.Context(), b.get("a")))
	if b.wantEnd(time.Hour, true); !strings.Contains(b.told(), reasonHistoryKept) {
		t.Error("no Event says why the deletion waits")
	}

	b = newHistoryRig(t, history)
	b.must(b.store.Delete(t.Context(), b.get("a")))
	b.must(b.store.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}}))
	b.run("a")
	b.want("a", "gone")
}

func TestKeepAtLeastLetsAFailedRestoreCleanUp(t *testing.T) {
	b := newHistoryRig(t, opsv1alpha1.OperationHistory{KeepAtLeast: "1h"}, func(op *operation) {
		op.Spec.Type, op.Status.Phase = opsv1alpha1.TypeRestore, opsv1alpha1.PhaseFailed
	})
	b.must(b.store.Delete(t.Context(), b.get("a")))
	if b.run("a"); b.get("a") == nil || b.engine.calls["Cleanup"] == 0 {
		t.Errorf("it is %v after the calls %v", b.get("a"), b.engine.calls)
	}
}

func TestKeepAtMost(t *testing.T) {
	history := opsv1alpha1.OperationHistory{KeepAtMost: "1h"}
	newHistoryRig(t, history).wantEnd(time.Hour, false)
	newHistoryRig(t, history, withTTL(2*time.Hour)).wantEnd(time.Hour, false)
	newHistoryRig(t, history, withTTL(time.Minute)).wantEnd(time.Minute, true)

	b := newHistoryRig(t, history, func(op *operation) { op.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "app"} })
	b.pass(48 * time.Hour)
	if after := b.run("a"); after != never || b.get("a") == nil || b.get("a").Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
		t.Errorf("an Operation from Git is %+v, and is looked at again after %v", b.get("a"), after)
	}
}

func TestExpiryWaitsForAFleetOperationsRun(t *testing.T) {
	ofFleet := func(op *operation) {
		op.Labels = map[string]string{opsv1alpha1.FleetOperationLabel: "uid"}
		op.Annotations = map[string]string{opsv1alpha1.FleetRunAnnotation: "1"}
		op.Status.Admitted.Fleet = &opsv1alpha1.AdmittedFleet{Name: "nightly", UID: "uid"}
	}
	for _, b := range []*historyRig{
		newHistoryRig(t, opsv1alpha1.OperationHistory{}, ofFleet, withTTL(0)),
		newHistoryRig(t, opsv1alpha1.OperationHistory{KeepAtMost: "1s"}, ofFleet),
	} {
		owner := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "nightly", UID: "uid"}}
		owner.Status.Phase, owner.Status.Run = opsv1alpha1.FleetRunning, &opsv1alpha1.FleetRun{Number: 1}
		b.must(b.store.Create(t.Context(), owner))
		b.pass(time.Hour)
		if after := b.run("a"); after != resync || b.get("a") == nil {
			t.Fatalf("it is %v, and is looked at again after %v", b.get("a"), after)
		}
		b.must(b.store.Delete(t.Context(), owner))
		b.run("a")
		b.want("a", "gone")
	}
}
