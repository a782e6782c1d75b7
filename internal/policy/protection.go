package policy

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// The reasons of an instance's Protected condition.
const (
	ReasonObjectiveMet       = "ObjectiveMet"
	ReasonRestorePointTooOld = "RestorePointTooOld"
	ReasonNoRestorePoint     = "NoRestorePoint"
	// ReasonAwaitingFirstBackup is for an instance without a point that is itself younger than the objective.
	ReasonAwaitingFirstBackup = "AwaitingFirstBackup"
)

// SetProtected sets or removes the Protected condition in the status of an instance, by its lastRestorePoint.
// It returns how long that holds if nothing but the time changes, or zero for ever.
// No message has an age in it, since that would have to be written again and again.
func (n Namespace) SetProtected(status *appsv1alpha1.ApplicationInstanceStatus, created metav1.Time, now time.Time) time.Duration {
	if n.Policy == nil || n.Policy.RecoveryPointObjective.Value() <= 0 {
		meta.RemoveStatusCondition(&status.Conditions, appsv1alpha1.ConditionProtected)
		return 0
	}
	objective, last, since := n.Policy.RecoveryPointObjective, status.LastRestorePoint, created
	if last != nil {
		since = last.TakenAt
	}
	left := max(0, since.Add(objective.Value()).Sub(now))
	condition := metav1.Condition{
		Type: appsv1alpha1.ConditionProtected, Status: metav1.ConditionFalse,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now),
	}
	switch {
	case last == nil && left > 0:
		condition.Reason = ReasonAwaitingFirstBackup
		condition.Message = fmt.Sprintf("The instance is new, and has no restorable point yet. The recovery point objective is %s.",
			objective)
	case last == nil:
		condition.Reason = ReasonNoRestorePoint
		condition.Message = fmt.Sprintf("The instance has no restorable point. The recovery point objective is %s.", objective)
	case left > 0:
		condition.Status, condition.Reason = metav1.ConditionTrue, ReasonObjectiveMet
		condition.Message = fmt.Sprintf("RestorePoint %s is within the recovery point objective of %s.", last.Name, objective)
	default:
		condition.Reason = ReasonRestorePointTooOld
		condition.Message = fmt.Sprintf("The newest restorable point, %s of %s, is older than the recovery point objective of %s.",
			last.Name, last.TakenAt.UTC().Format(time.RFC3339), objective)
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return left
}
