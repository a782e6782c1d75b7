package plugin

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// revisionsOf numbers revisions that are given as VERSION:OUTCOME[:OPERATION], an hour apart. The version stands for the digest.
func revisionsOf(text string) []appsv1alpha1.Revision {
	var revisions []appsv1alpha1.Revision
	for i, word := range strings.Fields(text) {
		parts := strings.Split(word+":", ":")
		revisions = append(revisions, appsv1alpha1.Revision{
			Number: int64(i + 1), Version: parts[0], Digest: parts[0], Outcome: appsv1alpha1.RevisionOutcome(parts[1]), Operation: parts[2],
			By: "ann", At: metav1.NewTime(time.Now().Add(time.Duration(i-10) * time.Hour)),
		})
	}
	return revisions
}

func TestRollbackChoosesTheRevision(t *testing.T) {
	const noWayBack = "no earlier revision"
	for revisions, want := range map[string]string{
		"":                                 noWayBack,
		"a:Deployed":                       noWayBack,
		"a:Deployed b:Failed a:Deployed":   noWayBack,
		"a:Deployed b:Deployed":            `"toRevision":1`,
		"a:Deployed b:Deployed c:Failed":   `"toRevision":2`,
		"a:Deployed b:Superseded c:Failed": `"toRevision":1`,
		"a:Deployed b:Deployed c:Failed b:Deployed": `"toRevision":1`,
	} {
		w, status := newWorld(t), 0
		w.instance("blog").Status.Revisions = revisionsOf(revisions)
		if want == noWayBack {
			status = 1
		}
		w.run("rollback blog --dry-run=client -o jsonpath={.spec.parameters}", status, want)
	}
}

func TestHistoryTellsEachChangeOnce(t *testing.T) {
	w := newWorld(t)
	revisions := revisionsOf("1.0.0:Deployed 2.0.0:Failed:up 1.0.0:Deployed:up 1.0.1:Deployed 1.0.2:Deployed:gone")
	w.instance("blog").Status.Revisions = revisions
	w.put("operations", &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "up", CreationTimestamp: revisions[1].At},
		Spec:       opsv1alpha1.OperationSpec{Template: "upgrade.helm"},
		Status:     opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseFailed},
	})
	w.put("operations", &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "diff", DeletionTimestamp: new(metav1.Now())},
		Status:     opsv1alpha1.OperationStatus{Admitted: &opsv1alpha1.Admitted{Facts: map[string]string{"planOnly": "true"}}},
	})
	w.run("history blog", 0, "OUTCOME REVISION (install) - ann - 10h - Deployed 1 (1.0.0) "+
		"up upgrade.helm - - 9h - Failed 2 (2.0.0, Failed), 3 (1.0.0) (edit) - ann - 7h - Deployed 4 (1.0.1) (gone) - ann")
	if got := w.run("history blog -o name", 0); got != "operation.ops.vworkspace.io/up\n" {
		t.Errorf("with -o, the history is %q", got)
	}
	w.run("__complete rollback appinst/blog --to 4", 0, "4\t1.0.1, Deployed")
}

func TestStatusOfAHeldEdit(t *testing.T) {
	w := newWorld(t)
	instance := w.instance("blog")
	instance.Spec.Chart = &appsv1alpha1.ChartSpec{Name: "blog", Version: "2.0.0"}
	instance.Status = appsv1alpha1.ApplicationInstanceStatus{
		DeployedVersion: "1.0.0", AvailableVersion: "3.0.0",
		HeldEdit:   &appsv1alpha1.HeldEdit{Revision: 2, Operation: "guard", Phase: appsv1alpha1.HeldEditPending},
		Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionUnknown, Reason: appsv1alpha1.ReasonAwaitingUpgrade}},
	}
	w.put("operations", &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "guard"},
		Status: opsv1alpha1.OperationStatus{Conditions: []metav1.Condition{
			{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionTrue, Reason: opsv1alpha1.ReasonAwaitingApproval},
		}},
	})
	w.run("status blog", 0, "1.0.0 running, 2.0.0 wanted", "Available: 3.0.0", "upgrade blog --latest --diff",
		"revision 2; its Upgrade guard is Waiting", "vworkspace approve guard")

	instance.Status.HeldEdit.Phase = appsv1alpha1.HeldEditFailed
	instance.Status.Conditions[0] = metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: appsv1alpha1.ReasonEditFailed, Message: "no such chart",
	}
	w.run("status blog", 0, "Failed (EditFailed)", "Cause: no such chart", "revision 2 has failed", "vworkspace retry blog")
}
