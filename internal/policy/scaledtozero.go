package policy

import (
	"k8s.io/apimachinery/pkg/api/meta"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// An instance has this condition, with this reason, if a workload wanted no replicas when it was last Healthy.
const (
	ConditionScaledToZero  = "ScaledToZero"
	ReasonNoReplicasWanted = "NoReplicasWanted"
)

// IsScaledToZero reports whether a part of an application doesn't run, so that its health says nothing of that part.
func IsScaledToZero(instance *appsv1alpha1.ApplicationInstance) bool {
	return meta.IsStatusConditionTrue(instance.Status.Conditions, ConditionScaledToZero)
}
