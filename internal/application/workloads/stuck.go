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
	rolls := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType && set.Status.ObservedGeneration >= set.Generation
	outdated := set.Status.UpdateRevision != "" && revision != set.Status.UpdateRevision
	if !metav1.IsControlledBy(pod, set) || !rolls || !outdated || IsReady(pod) || pod.DeletionTimestamp != nil {
		return false
	}
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start + partition(set)
	if ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")); err != nil || ordinal < int(first) {
		return false
	}
	return revision != set.Status.CurrentRevision || rollingBack || e.Trouble(pod).Certainty == Certain
}
