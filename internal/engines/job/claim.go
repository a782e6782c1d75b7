package job

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// joinClaimUser makes a Pod fit beside the running Pod that uses one of its claims: on that
// node, since most volumes attach to one, and as that user, whose files they are. It sets
// no fsGroup, with which the kubelet would change the owner and mode of the application's files.
func joinClaimUser(ctx context.Context, run engines.Run, pod *corev1.PodSpec, users podrun.UserRange) error {
	wanted := claims.Mounted(*pod)
	if len(wanted) == 0 {
		return nil
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return err
	}
	for _, claim := range wanted {
		for _, other := range namespace.Pods {
			if other.Status.Phase != corev1.PodRunning || metav1.HasLabel(other.ObjectMeta, opsv1alpha1.OperationLabel) {
				continue
			}
			if container, mounted := containerWith(other.Spec, claim); mounted {
				pod.Affinity = preferNode(other.Spec.NodeName)
				copyIdentity(pod, other.Spec, container, users)
				return nil
			}
		}
	}
	// An application that is stopped or down has no such Pod, but its files have the same owner.
	for _, claim := range wanted {
		for _, workload := range namespace.Workloads {
			if container, mounted := containerMounting(workload.Pod, workload.VolumeOf(claim)); mounted {
				copyIdentity(pod, workload.Pod, container, users)
				return nil
			}
		}
	}
	return nil
}

// containerWith returns the first container that mounts a claim.
func containerWith(pod corev1.PodSpec, claim string) (corev1.Container, bool) {
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim == nil || volume.PersistentVolumeClaim.ClaimName != claim {
			continue
		}
		if container, mounted := containerMounting(pod, volume.Name); mounted {
			return container, true
		}
	}
	return corev1.Container{}, false
}

// containerMounting returns the first container that mounts a volume.
func containerMounting(pod corev1.PodSpec, volume string) (corev1.Container, bool) {
	for _, container := range pod.Containers {
		if slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume }) {
			return container, true
		}
	}
	return corev1.Container{}, false
}

// copyIdentity never copies root, as a user or as a group.
func copyIdentity(command *corev1.PodSpec, from corev1.PodSpec, fromContainer corev1.Container, users podrun.UserRange) {
	to := command.SecurityContext
	pod := cmp.Or(from.SecurityContext, &corev1.PodSecurityContext{})
	container := cmp.Or(fromContainer.SecurityContext, &corev1.SecurityContext{})
	// A user outside the namespace's range is granted to the application's account, not to the namespace.
	hasSameAccount := command.ServiceAccountName == cmp.Or(from.ServiceAccountName, "default")
	if user := cmp.Or(container.RunAsUser, pod.RunAsUser); ptr.Deref(user, 0) != 0 && (users.Allows(*user) || hasSameAccount) {
		to.RunAsUser = user
	}
	if group := cmp.Or(container.RunAsGroup, pod.RunAsGroup); ptr.Deref(group, 0) != 0 {
		to.RunAsGroup = group
	}
	if ptr.Deref(pod.FSGroup, 0) != 0 {
		to.SupplementalGroups = []int64{*pod.FSGroup}
	}
}

func preferNode(name string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100,
			Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}},
			}},
		}},
	}}
}
