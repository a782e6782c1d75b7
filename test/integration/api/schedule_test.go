package api

import (
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (n *tenant) schedule(name string, kind opsv1alpha1.OperationType) *opsv1alpha1.OperationSchedule {
	return &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: name},
		Spec:       opsv1alpha1.OperationScheduleSpec{Schedule: "0 2 * * *", Operation: n.operation("", kind).Spec},
	}
}

func TestScheduleWriterIsCheckedAndRecorded(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:upgrade")
	bob := n.UserWithRoles(t, n.namespace, "bob", "vworkspace:operation:backup")
	schedule := n.schedule("s", opsv1alpha1.TypeUpgrade)
	wantRefusal(t, n.try(bob, schedule), 403, "operations/upgrade")
	ann.Create(t, schedule)

	wantRefusal(t, n.patch(ann, schedule, `{"spec":{"schedule":"often","operation":{"cancel":true,"approvals":{"decision":"Approved","claim":"x"}}}}`),
		422, "spec.schedule", "spec.operation.cancel", "spec.operation.approvals.decision", "spec.operation.approvals.claim")
	wantRefusal(t, n.patch(ann, schedule, `{"spec":{"operation":{"parameters":{"typo":1}}}}`), 422, "spec.operation.parameters.typo")
	wantRefusal(t, n.patch(bob, schedule, `{"spec":{"schedule":"* * * * *"}}`), 403, "operations/upgrade")
	wantRefusal(t, n.patch(bob, schedule, `{"spec":{"failedHistoryLimit":0,"operation":{"type":"Backup","parameters":null}}}`), 403, `delete resource "operations/upgrade"`)

	harness.Must(t, n.patch(bob, schedule, `{"spec":{"suspend":true}}`))
	wantRefusal(t, n.patch(bob, schedule, `{"spec":{"suspend":false}}`), 403, "resuming")
	harness.Must(t, n.patch(n.User, schedule, `{"spec":{"suspend":false}}`))
	harness.Must(t, n.patchStatus(schedule, `{"status":{"requestedBy":{"username":"root"}}}`))
	wantEqual(t, "the requester after suspending", schedule.Status.RequestedBy.Username, ann.Name)
	harness.Must(t, n.patch(bob, schedule, `{"spec":{"operation":{"type":"Backup","parameters":null}}}`))
	wantEqual(t, "the requester after an edit", schedule.Status.RequestedBy.Username, bob.Name)
}

func TestScheduledOperationActsForTheRequester(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:backup")
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	schedule := n.schedule("s", opsv1alpha1.TypeBackup)
	ann.Create(t, schedule)
	harness.Must(t, n.patchStatus(schedule, `{"status":{"lastScheduleTime":"2026-01-01T02:00:00Z"}}`))
	outdated := tick(schedule, 2)
	outdated.Spec = n.operation("", opsv1alpha1.TypeUpgrade).Spec
	wantRefusal(t, n.try(ann, tick(schedule, 2)), 403, "only from the controller")
	wantCause(t, n.try(controller, tick(schedule, 1)), 409, opsv1alpha1.CauseTickOutdated)
	wantCause(t, n.try(controller, outdated), 409, opsv1alpha1.CauseTickOutdated)
	op := tick(schedule, 2)
	controller.Create(t, op)
	wantEqual(t, "the requester", op.Status.RequestedBy, schedule.Status.RequestedBy)

	harness.Must(t, n.Client.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(n.namespace)))
	n.awaitRefusal(controller, tick(schedule, 3), `User "ann"`)
	wantCause(t, n.try(controller, tick(schedule, 3)), 403, opsv1alpha1.CauseRequesterRightMissing)
}

// tick returns the Operation that the controller sends for a day of January 2026.
func tick(schedule *opsv1alpha1.OperationSchedule, day int) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: schedule.Namespace, Name: fmt.Sprint("day-", day),
			Labels:      map[string]string{opsv1alpha1.ScheduleLabel: string(schedule.UID)},
			Annotations: map[string]string{opsv1alpha1.ScheduledAtAnnotation: fmt.Sprintf("2026-01-%02dT02:00:00Z", day)},
		},
		Spec: *schedule.Spec.Operation.DeepCopy(),
	}
}
