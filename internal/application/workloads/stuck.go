package workloads

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Stuck reports whether a Pod holds up its StatefulSet's roll-out. A StatefulSet replaces its
// Pods only while all are ready, so it never replaces one that a bad revision has broken.
//
// A Pod of the revision that last worked may only be starting. It counts if it has
// a certain trouble, or if Helm is rolling that very revision back.
func (e Examiner) Stuck(set *appsv1.StatefulSet, pod *corev1.Pod, rollingBack bool) bool {
	revision := pod.Labels[appsv1.StatefulSetRevisionLabel]
	outdated := set.Status.ObservedGeneration >= set.Generation && set.Status.UpdateRevision != "" && revision != set.Status.UpdateRevision
	if !outdated || !replaceable(set, pod) {
		return false
	}
	return revision != set.Status.CurrentRevision || rollingBack || e.Trouble(pod).Certainty == Certain
}

// Broken reports whether a StatefulSet's Pod has a certain trouble, and may be replaced.
func (e Examiner) Broken(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	return replaceable(set, pod) && e.Trouble(pod).Certainty == Certain
}

// replaceable reports whether a Pod serves nobody, and is one that its StatefulSet's roll-outs replace.
func replaceable(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	rolls := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	if !metav1.IsControlledBy(pod, set) || !rolls || IsReady(pod) || pod.DeletionTimestamp != nil {
		return false
	}
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start + partition(set)
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return err == nil && ordinal >= int(first)
}
