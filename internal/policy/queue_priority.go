package policy

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// BlockedReason is empty for an Operation that isn't blocked.
func BlockedReason(operation *opsv1alpha1.Operation) string {
	blocked := meta.FindStatusCondition(operation.Status.Conditions, opsv1alpha1.ConditionBlocked)
	if blocked == nil || blocked.Status != metav1.ConditionTrue || operation.Status.Phase.Terminal() {
		return ""
	}
	return blocked.Reason
}

// WaitsForFleet reports whether an Operation's status says that its FleetOperation holds it back.
// That can take days, so it holds up none of the tenant's own work meanwhile.
func WaitsForFleet(operation *opsv1alpha1.Operation) bool {
	reason := BlockedReason(operation)
	return reason == opsv1alpha1.ReasonFleetBusy || reason == opsv1alpha1.ReasonFleetPaused
}

// ignoresWindows is true where a second person has allowed it, and of a FleetOperation's rollback, which can't wait for a week.
func (q Queue) ignoresWindows(operation *opsv1alpha1.Operation) bool {
	if operation == nil || operation.Status.Admitted == nil || operation.Status.Admitted.Fleet == nil {
		return false
	}
	isRollback := operation.Labels[opsv1alpha1.FleetOperationLabel] != "" && operation.Annotations[opsv1alpha1.RollsBackAnnotation] != ""
	fleet := operation.Status.Admitted.Fleet
	return fleet.IgnoreWindows || fleet.UID == q.UrgentFleet || isRollback
}

// isScheduledBackup is true of a Backup by an OperationSchedule or a FleetOperation. Nobody is waiting for it.
func isScheduledBackup(operation *opsv1alpha1.Operation) bool {
	labels := operation.Labels
	isScheduled := labels[opsv1alpha1.ScheduleLabel] != "" || labels[opsv1alpha1.FleetOperationLabel] != ""
	return operation.Spec.Type == opsv1alpha1.TypeBackup && isScheduled
}

// overtakes reports whether one pending Operation need not wait for another, though that is older.
func overtakes(operation, other *opsv1alpha1.Operation) bool {
	return operation.Spec.Type == opsv1alpha1.TypeRestore && isScheduledBackup(other)
}

// overtaker returns the Restore that a scheduled Backup lets go first. That is one which waits for no
// pending Operation: any that it waited for might be waiting for the Backup.
func (l line) overtaker(backup *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	if !isScheduledBackup(backup) {
		return nil
	}
	var oldest *opsv1alpha1.Operation
	for _, other := range l.Operations {
		if other.Status.Phase == opsv1alpha1.PhasePending && overtakes(other, backup) &&
			(oldest == nil || CompareAge(other, oldest) < 0) && Conflict(backup, other) && l.holdsPlace(other) {
			oldest = other
		}
	}
	if oldest == nil || l.pendingAhead(oldest) != nil {
		return nil
	}
	return oldest
}
