package helm

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// releaseState is where the instance's current generation stands.
type releaseState int

const (
	// releaseNotBegun means that Helm hasn't begun.
	releaseNotBegun releaseState = iota
	// releaseBusy means that Helm is at work, or may be.
	releaseBusy
	releaseUnreachable
	releaseFailed
	releaseReady
)

// releaseStateOf classifies an instance, and says why in its own words.
func releaseStateOf(instance *appsv1alpha1.ApplicationInstance) (releaseState, string) {
	condition := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	if condition == nil || condition.ObservedGeneration != instance.Generation {
		return releaseBusy, "the change has not been picked up yet"
	}
	notReady := condition.Status == metav1.ConditionFalse
	switch {
	case condition.Status == metav1.ConditionTrue:
		return releaseReady, condition.Message
	case notReady && (condition.Reason == appsv1alpha1.ReasonRolledBack || condition.Reason == appsv1alpha1.ReasonHelmReleaseFailed):
		return releaseFailed, namingFailedPod(instance, condition.Message)
	case condition.Reason == appsv1alpha1.ReasonChartUnreachable:
		return releaseUnreachable, condition.Message
	case helmAtWork(instance):
		return releaseBusy, namingFailedPod(instance, condition.Message)
	}
	return releaseNotBegun, condition.Message
}

// namingFailedPod puts the Pod that failed first, unless a message names it early enough to outlast being cut.
func namingFailedPod(instance *appsv1alpha1.ApplicationInstance, message string) string {
	const early = 400
	pod := instance.Status.FailedPod
	if pod == nil || strings.Contains(message[:min(len(message), early)], pod.Name) {
		return message
	}
	return fmt.Sprintf("Pod %s of %s %s. %s", pod.Name, pod.Owner, strings.TrimSuffix(pod.State, "."), message)
}

// helmAtWork is also true during the wait for the workloads of a release that Helm itself doesn't wait for.
func helmAtWork(instance *appsv1alpha1.ApplicationInstance) bool {
	condition := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReconciling)
	return condition != nil && condition.Status == metav1.ConditionTrue &&
		(condition.Reason == appsv1alpha1.ReasonHelmReleaseInstalling || condition.Reason == appsv1alpha1.ReasonHelmReleaseUpgrading)
}

// helmTimeLimit is how long Helm can need for an upgrade and its own rollback. Past it, Flux itself is stuck.
func helmTimeLimit(instance *appsv1alpha1.ApplicationInstance) time.Duration {
	if instance.Spec.Release == nil {
		return time.Minute
	}
	return 2*instance.Spec.Release.Timeout.Value() + time.Minute
}
