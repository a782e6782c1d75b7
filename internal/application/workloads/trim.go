package workloads

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// Trim reduces a workload, a CronJob or a Pod, in place, to what this package reads
// and the claims that a Pod mounts. Trimming again changes nothing.
func Trim(object client.Object) {
	object.SetLabels(Only(object.GetLabels(), flux.OriginNameLabel, flux.OriginNamespaceLabel,
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.StatefulSetRevisionLabel))
	object.SetAnnotations(Only(object.GetAnnotations(), stoppedFromAnnotation))
	object.SetManagedFields(nil)
	object.SetFinalizers(nil)
	switch o := object.(type) {
	case *appsv1.Deployment:
		o.Spec = appsv1.DeploymentSpec{Replicas: o.Spec.Replicas, Paused: o.Spec.Paused}
		o.Status.Conditions = slices.Clone(slices.DeleteFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type != appsv1.DeploymentReplicaFailure && (c.Type != appsv1.DeploymentProgressing || c.Status != corev1.ConditionFalse)
		}))
	case *appsv1.StatefulSet:
		o.Spec.Template, o.Spec.VolumeClaimTemplates, o.Spec.Selector = corev1.PodTemplateSpec{}, nil, nil
	case *appsv1.DaemonSet:
		selector := Only(o.Spec.Template.Spec.NodeSelector, noNodeLabel, formerNoNodeLabel)
		o.Spec.Template, o.Spec.Selector = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: selector}}, nil
	case *batchv1.CronJob:
		o.Spec, o.Status = batchv1.CronJobSpec{Suspend: o.Spec.Suspend}, batchv1.CronJobStatus{}
	case *corev1.Pod:
		trimPod(o)
	}
}

func trimPod(pod *corev1.Pod) {
	var claims []corev1.Volume
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume)
		}
	}
	var conditions []corev1.PodCondition
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady:
			conditions = append(conditions, corev1.PodCondition{
				Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime,
			})
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			conditions = append(conditions, condition)
		}
	}
	pod.Spec = corev1.PodSpec{Volumes: claims}
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase, Reason: pod.Status.Reason, Conditions: conditions,
		InitContainerStatuses: trimContainers(pod.Status.InitContainerStatuses),
		ContainerStatuses:     trimContainers(pod.Status.ContainerStatuses),
	}
}

// trimContainers leaves out those that have never given trouble, and all that a container itself wrote.
func trimContainers(containers []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, container := range containers {
		if container.Ready && container.RestartCount == 0 {
			continue
		}
		kept = append(kept, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: container.Ready, RestartCount: container.RestartCount,
			State: trimState(container.State), LastTerminationState: trimState(container.LastTerminationState),
		})
	}
	return kept
}

func trimState(state corev1.ContainerState) corev1.ContainerState {
	if ended := state.Terminated; ended != nil {
		state.Terminated = &corev1.ContainerStateTerminated{ExitCode: ended.ExitCode, Reason: ended.Reason}
	}
	return state
}

// Only returns those of an object's labels or annotations that have one of the keys, or nil if there are none.
func Only(all map[string]string, keys ...string) map[string]string {
	var kept metav1.ObjectMeta
	for _, key := range keys {
		if value, ok := all[key]; ok {
			metav1.SetMetaDataLabel(&kept, key, value)
		}
	}
	return kept.Labels
}
