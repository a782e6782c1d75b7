package policy

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// The field selectors that find the instances which need attention. Each is "true" or "false", by the function of its name.
// The plugin's lists and the metrics use the same functions, so all three agree.
const (
	UnhealthyField   = "unhealthy"
	UnprotectedField = "unprotected"
	OutdatedField    = "outdated"
)

// IsUnhealthy reports whether an application is Degraded or Down, or its instance has failed or is blocked.
// Work in progress, a stop and a deletion are no ill health.
func IsUnhealthy(instance *appsv1alpha1.ApplicationInstance) bool {
	if instance.DeletionTimestamp != nil {
		return false
	}
	health := instance.Status.Health
	return health == appsv1alpha1.HealthDegraded || health == appsv1alpha1.HealthDown ||
		meta.IsStatusConditionFalse(instance.Status.Conditions, appsv1alpha1.ConditionReady)
}

// IsUnprotected reports whether an instance misses its recovery point objective.
// Without an objective, it reports whether an instance that is no placeholder has no restorable point at all.
func IsUnprotected(instance *appsv1alpha1.ApplicationInstance) bool {
	if protected := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionProtected); protected != nil {
		return protected.Status == metav1.ConditionFalse
	}
	return instance.Spec.Mode != appsv1alpha1.ModePlaceholder && instance.Status.LastRestorePoint == nil
}

// IsOutdated reports whether the catalog allows a newer version of an instance's chart.
func IsOutdated(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Status.AvailableVersion != ""
}
