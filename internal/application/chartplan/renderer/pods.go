package renderer

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	podKind        = schema.GroupKind{Kind: "Pod"}
	deploymentKind = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	setKind        = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	daemonSetKind  = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	jobKind        = schema.GroupKind{Group: "batch", Kind: "Job"}
	cronJobKind    = schema.GroupKind{Group: "batch", Kind: "CronJob"}
)

// templatePaths says where each kind has the template of its Pods.
var templatePaths = map[schema.GroupKind][]string{
	podKind:                             {},
	deploymentKind:                      {"spec", "template"},
	setKind:                             {"spec", "template"},
	daemonSetKind:                       {"spec", "template"},
	jobKind:                             {"spec", "template"},
	{Group: "apps", Kind: "ReplicaSet"}: {"spec", "template"},
	{Kind: "ReplicationController"}:     {"spec", "template"},
	cronJobKind:                         {"spec", "jobTemplate", "spec", "template"},
}

// decodeAt fills a typed value from a part of an object, and reports whether that part is there and fits.
func decodeAt(object *unstructured.Unstructured, typed any, path ...string) bool {
	if object == nil {
		return false
	}
	part, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	fields, isMap := part.(map[string]any)
	return isMap && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, typed) == nil
}

// podOf returns a Pod like those that an object runs, or nil.
func podOf(object *unstructured.Unstructured) *corev1.Pod {
	if object == nil {
		return nil
	}
	var template corev1.PodTemplateSpec
	path, runsPods := templatePaths[object.GroupVersionKind().GroupKind()]
	if !runsPods || !decodeAt(object, &template, path...) {
		return nil
	}
	pod := &corev1.Pod{Spec: template.Spec}
	pod.Namespace, pod.GenerateName = object.GetNamespace(), object.GetName()+"-"
	pod.Labels, pod.Annotations = template.Labels, template.Annotations
	for _, claim := range claimTemplatesOf(object) {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == claim.Name })
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return pod
}

func claimTemplatesOf(object *unstructured.Unstructured) []corev1.PersistentVolumeClaim {
	var spec appsv1.StatefulSetSpec
	if object.GroupVersionKind().GroupKind() != setKind || !decodeAt(object, &spec, "spec") {
		return nil
	}
	return spec.VolumeClaimTemplates
}

// podCount returns how many Pods an object keeps running.
func podCount(object *unstructured.Unstructured) int64 {
	number := func(path ...string) int64 {
		if found, isSet, _ := unstructured.NestedInt64(object.Object, path...); isSet {
			return found
		}
		return 1
	}
	switch object.GroupVersionKind().GroupKind() {
	case cronJobKind:
		return 0
	case daemonSetKind:
		return max(number("status", "desiredNumberScheduled"), 1)
	case jobKind:
		return number("spec", "parallelism")
	default:
		return number("spec", "replicas")
	}
}

// outcome returns the object after the upgrade, as well as that is known. It is nil for one that is removed.
func (s *step) outcome() *unstructured.Unstructured {
	if s.result != nil || s.role == removed {
		return s.result
	}
	return s.wanted
}

// replacesPods reports whether the upgrade gives a workload another template.
func (s *step) replacesPods() bool {
	return s.role == hooked || !reflect.DeepEqual(podOf(s.live), podOf(s.outcome()))
}

// surges reports whether a rollout must start a new Pod before it may stop an old one.
func (s *step) surges() bool {
	var strategy appsv1.DeploymentStrategy
	isRollout := s.is(deploymentKind) && s.live != nil && podCount(s.live) > 0 && s.replacesPods()
	if !isRollout || !decodeAt(s.result, &strategy, "spec", "strategy") || strategy.RollingUpdate == nil {
		return false
	}
	replicas := int(podCount(s.result))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, replicas, false)
	extra, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, replicas, true)
	return unavailable == 0 && extra > 0
}

// tryPod returns why a workload's new Pods would be refused. The cluster takes the workload even then, and Helm waits in vain.
func (p *planner) tryPod(ctx context.Context, s *step) error {
	pod := podOf(s.outcome())
	if pod == nil || s.is(podKind) || s.refusal != nil || podCount(s.outcome()) == 0 && !s.is(cronJobKind) {
		return nil
	}
	if !s.replacesPods() && podCount(s.outcome()) <= podCount(s.live) {
		return nil
	}
	pod.GenerateName = strings.TrimLeft(pod.GenerateName, "-") + "pod-"
	err := p.cluster.Create(ctx, pod, client.DryRunAll)
	// Kubernetes makes the Pods with rights of its own, and checkQuotas knows which old ones make room.
	if lacksRight(err) || exceedsQuota(err) {
		return nil
	}
	return err
}

func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `) && strings.Contains(err.Error(), " in API group ")
}

func exceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: ")
}

// changedImages compares the containers of two objects, either of which may be nil.
func changedImages(from, to *unstructured.Unstructured) []opsv1alpha1.PlannedImage {
	before, after := imagesOf(from), imagesOf(to)
	all := maps.Clone(before)
	maps.Copy(all, after)
	var changed []opsv1alpha1.PlannedImage
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if before[name] != after[name] {
			changed = append(changed, opsv1alpha1.PlannedImage{Container: name, From: before[name], To: after[name]})
		}
	}
	return changed
}

func imagesOf(object *unstructured.Unstructured) map[string]string {
	images := map[string]string{}
	if pod := podOf(object); pod != nil {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images[container.Name] = container.Image
		}
	}
	return images
}
