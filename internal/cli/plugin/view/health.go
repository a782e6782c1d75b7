package view

import (
	"cmp"
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var healthStyles = map[appsv1alpha1.Health]terminal.Style{
	appsv1alpha1.HealthHealthy: terminal.Good, appsv1alpha1.HealthProgressing: terminal.Busy,
	appsv1alpha1.HealthDegraded: terminal.Warn, appsv1alpha1.HealthDown: terminal.Bad,
}

// Health says how an application is now and, if it is unwell, why.
func Health(instance *appsv1alpha1.ApplicationInstance) State {
	health := cmp.Or(instance.Status.Health, appsv1alpha1.HealthUnknown)
	state := State{Style: cmp.Or(healthStyles[health], terminal.Faint), Word: string(health)}
	if degraded := holding(instance.Status.Conditions, appsv1alpha1.ConditionDegraded); degraded != nil && isUnwell(instance) {
		state.Reason, state.Message = degraded.Reason, degraded.Message
	}
	return state
}

// IsStopped reports whether the present spec stops the application, and has done so.
func IsStopped(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Spec.Stopped && instance.Status.ObservedGeneration >= instance.Generation && instance.Status.Health == appsv1alpha1.HealthStopped
}

func isUnwell(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Status.Health == appsv1alpha1.HealthDegraded || instance.Status.Health == appsv1alpha1.HealthDown
}

func describeFailedPod(pod *appsv1alpha1.FailedPod) string {
	if pod == nil {
		return ""
	}
	return fmt.Sprintf("%s of %s, in revision %d: %s", pod.Name, pod.Owner, pod.Revision, pod.State)
}
