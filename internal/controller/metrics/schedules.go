package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	scheduleState = prometheus.NewDesc("vworkspace_schedule_state",
		"1 for the state that an OperationSchedule is in.", []string{"namespace", "name", "type", "target", "state"}, nil)
	scheduleOverdue = prometheus.NewDesc("vworkspace_schedule_overdue_timestamp_seconds",
		"When a schedule's next tick will be a whole period late, or 0 if none will come.", []string{"namespace", "name", "type", "target"}, nil)
)

type gaugeFunc = func(desc *prometheus.Desc, value int64, labels ...string)

func collectSchedules(gauge gaugeFunc, schedules []opsv1alpha1.OperationSchedule, instances []appsv1alpha1.ApplicationInstance) {
	stopped := sets.New[types.NamespacedName]()
	for i := range instances {
		if instance := &instances[i]; isStopped(instance) {
			stopped.Insert(types.NamespacedName{Namespace: instance.Namespace, Name: instance.Name})
		}
	}
	for i := range schedules {
		schedule := &schedules[i]
		kind, target := string(schedule.Spec.Operation.Type), schedule.Spec.Operation.TargetRef.Name
		state := opsv1alpha1.ReasonScheduled
		switch ready := meta.FindStatusCondition(schedule.Status.Conditions, opsv1alpha1.ConditionReady); {
		case schedule.Spec.Suspend:
			state = opsv1alpha1.ReasonSuspended
		case stopped.Has(types.NamespacedName{Namespace: schedule.Namespace, Name: target}):
			state = opsv1alpha1.ReasonTargetStopped
		default:
			if ready != nil {
				state = ready.Reason
			}
			// Ready can give only one reason, and a history that grows is the lesser trouble.
			hasFailed := meta.IsStatusConditionFalse(schedule.Status.Conditions, opsv1alpha1.ConditionLastOperationSucceeded)
			if state == opsv1alpha1.ReasonTrimFailing && hasFailed {
				state = opsv1alpha1.ReasonOperationFailed
			}
			gauge(scheduleOverdue, overdueAt(schedule), schedule.Namespace, schedule.Name, kind, target)
		}
		gauge(scheduleState, 1, schedule.Namespace, schedule.Name, kind, target, state)
	}
}

// overdueAt needs nothing more from the schedule's reconciler, and so tells of one that has ceased to work.
func overdueAt(schedule *opsv1alpha1.OperationSchedule) int64 {
	expression, zone := schedule.Spec.Schedule, schedule.Spec.TimeZone
	next := policy.NextTick(expression, zone, schedule.CreationTimestamp.Time)
	if stored := schedule.Status.NextScheduleTime; stored != nil {
		next = stored.Time
	}
	if next.IsZero() {
		return 0
	}
	return max(0, policy.NextTick(expression, zone, next).Unix())
}
