package renderer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quotas"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// keptRevisions is how many revisions Flux has Helm keep. Until there are so many, an upgrade takes one more Secret.
const keptRevisions = 5

// demand is what an upgrade asks of one quota, beyond what is in use.
type demand struct {
	// lasting is the sum of what stays, and passing the most that a single hook or rollout needs for a while.
	lasting, passing corev1.ResourceList
}

// checkQuotas finds what no single dry run can: the sum over all objects, and over the Pods and claims that workloads will make.
func (p *planner) checkQuotas(steps []*step, claims []metav1.PartialObjectMetadata) {
	existing := sets.New[string]()
	for _, claim := range claims {
		existing.Insert(claim.Name)
	}
	for _, quota := range p.job.Quotas {
		d := demand{corev1.ResourceList{}, corev1.ResourceList{}}
		for _, s := range steps {
			if s.mapping != nil && s.wanted.GetNamespace() == p.job.Namespace && !errors.Is(s.refusal, errForeign) {
				p.addPods(d, quota, s)
				if !quotas.IsScoped(quota) {
					d.addObjects(s, existing)
				}
			}
		}
		if p.deployed.stored < keptRevisions {
			addCount(d.lasting, schema.GroupResource{Resource: "secrets"})
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			p.checkLimit(quota, name, d)
		}
	}
}

func (p *planner) checkLimit(quota corev1.ResourceQuota, name corev1.ResourceName, d demand) {
	limit, used, more := quota.Spec.Hard[name], quota.Status.Used[name], d.lasting[name].DeepCopy()
	needed := used.DeepCopy()
	needed.Add(more)
	why := ""
	if more.Sign() <= 0 || needed.Cmp(limit) <= 0 {
		more.Add(d.passing[name])
		needed.Add(d.passing[name])
		why = " while a hook runs or a new Pod starts beside an old one"
	}
	isReported := slices.ContainsFunc(p.plan.Refusals, func(refusal opsv1alpha1.PlanFinding) bool {
		return strings.Contains(refusal.Message, "exceeded quota: "+quota.Name+",") && strings.Contains(refusal.Message, string(name)+"=")
	})
	if more.Sign() > 0 && needed.Cmp(limit) > 0 && !isReported {
		p.plan.Refusals = append(p.plan.Refusals, p.finding("ResourceQuota/"+quota.Name,
			"exceeded quota: it allows %s of %s, %s is in use, and the upgrade needs %s more%s", &limit, name, &used, &more, why))
	}
}

func (p *planner) addPods(d demand, quota corev1.ResourceQuota, s *step) {
	before, after := p.podUsage(quota, s.live), p.podUsage(quota, s.outcome())
	switch {
	case s.role == hooked:
		raise(d.passing, scaled(after, podCount(s.wanted)))
		return
	case s.is(jobKind) && s.live != nil, s.role == removed && s.isKept():
		// Its Pods have ended or go on as they are.
		return
	}
	change := corev1.ResourceList{}
	if s.live != nil {
		addAll(change, scaled(before, -podCount(s.live)))
	}
	if s.outcome() != nil {
		addAll(change, scaled(after, podCount(s.outcome())))
	}
	addAll(d.lasting, change)
	if s.surges() {
		// The most is in use when the first new Pod joins all old ones, or when the last old one is about to go.
		addAll(after, scaled(change, -1))
		raise(d.passing, after)
		raise(d.passing, before)
	}
}

// podUsage returns what a quota would count for one Pod of an object.
func (p *planner) podUsage(quota corev1.ResourceQuota, object *unstructured.Unstructured) corev1.ResourceList {
	usage, pod := corev1.ResourceList{}, podOf(object)
	if pod == nil {
		return usage
	}
	pod.Status.QOSClass = corev1.PodQOSBestEffort
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if p.setDefaults(&containers[i].Resources); len(containers[i].Resources.Requests) > 0 {
				pod.Status.QOSClass = corev1.PodQOSBurstable
			}
		}
	}
	if quotas.Covers(quota, pod) {
		quotas.AddPod(usage, pod)
	}
	return usage
}

