package view

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// InstanceState sums an instance up, by the condition that matters most.
func InstanceState(instance *appsv1alpha1.ApplicationInstance) State {
	conditions := instance.Status.Conditions
	state := func(style terminal.Style, word string, condition *metav1.Condition) State {
		return State{style, word, condition.Reason, condition.Message}
	}
	if deleting := holding(conditions, appsv1alpha1.ConditionDeleting); deleting != nil {
		return state(terminal.Busy, "Deleting", deleting)
	}
	ready := meta.FindStatusCondition(conditions, appsv1alpha1.ConditionReady)
	if ready == nil || instance.Status.ObservedGeneration < instance.Generation || instance.DeletionTimestamp != nil {
		return State{Style: terminal.Busy, Word: "Pending", Message: "waiting for the controller to see the latest change"}
	}
	if blocked := holding(conditions, appsv1alpha1.ConditionBlocked); blocked != nil {
		return state(terminal.Bad, "Blocked", blocked)
	}
	suspended, degraded := holding(conditions, appsv1alpha1.ConditionSuspended), holding(conditions, appsv1alpha1.ConditionDegraded)
	isHeld := suspended != nil && suspended.Reason == appsv1alpha1.ReasonOperationInProgress
	switch {
	case isHeld:
		return state(terminal.Warn, "Suspended", suspended)
	case IsStopped(instance):
		return State{Style: terminal.Warn, Word: "Stopped", Message: "spec.stopped is true; the data is kept"}
	case instance.Spec.Stopped && degraded != nil && degraded.Reason == appsv1alpha1.ReasonVolumeAtRisk:
		return state(terminal.Warn, "Degraded", degraded)
	case instance.Spec.Stopped:
		return State{Style: terminal.Busy, Word: "Stopping", Message: "waiting for its Pods to end"}
	case suspended != nil:
		return state(terminal.Warn, "Suspended", suspended)
	case ready.Status == metav1.ConditionTrue && isUnwell(instance):
		return Health(instance)
	case ready.Status == metav1.ConditionTrue && degraded == nil && instance.Status.Health == appsv1alpha1.HealthProgressing:
		return State{Style: terminal.Busy, Word: "Progressing", Message: "deployed; its Pods are starting or being replaced"}
	case ready.Status == metav1.ConditionTrue && degraded != nil:
		return state(terminal.Warn, "Degraded", degraded)
	case ready.Status == metav1.ConditionTrue && ready.Reason == appsv1alpha1.ReasonPlaceholder:
		return state(terminal.Good, "Ready", ready)
	case ready.Status == metav1.ConditionTrue:
		return State{Style: terminal.Good, Word: "Ready", Message: ready.Message}
	case ready.Reason == appsv1alpha1.ReasonWaitingForSecret || ready.Reason == appsv1alpha1.ReasonAwaitingUpgrade:
		return state(terminal.Warn, "Waiting", ready)
	case ready.Reason == appsv1alpha1.ReasonEditFailed:
		return state(terminal.Bad, "Failed", ready)
	case ready.Status == metav1.ConditionFalse && degraded != nil && ready.Reason != appsv1alpha1.ReasonReconciling:
		return state(terminal.Bad, "Failed", ready)
	default:
		return state(terminal.Busy, ready.Reason, ready)
	}
}

// NextStep says what to do about an instance's state, or "" if nothing is to be done.
func NextStep(instance *appsv1alpha1.ApplicationInstance, place Place) string {
	name, namespace := instance.Name, instance.Namespace
	retry := place.Command("retry", name)
	state := InstanceState(instance)
	switch state.Reason {
	case appsv1alpha1.ReasonNamespaceNotGated:
		return "Have an administrator run: " + place.Kubectl(fmt.Sprintf("label namespace %s %s=%s", namespace, appsv1alpha1.GateLabel, appsv1alpha1.GateValue))
	case appsv1alpha1.ReasonMissingDependencies:
		return "Have an administrator install what is missing; the instance then goes on by itself. See: " + place.Check()
	case appsv1alpha1.ReasonReleaseConflict:
		return "Remove the other release, or create this instance again with another spec.release.name. To take over a HelmRelease, set the annotation " + appsv1alpha1.AdoptAnnotation + "=true."
	case appsv1alpha1.ReasonManuallySuspended:
		return "To deploy changes again: " + place.Command("resume", name)
	case appsv1alpha1.ReasonOperationInProgress:
		return "Wait for that Operation to end. See: " + place.Command("history", name)
	case appsv1alpha1.ReasonWaitingForSecret:
		return "Create or correct that object in namespace " + namespace + "; the instance then goes on by itself."
	case appsv1alpha1.ReasonAwaitingUpgrade:
		return "An Upgrade deploys the edit; to withdraw it, put the spec back. See: " + place.Command("history", name)
	case appsv1alpha1.ReasonEditFailed:
		return "Correct the edit or put the spec back, in Git if it came from there. To try the same again: " + retry
	case appsv1alpha1.ReasonRestoreFailed:
		return "To start from another backup, delete the instance and create it again. Or mend the cause and run: " + retry
	case appsv1alpha1.ReasonChartUnreachable:
		return "Check the address, version and credentials in spec.chart. To fetch again now: " + retry
	case appsv1alpha1.ReasonRolledBack, appsv1alpha1.ReasonUpgradeFailed:
		return "Correct the values or choose another version. To try the same again: " + retry
	case appsv1alpha1.ReasonWorkloadUnavailable:
		return "Mend what the cause names; the workload then comes back by itself. To follow it: " + place.Command("status", name, "--watch")
	case appsv1alpha1.ReasonVolumeAtRisk:
		return "Copy the data out now, and restart nothing: the claim goes as soon as no Pod uses it."
	case appsv1alpha1.ReasonDrifted:
		return "Undo the change, or set spec.release.driftDetection to Correct."
	case appsv1alpha1.ReasonHelmReleaseFailed, appsv1alpha1.ReasonHelmReleaseDegraded:
		return "Correct the values, or fix the cause and run: " + retry
	}
	if IsStopped(instance) {
		return "To run it again: " + place.Command("start", name)
	}
	if state.Word == "Pending" {
		return "If this lasts, see whether the controller runs: " + place.Check()
	}
	return ""
}
