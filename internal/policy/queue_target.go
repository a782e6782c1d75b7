package policy

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// FactNeedsPods is the key in status.admitted.facts that marks work which can't be done while the application is stopped.
// Its value names that work for a message, as in "a file-system backup".
const FactNeedsPods = "needsPods"

// targetWait is why an instance isn't fit to be worked on.
type targetWait struct {
	Wait
	// lasts says that the wait goes on until someone acts, perhaps by another Operation.
	lasts bool
}

func (w *targetWait) until(end time.Time) *targetWait {
	w.Until = end
	return w
}

// waitForTarget returns what an Operation's target makes it wait for, or nil. The target need not be Ready:
// an application that is sick, or whose last change was rolled back, needs its backups the most.
func waitForTarget(operation *opsv1alpha1.Operation, instance *appsv1alpha1.ApplicationInstance, isChild bool, now time.Time) *targetWait {
	wait := func(reason string, lasts bool, state string) *targetWait {
		return &targetWait{Wait{Reason: reason, Message: fmt.Sprintf("ApplicationInstance %s %s", instance.Name, state)}, lasts}
	}
	const notReady, passes, lasts = opsv1alpha1.ReasonTargetNotReady, false, true
	// A child is part of work that has begun, and its parent may have stopped the application.
	mayRepair := ChangesTarget(operation.Spec.Type) || isChild
	work, settledBy := needsPods(operation), settlingDeadline(instance)
	isSettling := now.Before(settledBy)
	switch {
	case operation.Labels[opsv1alpha1.RestoreFromLabel] != "":
		// The install waits for this Restore.
		return nil
	case AwaitsRestore(&instance.Status):
		// It holds no place, or it could come before the Restore that it waits for.
		return wait(notReady, lasts, "is not installed until its spec.restoreFrom has been restored")
	case work != "" && instance.Spec.Stopped:
		return wait(opsv1alpha1.ReasonTargetStopped, lasts, "is stopped, and "+work+" needs it running; set its spec.stopped to false")
	case DeploysEdit(operation) && instance.Spec.Suspend:
		// Any other Upgrade fails, but an edit must not be lost.
		return wait(notReady, lasts, "is suspended; set its spec.suspend to false")
	case operation.Spec.Type == opsv1alpha1.TypeUpgrade && !isChild && hasVolumeAtRisk(instance):
		return wait(notReady, lasts, "has a claim that is being deleted or has gone, as its condition Degraded says")
	case ChangesTarget(operation.Spec.Type) && IsMarkedRestored(instance):
		// An Upgrade's edit would pass for someone's decision, and deploy the rest of the old spec.
		return wait(notReady, lasts, "is from a restored store, and must be applied or accepted first, as its condition Blocked says")
	case isReleasing(instance):
		return wait(notReady, passes, "is being installed or upgraded")
	case IsHeld(instance):
		if mayRepair {
			return nil
		}
		return wait(notReady, lasts, "is held by another Operation, which its condition Suspended names")
	case isSettling && instance.Spec.Stopped && !isChild:
		return wait(notReady, passes, "is being stopped, as its spec.stopped asks").until(settledBy)
	case isSettling && work != "" && !mayRepair:
		// It holds no place, since Pods that don't start may need repair.
		return wait(notReady, lasts, "is starting its Pods, which "+work+" needs").until(settledBy)
	case !mayRepair && !isDeployed(instance):
		return wait(notReady, lasts, "has no deployed revision; its conditions say why")
	}
	return nil
}

func hasVolumeAtRisk(instance *appsv1alpha1.ApplicationInstance) bool {
	degraded := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionDegraded)
	return degraded != nil && degraded.Reason == appsv1alpha1.ReasonVolumeAtRisk
}

// settlingDeadline returns how long to wait for Pods that are stopping or starting, or zero if none are.
// A roll-out can stand still for good, and must not hold up backups for as long.
func settlingDeadline(instance *appsv1alpha1.ApplicationInstance) time.Time {
	const patience = 5 * time.Minute
	lastNews := instance.Status.LastReconcileTime
	if instance.Status.Health != appsv1alpha1.HealthProgressing || lastNews == nil {
		return time.Time{}
	}
	return lastNews.Add(patience)
}

// needsPods names the Operation's work if that needs the application running.
func needsPods(operation *opsv1alpha1.Operation) string {
	switch {
	case operation.Spec.Type == opsv1alpha1.TypeUpgrade:
		return "an Upgrade"
	case operation.Status.Admitted == nil:
		return ""
	}
	return operation.Status.Admitted.Facts[FactNeedsPods]
}

// isReleasing reports whether Helm is at work, or may be about to be. Fetching a new chart is part of it.
func isReleasing(instance *appsv1alpha1.ApplicationInstance) bool {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	if ready == nil || instance.Status.ObservedGeneration < instance.Generation {
		return true
	}
	return ready.Status != metav1.ConditionTrue && meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReconciling)
}

// isDeployed is also true of a placeholder, which is Ready without a version.
func isDeployed(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Status.DeployedVersion != "" || meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReady)
}

// IsHeld reports whether an Operation has had the instance's release suspended, in order to stop the application.
func IsHeld(instance *appsv1alpha1.ApplicationInstance) bool {
	suspended := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionSuspended)
	return suspended != nil && suspended.Reason == appsv1alpha1.ReasonOperationInProgress
}