// setDefaults does what the cluster does to a new container: a limit is its own request, and a LimitRange fills the gaps.
func (p *planner) setDefaults(resources *corev1.ResourceRequirements) {
	fill := func(stated *corev1.ResourceList, defaults corev1.ResourceList) {
		all := corev1.ResourceList{}
		maps.Copy(all, defaults)
		maps.Copy(all, *stated)
		*stated = all
	}
	fill(&resources.Requests, resources.Limits)
	for _, limitRange := range p.job.LimitRanges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				fill(&resources.Requests, item.DefaultRequest)
				fill(&resources.Limits, item.Default)
			}
		}
	}
}

// addObjects counts all but Pods. Helm removes objects last, so those make no room.
func (d demand) addObjects(s *step, existingClaims sets.Set[string]) {
	if s.role == removed || s.is(podKind) {
		return
	}
	change := objectUsage(s, s.outcome())
	addAll(change, scaled(objectUsage(s, s.live), -1))
	if s.role == hooked {
		raise(d.passing, change)
		return
	}
	addAll(d.lasting, change)
	for _, template := range claimTemplatesOf(s.outcome()) {
		missing := podCount(s.outcome())
		for ordinal := range min(missing, maxObjects) {
			if existingClaims.Has(fmt.Sprintf("%s-%s-%d", template.Name, s.wanted.GetName(), ordinal)) {
				missing--
			}
		}
		claim := corev1.ResourceList{}
		quotas.AddClaim(claim, *template.Spec.Resources.Requests.Storage(), template.Spec.StorageClassName)
		addAll(d.lasting, scaled(claim, missing))
	}
}

func objectUsage(s *step, object *unstructured.Unstructured) corev1.ResourceList {
	usage := corev1.ResourceList{}
	var claim corev1.PersistentVolumeClaimSpec
	var service corev1.ServiceSpec
	switch {
	case object == nil:
	case s.is(claimKind) && decodeAt(object, &claim, "spec"):
		quotas.AddClaim(usage, *claim.Resources.Requests.Storage(), claim.StorageClassName)
	case s.is(schema.GroupKind{Kind: "Service"}) && decodeAt(object, &service, "spec"):
		isBalanced := service.Type == corev1.ServiceTypeLoadBalancer
		if isBalanced {
			quotas.Add(usage, corev1.ResourceServicesLoadBalancers, resource.MustParse("1"))
		}
		if service.Type == corev1.ServiceTypeNodePort || isBalanced && ptr.Deref(service.AllocateLoadBalancerNodePorts, true) {
			quotas.Add(usage, corev1.ResourceServicesNodePorts, *resource.NewQuantity(int64(len(service.Ports)), resource.DecimalSI))
		}
		fallthrough
	default:
		addCount(usage, s.mapping.Resource.GroupResource())
	}
	return usage
}

func addCount(sum corev1.ResourceList, of schema.GroupResource) {
	quotas.Add(sum, corev1.ResourceName("count/"+of.String()), resource.MustParse("1"))
	if of.Group == "" {
		quotas.Add(sum, corev1.ResourceName(of.Resource), resource.MustParse("1"))
	}
}

func addAll(sum, more corev1.ResourceList) {
	for name, amount := range more {
		quotas.Add(sum, name, amount)
	}
}

func scaled(amounts corev1.ResourceList, factor int64) corev1.ResourceList {
	product := corev1.ResourceList{}
	for name, amount := range amounts {
		amount = amount.DeepCopy()
		amount.Mul(factor)
		product[name] = amount
	}
	return product
}

// raise makes each amount of highest at least that of other.
func raise(highest, other corev1.ResourceList) {
	for name, amount := range other {
		if amount.Cmp(highest[name]) > 0 {
			highest[name] = amount
		}
	}
}
