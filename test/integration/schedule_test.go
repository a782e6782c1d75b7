package integration

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestScheduleRunsItsOperation(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	instance := env.Instance(namespace, "app")
	env.Create(t, instance)
	ann := env.UserWithRoles(t, namespace, "ann", "vworkspace:operation:upgrade")
	schedule := &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "often"},
		Spec: opsv1alpha1.OperationScheduleSpec{Schedule: "* * * * *", TimeZone: "Asia/Kolkata", Operation: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeUpgrade, TargetRef: opsv1alpha1.TargetReference{Name: "app"},
			Parameters: &runtime.RawExtension{Raw: []byte(`{"targetVersion":"1.1.0"}`)},
		}},
	}
	ann.Create(t, schedule)
	env.AwaitCondition(t, schedule, "Ready", metav1.ConditionTrue, "Scheduled")
	env.Await(t, schedule, func() error {
		if schedule.Status.LastSuccessfulTime == nil {
			return errors.New("nothing has succeeded")
		}
		return nil
	})

	var list opsv1alpha1.OperationList
	harness.Must(t, env.Client.List(t.Context(), &list, client.MatchingLabels{opsv1alpha1.ScheduleLabel: string(schedule.UID)}))
	first := &list.Items[0]
	if first.Status.RequestedBy.Username != ann.Name || len(first.OwnerReferences) > 0 {
		t.Errorf("requested by %s, owned by %v", first.Status.RequestedBy.Username, first.OwnerReferences)
	}
	harness.Must(t, env.Client.Delete(t.Context(), instance))
	env.AwaitCondition(t, schedule, "Ready", metav1.ConditionFalse, "TargetNotFound")
}
