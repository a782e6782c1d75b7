package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// queued builds an Operation from words, as in "a Backup on=other running". All are
// created in the same second, so their names, which are their UIDs, give their order.
func queued(description string) *opsv1alpha1.Operation {
	words := strings.Fields(description)
	op := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], UID: types.UID(words[0]), CreationTimestamp: metav1.Unix(1, 0), Labels: map[string]string{}},
		Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.OperationType(words[1]), TargetRef: opsv1alpha1.TargetReference{Name: "app"}},
		Status:     opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{}},
	}
	for _, word := range words[2:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "on":
			op.Spec.TargetRef.Name = value
		case "parent":
			op.Labels[opsv1alpha1.ParentOperationLabel] = value
		case "restoreFrom":
			op.Labels[opsv1alpha1.RestoreFromLabel] = "app"
		case "edit":
			op.Labels[opsv1alpha1.EditLabel] = "app"
		case "scheduled":
			op.Labels[opsv1alpha1.ScheduleLabel] = "nightly"
		case "fleet", "urgent", "rollback":
			op.Labels[opsv1alpha1.FleetOperationLabel] = "fleet"
			op.Status.Admitted.Fleet = &opsv1alpha1.AdmittedFleet{UID: "fleet", IgnoreWindows: key == "urgent"}
			if key == "rollback" {
				op.Annotations = map[string]string{opsv1alpha1.RollsBackAnnotation: "upgrade"}
			}
		case "blocked":
			op.Status.Conditions = []metav1.Condition{{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionTrue, Reason: value}}
		case "running":
			op.Status.Phase = opsv1alpha1.PhaseRunning
		case "done":
			op.Status.Phase = opsv1alpha1.PhaseSucceeded
		case "whole":
			op.Status.Admitted.WholeNamespace = true
		case "exclusive":
			op.Status.Admitted.Exclusive = true
		case "unapproved":
			op.Status.Admitted.RequiresApproval = true
		case "cancelled":
			op.Spec.Cancel = new(true)
		case "files":
			op.Status.Admitted.Facts = map[string]string{FactNeedsPods: "a file-system backup"}
		case "stops":
			op.Status.Admitted.Facts = map[string]string{FactStops: "true"}
		case "dry":
			op.CreationTimestamp = metav1.Time{}
		default:
			panic(word)
		}
	}
	return op
}

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// queueTarget takes the Ready condition's status, or "upgrading". Further words are "deployed", "held", "stop", "suspend", "restoring",
// and a health, which "stuck" may follow.
func queueTarget(description string) *appsv1alpha1.ApplicationInstance {
	state, rest, _ := strings.Cut(description, " ")
	target := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	target.Status.Conditions = []metav1.Condition{{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionStatus(state)}}
	if state == "upgrading" {
		target.Status.Conditions = []metav1.Condition{
			{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionFalse},
			{Type: appsv1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: appsv1alpha1.ReasonHelmReleaseUpgrading},
		}
	}
	for word := range strings.FieldsSeq(rest) {
		switch word {
		case "deployed":
			target.Status.DeployedVersion = "1.0.0"
		case "held":
			target.Status.Conditions = append(target.Status.Conditions,
				metav1.Condition{Type: appsv1alpha1.ConditionSuspended, Status: metav1.ConditionTrue, Reason: appsv1alpha1.ReasonOperationInProgress})
		case "restoring":
			target.Status.Restore = &appsv1alpha1.RestoreStatus{Phase: appsv1alpha1.RestorePending}
		case "stop":
			target.Spec.Stopped = true
		case "suspend":
			target.Spec.Suspend = true
		case "stuck":
			target.Status.LastReconcileTime.Time = noon.Add(-time.Hour)
		default:
			target.Status.Health, target.Status.LastReconcileTime = appsv1alpha1.Health(word), &metav1.Time{Time: noon}
		}
	}
	return target
}

// newQueue is at noon, and its window, for the given types, opens at one.
func newQueue(windowed ...opsv1alpha1.OperationType) Queue {
	q := Queue{
		Namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}}},
		Targets:   map[string]*appsv1alpha1.ApplicationInstance{"app": queueTarget("True")},
		Now:       noon,
	}
	if len(windowed) > 0 {
		q.Cluster = &opsv1alpha1.Cluster{Spec: opsv1alpha1.ClusterSpec{NamespacePolicies: []opsv1alpha1.NamespacePolicy{{
			MaintenanceWindows: []opsv1alpha1.MaintenanceWindow{{Schedule: "0 13 * * *", Duration: "1h", Types: windowed}},
		}}}}
	}
	return q
}

