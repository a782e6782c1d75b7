package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var (
	lastVerified = prometheus.NewDesc("vworkspace_instance_last_verified_timestamp_seconds",
		"An instance's status.lastVerifiedTime, if it has one.", []string{"namespace", "name"}, nil)
	protected = prometheus.NewDesc("vworkspace_instance_protected",
		"1 if an instance meets its recovery point objective, and 0 if it doesn't.", []string{"namespace", "name", "reason"}, nil)
	unhealthy = prometheus.NewDesc("vworkspace_instance_unhealthy",
		"1 for each instance that is Degraded or Down, has failed or is blocked.", []string{"namespace", "name", "health", "reason"}, nil)
	unprotected = prometheus.NewDesc("vworkspace_instance_unprotected",
		"1 for each instance that misses its recovery point objective, or has neither that nor a restorable point.",
		[]string{"namespace", "name"}, nil)
	outdated = prometheus.NewDesc("vworkspace_instance_outdated",
		"1 for each instance whose catalog allows a newer version.", []string{"namespace", "name", "version", "available_version"}, nil)
)

// collectAttention gives an instance's protection, and a series for each of the plugin's lists that it is on.
func collectAttention(gauge gaugeFunc, instance *appsv1alpha1.ApplicationInstance) {
	namespace, name, status := instance.Namespace, instance.Name, &instance.Status
	if status.LastVerifiedTime != nil {
		gauge(lastVerified, status.LastVerifiedTime.Unix(), namespace, name)
	}
	if condition := meta.FindStatusCondition(status.Conditions, appsv1alpha1.ConditionProtected); condition != nil {
		isMet := int64(0)
		if condition.Status == metav1.ConditionTrue {
			isMet = 1
		}
		gauge(protected, isMet, namespace, name, condition.Reason)
	}
	if policy.IsUnhealthy(instance) {
		ready := ptr.Deref(meta.FindStatusCondition(status.Conditions, appsv1alpha1.ConditionReady), metav1.Condition{})
		gauge(unhealthy, 1, namespace, name, string(cmp.Or(status.Health, appsv1alpha1.HealthUnknown)), ready.Reason)
	}
	if policy.IsUnprotected(instance) {
		gauge(unprotected, 1, namespace, name)
	}
	if policy.IsOutdated(instance) {
		gauge(outdated, 1, namespace, name, status.DeployedVersion, status.AvailableVersion)
	}
}
