package policy

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// health is what an instance's status means to the Operations that wait for it.
type health int

const (
	healthy health = iota
	// releasing holds every Operation back. Fetching a new chart is part of it.
	releasing
	// broken stays not Ready until someone acts, perhaps by an Operation.
	broken
)

func healthOf(instance *appsv1alpha1.ApplicationInstance) health {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	switch {
	case ready == nil || instance.Status.ObservedGeneration < instance.Generation:
		return releasing
	case ready.Status == metav1.ConditionTrue:
		return healthy
	case meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReconciling):
		return releasing
	}
	return broken
}

// targetProblem says why an instance isn't fit to be worked on, or nothing if it is.
func targetProblem(instance *appsv1alpha1.ApplicationInstance, needsReady bool) string {
	switch state := healthOf(instance); {
	case state == releasing:
		return fmt.Sprintf("ApplicationInstance %s is being installed or upgraded", instance.Name)
	case state != healthy && needsReady:
		return fmt.Sprintf("ApplicationInstance %s is not Ready; its conditions say why", instance.Name)
	}
	return ""
}
