package inplace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quotas"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// checkQuotas refuses a namespace whose quotas would not let the claims and Pods back in once they are deleted.
// A quota that is just full is no obstacle, since each takes the place of its predecessor, unless a rival takes it first.
func (r *restore) checkQuotas(ctx context.Context) (*engines.Result, error) {
	var all corev1.ResourceQuotaList
	if err := r.run.Client.List(ctx, &all, client.InNamespace(r.run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing quotas: %w", err)
	}
	for _, quota := range all.Items {
		returning, added := r.demandsOn(quota)
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			limit, needed := quota.Spec.Hard[name], quota.Status.Used[name].DeepCopy()
			needed.Add(added[name])
			isAskedFor := returning.Name(name, "").Sign() > 0 || added.Name(name, "").Sign() > 0
			if isAskedFor && needed.Cmp(limit) > 0 {
				return refuse(reasonQuota, "quota %s allows %s of %s, and the namespace needs %s, "+
					"so the application could not come back once stopped; "+
					"have the quota raised, or free some, and restore again", quota.Name, &limit, name, &needed), nil
			}
		}
		if refused, err := r.checkStatedResources(ctx, quota); refused != nil || err != nil {
			return refused, err
		}
		if returning.Pods().Sign() == 0 {
			continue
		}
		if refused, err := r.checkRivals(ctx, quota); refused != nil || err != nil {
			return refused, err
		}
	}
	return nil, nil
}

// checkRivals refuses a quota for whose room another workload is waiting. That one would take what the application frees by stopping.
func (r *restore) checkRivals(ctx context.Context, quota corev1.ResourceQuota) (*engines.Result, error) {
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}} {
		if err := r.run.Client.List(ctx, list, client.InNamespace(quota.Namespace)); err != nil {
			return nil, fmt.Errorf("listing workloads: %w", err)
		}
		for _, object := range workloads.Items(list) {
			rival := workloads.Of(object)
			isOurs := slices.ContainsFunc(r.Workloads, func(w workload) bool { return w.UID == rival.UID })
			if isOurs || !standstill.StateOf(object).LacksPods() {
				continue
			}
			if strings.HasPrefix(workloads.Examiner{}.Refusal(ctx, r.run.Client, rival), "exceeded quota: "+quota.Name+",") {
				return refuse(reasonQuota, "%s is waiting for room in quota %s, and would take the application's once that is stopped; "+
					"scale it down or have the quota raised, and restore again", rival, quota.Name), nil
			}
		}
	}
	return nil, nil
}

// demandsOn sums, under a quota's names, what is deleted and created again, and what is only created.
func (r *restore) demandsOn(quota corev1.ResourceQuota) (returning, added corev1.ResourceList) {
	returning, added = corev1.ResourceList{}, corev1.ResourceList{}
	for _, pod := range r.namespace.Pods {
		if r.runs(&pod) && !claims.Ended(pod) && quotas.Covers(quota, &pod) {
			quotas.AddPod(returning, &pod)
		}
	}
	if quotas.IsScoped(quota) {
		return returning, added
	}
	for _, c := range r.Claims {
		if c.Old != nil {
			quotas.AddClaim(returning, c.Old.Size, c.Old.Class)
		} else if c.Like != nil {
			quotas.AddClaim(added, c.Like.Size, c.Like.StorageClassName)
		}
	}
	return returning, added
}

// checkStatedResources refuses a quota of CPU or memory that is newer than Pods which state none. It lets no such Pod in again.
func (r *restore) checkStatedResources(ctx context.Context, quota corev1.ResourceQuota) (*engines.Result, error) {
	var ranges corev1.LimitRangeList
	if err := r.run.Client.List(ctx, &ranges, client.InNamespace(quota.Namespace)); err != nil {
		return nil, fmt.Errorf("listing LimitRanges: %w", err)
	}
	for _, pod := range r.namespace.Pods {
		if !r.runs(&pod) || claims.Ended(pod) || !quotas.Covers(quota, &pod) || resourcehelper.IsPodLevelResourcesSet(&pod) {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			stated := statedBy(container, ranges.Items)
			for _, name := range []corev1.ResourceName{"cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"} {
				if _, isLimited := quota.Spec.Hard[name]; isLimited && !stated.Has(name) {
					return refuse(reasonQuota, "quota %s limits %s, which container %s of Pod %s doesn't state, "+
						"so the Pod could not come back once stopped; "+
						"set its resources in the instance's values, and restore again", quota.Name, name, container.Name, pod.Name), nil
				}
			}
		}
	}
	return nil, nil
}

// statedBy returns, under a quota's names, the resources that a new container like this one would state.
func statedBy(container corev1.Container, ranges []corev1.LimitRange) sets.Set[corev1.ResourceName] {
	all := []corev1.ResourceRequirements{container.Resources}
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			all = append(all, corev1.ResourceRequirements{Requests: item.DefaultRequest, Limits: item.Default})
		}
	}
	stated := sets.New[corev1.ResourceName]()
	for _, requirements := range all {
		for name := range requirements.Requests {
			stated.Insert(name, "requests."+name)
		}
		for name := range requirements.Limits {
			stated.Insert("limits." + name)
		}
	}
	return stated
}
