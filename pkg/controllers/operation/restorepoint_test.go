package operation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// madeBackup returns a rig whose engine has succeeded with the Backup nightly.
func madeBackup(t *testing.T) *rig {
	b := newRig(t)
	b.engine.answers["Observe"] = func(engines.Run) engines.Result {
		return engines.Result{Outcome: engines.Succeeded, Reason: "Stored", Outputs: map[string]string{"restorePoint": "nightly-1"}}
	}
	b.create("nightly", opsv1alpha1.TypeBackup)
	b.run("nightly")
	b.want("nightly", "Running/AwaitingRestorePoint")
	return b
}

func TestBackupSucceedsOnceItsPointHasCaughtUp(t *testing.T) {
	b := madeBackup(t)
	point := &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "nightly-1"}}
	point.Status.Conditions = []metav1.Condition{{Type: opsv1alpha1.ConditionRestorable, Status: metav1.ConditionFalse, Reason: "InProgress"}}
	b.must(b.store.Create(t.Context(), point))
	b.run("nightly")
	b.want("nightly", "Running/AwaitingRestorePoint")

	point.Status.Conditions[0].Status, point.Status.Conditions[0].Reason = metav1.ConditionTrue, "Stored"
	b.must(b.store.Update(t.Context(), point))
	b.run("nightly")
	b.want("nightly", "Succeeded/Stored")
	b.wantCalls("Observe", 1)
}

func TestBackupSucceedsWithoutAPointThatNeverComes(t *testing.T) {
	b := madeBackup(t)
	b.pass(pointPatience - time.Second)
	b.run("nightly")
	b.want("nightly", "Running/AwaitingRestorePoint")
	b.pass(time.Second)
	b.run("nightly")
	b.want("nightly", "Succeeded/Stored")
}