func TestQueueWaits(t *testing.T) {
	type typeList = []opsv1alpha1.OperationType
	const window, notReady = opsv1alpha1.ReasonOutsideMaintenanceWindow, opsv1alpha1.ReasonTargetNotReady
	const stopped = "True deployed stop Stopped"
	tests := []struct {
		name, op, others, target string
		windowed                 typeList
		// want is a reason, or the name of the Operation that is waited for.
		want string
	}{
		{name: "backups overlap", op: "b Backup", others: "a Backup running"},
		{name: "unless one stops the target", op: "b Backup stops", others: "a Backup running", want: "a"},
		{name: "whose Pods a neighbour's backup may read", op: "b Backup whole files", others: "a Backup on=other stops running", want: "a"},
		{name: "an upgrade waits for a backup", op: "b Upgrade", others: "a Backup running", want: "a"},
		{name: "and for a younger one that runs", op: "a Upgrade", others: "b Backup running", want: "b"},
		{name: "finished work is in nobody's way", op: "b Upgrade", others: "a Restore done"},
		{name: "a command runs beside anything", op: "b RunCommand", others: "a Restore running"},
		{name: "unless it is exclusive", op: "b RunCommand exclusive", others: "a Runbook running", want: "a"},
		{name: "or the other is", op: "b Runbook", others: "a RunCommand exclusive running", want: "a"},
		{name: "targets are independent", op: "b Restore", others: "a Restore on=other exclusive running"},
		{name: "a namespace's restore binds every target", op: "b Upgrade", others: "a Restore on=other whole running", want: "a"},
		{name: "a namespace's backup waits for any restore", op: "b Backup whole", others: "a Restore on=other running", want: "a"},
		{name: "but not for another's upgrade", op: "b Backup whole", others: "a Upgrade on=other running"},
		{name: "no overtaking", op: "c Backup", others: "a Backup running, b Upgrade", want: "b"},
		{name: "the nearest is named", op: "d Upgrade", others: "a Upgrade running, c Upgrade, b Upgrade, e Upgrade", want: "c"},
		{name: "a dry run comes last", op: "a Upgrade dry", others: "z Upgrade", want: "z"},
		{name: "approval", op: "a Upgrade unapproved", want: opsv1alpha1.ReasonAwaitingApproval},
		{name: "awaiting approval holds no place", op: "b Upgrade", others: "a Upgrade unapproved"},
		{name: "nor does being cancelled", op: "b Upgrade", others: "a Upgrade cancelled"},
		{name: "a cancelled one that runs does", op: "b Upgrade", others: "a Upgrade cancelled running", want: "a"},
		{name: "window", op: "a Upgrade", windowed: typeList{"Upgrade"}, want: window},
		{name: "awaiting a window holds no place", op: "b Backup", others: "a Upgrade", windowed: typeList{"Upgrade"}},
		{name: "a rolled-back application is backed up", op: "a Backup", target: "False deployed"},
		{name: "and a dead one", op: "a Backup files", target: "True deployed Down"},
		{name: "a command runs on one whose change is suspended", op: "a RunCommand", target: "Unknown deployed"},
		{name: "but not on one that a restore holds", op: "b RunCommand", others: "a Restore running", target: "Unknown deployed held", want: notReady},
		{name: "which another restore may mend", op: "b Restore", others: "a Backup", target: "Unknown deployed held"},
		{name: "a backup that can run keeps its place", op: "b Restore", others: "a Backup", target: "False deployed", want: "a"},
		{name: "a stopped application is snapshotted", op: "a Backup", target: stopped},
		{name: "once its Pods are gone", op: "a Backup", target: "True deployed stop Progressing", want: notReady},
		{name: "its files can't be copied", op: "a Backup files", target: stopped, want: opsv1alpha1.ReasonTargetStopped},
		{name: "until its Pods are back", op: "a Backup files", target: "True deployed Progressing", want: notReady},
		{name: "a roll-out that stands still holds up no backup", op: "a Backup files", target: "True deployed Progressing stuck"},
		{name: "nor does a stop", op: "a Backup", target: "True deployed stop Progressing stuck"},
		{name: "it isn't upgraded", op: "a Upgrade", target: stopped, want: opsv1alpha1.ReasonTargetStopped},
		{name: "it is restored, past what waits for its start", op: "c Restore", others: "a Upgrade, b Backup files", target: stopped},
		{name: "an edit waits for a suspended instance", op: "a Upgrade edit", target: "True deployed suspend", want: notReady},
		{name: "a backup needs a deployed revision", op: "a Backup", target: "False", want: notReady},
		{name: "a repair doesn't, and passes the backup", op: "b Restore", others: "a Backup", target: "False"},
		{name: "also when Flux is stuck", op: "b Restore", others: "a Backup", target: "Unknown"},
		{name: "an upgrade in progress keeps the order", op: "b Restore", others: "a Backup", target: "upgrading", want: "a " + notReady},
		{name: "all wait for Helm", op: "a Restore", target: "upgrading", want: notReady},
		{name: "restoreFrom passes all", op: "c Restore restoreFrom", others: "a Backup, b Restore", target: "upgrading restoring"},
		{name: "which all others wait for", op: "a Restore", target: "False restoring", want: notReady},
		{name: "it needs approval too", op: "a Restore restoreFrom unapproved", target: "upgrading restoring", want: "AwaitingApproval"},
		{name: "a child runs beside its ancestors", op: "c Backup parent=b", others: "a Migration running, b Upgrade parent=a running"},
		{name: "and passes what waits for its parent", op: "d Backup parent=b", others: "a Upgrade, b Migration running, c Restore"},
		{name: "another's child too", op: "d Backup parent=b", others: "a Runbook running, b Migration running, c Upgrade parent=a"},
		{name: "siblings keep their order", op: "c Upgrade parent=a", others: "a Migration running, b Backup parent=a", want: "b"},
		{name: "a child waits for unrelated work", op: "c Upgrade parent=a", others: "a Runbook running, b Backup running", want: "b"},
		{name: "and isn't overtaken", op: "b Backup", others: "a Runbook running, c Upgrade parent=a", want: "c"},
		{name: "a child's target may be down", op: "b Backup parent=a", others: "a Migration running", target: "False"},
		{name: "a child shares its parent's window", op: "b Backup parent=a", others: "a Migration running", windowed: typeList{"Migration", "Backup"}},
		{name: "but gains none", op: "b Upgrade parent=a", others: "a Runbook running", windowed: typeList{"Upgrade"}, want: window},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			q, op := newQueue(test.windowed...), queued(test.op)
			q.Operations = append(q.Operations, op)
			for other := range strings.FieldsFuncSeq(test.others, func(r rune) bool { return r == ',' }) {
				q.Operations = append(q.Operations, queued(other))
			}
			if test.target != "" {
				q.Targets["app"] = queueTarget(test.target)
			}
			var got []string
			for _, wait := range q.Waits(op, nil) {
				if wait.Reason == opsv1alpha1.ReasonConflictingOperation {
					wait.Reason = strings.Fields(wait.Message)[1]
				}
				if wait.Reason == opsv1alpha1.ReasonTargetStopped && !strings.Contains(wait.Message, "spec.stopped") {
					t.Errorf("the message doesn't name the field: %s", wait.Message)
				}
				got = append(got, wait.Reason)
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("waits for %q, want %q", got, test.want)
			}
		})
	}
}

func TestQueueListsEveryWait(t *testing.T) {
	q := newQueue("Backup")
	q.Namespace.Labels, q.Operations, q.Targets["app"] = nil, []*opsv1alpha1.Operation{queued("a Restore running")}, queueTarget("False")
	var got []string
	for _, wait := range q.Waits(queued("b Backup unapproved"), []string{"Backup (velero.io/v1)"}) {
		got = append(got, wait.Reason)
	}
	want := []string{"NamespaceNotGated", "AwaitingApproval", "DependencyMissing", "OutsideMaintenanceWindow", "ConflictingOperation", "TargetNotReady"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOperationUIDsSortByCreation(t *testing.T) {
	uids := make([]types.UID, 1000)
	for i := range uids {
		uids[i] = NewOperationUID()
	}
	if !slices.IsSorted(uids) {
		t.Error("a later UID sorts before an earlier one")
	}
}
