// Package quotas sums what objects use, under the names that a ResourceQuota has for it.
package quotas

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// Add adds an amount of one resource to a sum.
func Add(sum corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	total := sum[name].DeepCopy()
	total.Add(amount)
	sum[name] = total
}

// AddClaim adds what a claim uses.
func AddClaim(sum corev1.ResourceList, size resource.Quantity, class *string) {
	ofClass := corev1.ResourceName(ptr.Deref(class, "") + ".storageclass.storage.k8s.io/")
	for _, prefix := range []corev1.ResourceName{"", ofClass} {
		Add(sum, prefix+corev1.ResourceRequestsStorage, size)
	}
	for _, prefix := range []corev1.ResourceName{"", ofClass, "count/"} {
		Add(sum, prefix+corev1.ResourcePersistentVolumeClaims, resource.MustParse("1"))
	}
}

// AddPod adds what a Pod uses.
func AddPod(sum corev1.ResourceList, pod *corev1.Pod) {
	Add(sum, corev1.ResourcePods, resource.MustParse("1"))
	Add(sum, "count/pods", resource.MustParse("1"))
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		Add(sum, name, amount)
		Add(sum, "requests."+name, amount)
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		Add(sum, "limits."+name, amount)
	}
}

// IsScoped reports whether a quota counts only some Pods, and nothing else.
func IsScoped(quota corev1.ResourceQuota) bool {
	return len(scopesOf(quota)) > 0
}

func scopesOf(quota corev1.ResourceQuota) []corev1.ScopedResourceSelectorRequirement {
	scopes := slices.Clone(ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions)
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	return scopes
}

// Covers reports whether a quota counts a workload's Pod.
func Covers(quota corev1.ResourceQuota, pod *corev1.Pod) bool {
	isBestEffort, class := pod.Status.QOSClass == corev1.PodQOSBestEffort, pod.Spec.PriorityClassName
	matchesClass := func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpExists:       class != "",
			corev1.ScopeSelectorOpDoesNotExist: class == "",
			corev1.ScopeSelectorOpIn:           slices.Contains(scope.Values, class),
			corev1.ScopeSelectorOpNotIn:        !slices.Contains(scope.Values, class),
		}[scope.Operator]
	}
	return !slices.ContainsFunc(scopesOf(quota), func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return !map[corev1.ResourceQuotaScope]bool{
			corev1.ResourceQuotaScopeNotTerminating: true,
			corev1.ResourceQuotaScopeBestEffort:     isBestEffort,
			corev1.ResourceQuotaScopeNotBestEffort:  !isBestEffort,
			corev1.ResourceQuotaScopePriorityClass:  matchesClass(scope),
		}[scope.ScopeName]
	})
}
