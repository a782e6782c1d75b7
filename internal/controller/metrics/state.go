package metrics

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const cacheTimeout = 5 * time.Second

var (
	instanceState = prometheus.NewDesc("vworkspace_instance_state",
		"1 for the state that an ApplicationInstance is in.", []string{"namespace", "name", "state"}, nil)
	instanceHealth = prometheus.NewDesc("vworkspace_instance_health",
		"1 for an ApplicationInstance's status.health.", []string{"namespace", "name", "health"}, nil)
	instanceHeld = prometheus.NewDesc("vworkspace_instance_held",
		"1 while an Operation holds down an application that should run, and otherwise 0.", []string{"namespace", "name"}, nil)
	lastBackup = prometheus.NewDesc("vworkspace_instance_last_backup_timestamp_seconds",
		"When an instance's newest backup that can be restored finished, or 0 if it allows backups and has none.",
		[]string{"namespace", "name"}, nil)
	lastRestorePoint = prometheus.NewDesc("vworkspace_instance_last_restore_point_timestamp_seconds",
		"An instance's status.lastRestorePoint.takenAt, or 0 if it allows backups and has none.", []string{"namespace", "name"}, nil)
	waiting = prometheus.NewDesc("vworkspace_operation_waiting",
		"1 for each Pending Operation, with what it waits for.", []string{"namespace", "name", "type", "engine", "reason"}, nil)
	running = prometheus.NewDesc("vworkspace_operation_running",
		"1 for each Running Operation.", []string{"namespace", "name", "type", "engine"}, nil)
)

// state reads the objects at each scrape, so that a series ends with its object.
type state struct {
	cache   client.Reader
	backups *lastBackups
}

func (state) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		instanceState, instanceHealth, instanceHeld, lastBackup, lastRestorePoint, waiting, running, scheduleState, scheduleOverdue,
		lastVerified, lastBackupResult, protected, unhealthy, unprotected, outdated,
	} {
		out <- desc
	}
}

func (s state) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cacheTimeout)
	defer cancel()
	var instances appsv1alpha1.ApplicationInstanceList
	var operations opsv1alpha1.OperationList
	var schedules opsv1alpha1.OperationScheduleList
	for _, list := range []client.ObjectList{&instances, &operations, &schedules} {
		if err := s.cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			out <- prometheus.NewInvalidMetric(instanceState, err)
			return
		}
	}
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}

	// finished has the end of each Backup, by its restore point.
	finished := map[types.NamespacedName]int64{}
	// paused has the instances whose Backups are within the pause that they were allowed.
	paused := map[types.NamespacedName]bool{}
	for i := range operations.Items {
		op := &operations.Items[i]
		kind, engine := string(op.Spec.Type), string(op.Spec.Engine)
		switch phase := op.Status.Phase; {
		case policy.IsPlanOnly(op):
			// A plan is no upgrade.
		case phase == opsv1alpha1.PhasePending:
			gauge(waiting, 1, op.Namespace, op.Name, kind, engine, waitsFor(op))
		case phase == opsv1alpha1.PhaseRunning:
			gauge(running, 1, op.Namespace, op.Name, kind, engine)
			if policy.IsWithinPause(op) {
				paused[types.NamespacedName{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name}] = true
			}
		case phase == opsv1alpha1.PhaseSucceeded && op.Spec.Type == opsv1alpha1.TypeBackup && op.Status.FinishedAt != nil:
			finished[types.NamespacedName{Namespace: op.Namespace, Name: engines.Run{Operation: op}.ObjectName()}] = op.Status.FinishedAt.Unix()
		}
	}
	for i := range instances.Items {
		instance := &instances.Items[i]
		namespace, name := instance.Namespace, instance.Name
		gauge(instanceState, 1, namespace, name, stateOf(instance))
		gauge(instanceHealth, 1, namespace, name, string(cmp.Or(instance.Status.Health, appsv1alpha1.HealthUnknown)))
		held := int64(0)
		if policy.IsHeld(instance) && !instance.Spec.Stopped && !paused[client.ObjectKeyFromObject(instance)] {
			held = 1
		}
		gauge(instanceHeld, held, namespace, name)
		if last := instance.Status.LastRestorePoint; last != nil {
			gauge(lastRestorePoint, last.TakenAt.Unix(), namespace, name)
			gauge(lastBackup, max(last.TakenAt.Unix(), finished[types.NamespacedName{Namespace: namespace, Name: last.Name}]), namespace, name)
		} else if allowsBackups(instance) {
			gauge(lastRestorePoint, 0, namespace, name)
			gauge(lastBackup, 0, namespace, name)
		}
		if result := s.backups.resultOf(instance); result != "" {
			gauge(lastBackupResult, 1, namespace, name, string(result))
		}
		collectAttention(gauge, instance)
	}
	collectSchedules(gauge, schedules.Items, instances.Items)
}

func waitsFor(op *opsv1alpha1.Operation) string {
	if blocked := meta.FindStatusCondition(op.Status.Conditions, opsv1alpha1.ConditionBlocked); blocked != nil && blocked.Status == metav1.ConditionTrue {
		return blocked.Reason
	}
	return "Starting"
}

func allowsBackups(instance *appsv1alpha1.ApplicationInstance) bool {
	for _, capability := range []string{"backup", "snapshot", "replicate"} {
		if instance.Annotations[opsv1alpha1.GroupName+"/"+capability] != "" {
			return true
		}
	}
	return false
}

// isStopped is also true on the way there, and while a stopped instance is restored.
func isStopped(instance *appsv1alpha1.ApplicationInstance) bool {
	health := instance.Status.Health
	return health == appsv1alpha1.HealthStopped || instance.Spec.Stopped && health == appsv1alpha1.HealthProgressing
}

// stateOf sums the health and the conditions up in one word: the first that applies.
func stateOf(instance *appsv1alpha1.ApplicationInstance) string {
	if held := instance.Status.HeldEdit; held != nil && held.Phase != appsv1alpha1.HeldEditFailed {
		// An edit can wait for days for its window, and nothing is wrong with the application meanwhile.
		instance = policy.Released(instance)
	}
	conditions := instance.Status.Conditions
	if instance.DeletionTimestamp != nil {
		return appsv1alpha1.ConditionDeleting
	}
	if isStopped(instance) {
		return string(appsv1alpha1.HealthStopped)
	}
	isSick := instance.Status.Health == appsv1alpha1.HealthDegraded || instance.Status.Health == appsv1alpha1.HealthDown
	for _, name := range []string{
		appsv1alpha1.ConditionBlocked, appsv1alpha1.ConditionSuspended, appsv1alpha1.ConditionDegraded,
		appsv1alpha1.ConditionReady, appsv1alpha1.ConditionReconciling,
	} {
		if meta.IsStatusConditionTrue(conditions, name) || name == appsv1alpha1.ConditionDegraded && isSick {
			return name
		}
	}
	if meta.IsStatusConditionFalse(conditions, appsv1alpha1.ConditionReady) {
		return "Failed"
	}
	return appsv1alpha1.ConditionReconciling
}
