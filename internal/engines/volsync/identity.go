package volsync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// privilegedAnnotation on a namespace makes VolSync run its movers as root, able to read any file and to give it any owner.
const privilegedAnnotation = "volsync.backube/privileged-movers"

// identity is whom a mover runs as. Unless it is privileged it has no capabilities, even as root.
// It then reads only what that user may read, and can't give a restored file to another user.
type identity struct {
	RunAsUser          *int64  `json:"runAsUser,omitempty"`
	RunAsGroup         *int64  `json:"runAsGroup,omitempty"`
	FSGroup            *int64  `json:"fsGroup,omitempty"`
	SupplementalGroups []int64 `json:"supplementalGroups,omitempty"`
}

func (i identity) isRoot() bool {
	return ptr.Deref(i.RunAsUser, 0) == 0
}

// or fills what is unset from another identity.
func (i identity) or(other identity) identity {
	i.RunAsUser = cmp.Or(i.RunAsUser, other.RunAsUser)
	i.RunAsGroup = cmp.Or(i.RunAsGroup, other.RunAsGroup)
	i.FSGroup = cmp.Or(i.FSGroup, other.FSGroup)
	if i.SupplementalGroups == nil {
		i.SupplementalGroups = other.SupplementalGroups
	}
	return i
}

// joining returns the identity as a member of one more group, which may be nil.
func (i identity) joining(group *int64) identity {
	if group != nil && !slices.Contains(i.SupplementalGroups, *group) {
		i.SupplementalGroups = append(slices.Clone(i.SupplementalGroups), *group)
	}
	return i
}

// forLiveVolume keeps the access that fsGroup gives, without having the kubelet change the application's files.
func (i identity) forLiveVolume() identity {
	i = i.joining(i.FSGroup)
	i.FSGroup = nil
	return i
}

// forNewVolume adds what a mover needs to fill an empty volume for a workload.
func (i identity) forNewVolume(user claimUser) identity {
	if i.isRoot() {
		return i
	}
	if user.hasRootContainer {
		// The top folder of a new volume may be root's alone. The workload could open it up, and the mover can't.
		i.FSGroup = cmp.Or(i.FSGroup, i.RunAsGroup, i.RunAsUser)
	}
	if i.RunAsGroup == nil {
		// The files have group 0, or the one that the image gives the user. That has the user's number as a rule.
		return i.joining(i.RunAsUser)
	}
	return i
}

func (i identity) securityContext(isPrivileged bool) *corev1.PodSecurityContext {
	security := &corev1.PodSecurityContext{
		RunAsUser: i.RunAsUser, RunAsGroup: i.RunAsGroup, FSGroup: i.FSGroup, SupplementalGroups: i.SupplementalGroups,
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if i.FSGroup != nil {
		// Otherwise each mount would change the mode of every file.
		security.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
	}
	// A privileged mover's container is root whatever its Pod says, and the kubelet would refuse to start it.
	if !i.isRoot() && !isPrivileged {
		security.RunAsNonRoot = new(true)
	}
	return security
}

// ownersCaveat says what a restore with this identity does to the owners of files. It is empty if all are kept.
func (i identity) ownersCaveat(isPrivileged bool) string {
	switch {
	case isPrivileged:
		return ""
	case i.isRoot():
		return "the mover is root without capabilities, so if a file has another owner, a restore needs mover.runAsUser, " +
			"which gives all files one owner, or the namespace annotation " + privilegedAnnotation + "=true, which keeps the owners"
	}
	return fmt.Sprintf("restored files belong to user %d, whatever owner they had", *i.RunAsUser)
}

// claimUser is how a workload runs the containers that mount a claim.
type claimUser struct {
	identity
	// isNonRoot says that the user can't be root, even where only the image names it.
	isNonRoot bool
	// hasRootContainer says that one of them, an init container perhaps, is or may be root.
	hasRootContainer bool
}

// userOf describes the workload that uses the first of these claims that has one.
func userOf(namespace *claims.Namespace, application claims.Application, names ...string) claimUser {
	for _, name := range names {
		i := slices.IndexFunc(application.Workloads, func(w claims.Workload) bool { return w.Uses(name) })
		if i < 0 {
			continue
		}
		workload := application.Workloads[i]
		pod := corev1.Pod{Spec: workload.Pod}
		// A running Pod also shows what admission has added, and the user that its image names.
		for _, running := range namespace.Users(name) {
			if running.Status.Phase == corev1.PodRunning && isOf(workload, running) {
				pod = running
			}
		}
		return runsAs(pod, workload.VolumeOf(name))
	}
	return claimUser{}
}

func isOf(workload claims.Workload, pod corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(workload.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) && pod.Labels[opsv1alpha1.OperationLabel] == ""
}

func runsAs(pod corev1.Pod, volume string) claimUser {
	outer := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	mounts := func(container corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume })
	}
	of := func(container corev1.Container) claimUser {
		inner := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		named := identity{
			RunAsUser: cmp.Or(inner.RunAsUser, outer.RunAsUser), RunAsGroup: cmp.Or(inner.RunAsGroup, outer.RunAsGroup),
			FSGroup: outer.FSGroup, SupplementalGroups: outer.SupplementalGroups,
		}
		isNonRoot := ptr.Deref(cmp.Or(inner.RunAsNonRoot, outer.RunAsNonRoot), false)
		return claimUser{identity: named.or(reported(pod, container.Name)), isNonRoot: isNonRoot}
	}
	var main corev1.Container
	if len(pod.Spec.Containers) > 0 {
		main = pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, mounts))]
	}
	user := of(main)
	user.hasRootContainer = slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return mounts(c) && of(c).isRoot() && !of(c).isNonRoot
	})
	return user
}

// reported returns the user that a container was started as, where the node tells and it isn't root.
func reported(pod corev1.Pod, container string) identity {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container && status.User != nil && status.User.Linux != nil && status.User.Linux.UID != 0 {
			return identity{RunAsUser: &status.User.Linux.UID, RunAsGroup: &status.User.Linux.GID}
		}
	}
	return identity{}
}

// namespacePolicy is what a namespace's annotations decide about its movers.
type namespacePolicy struct {
	isPrivileged bool
	// assigned is the user that the platform gives a Pod that names none, if it does.
	assigned identity
}

func readNamespacePolicy(ctx context.Context, run engines.Run) (namespacePolicy, error) {
	var namespace corev1.Namespace
	if err := run.Client.Get(ctx, client.ObjectKey{Name: run.Operation.Namespace}, &namespace); err != nil {
		return namespacePolicy{}, fmt.Errorf("reading namespace %s: %w", run.Operation.Namespace, err)
	}
	policy := namespacePolicy{isPrivileged: strings.EqualFold(namespace.Annotations[privilegedAnnotation], "true")}
	users, err := podrun.ReadUserRange(ctx, run.Client, namespace.Name)
	if users.IsAssigned() {
		policy.assigned.RunAsUser = &users.First
	}
	return policy, err
}

// defaults returns the settings of a mover for which nothing is set or recorded.
func (n namespacePolicy) defaults(user claimUser) settings {
	return settings{Mover: moverSettings{identity: user.or(n.assigned)}}
}

// checkUser fails where the mover would be root although the claim's files are certainly another user's.
func (n namespacePolicy) checkUser(mover identity, user claimUser, claim string) *engines.Result {
	if mover.RunAsUser != nil || !user.isNonRoot || n.isPrivileged {
		return nil
	}
	return new(engines.Report(engines.Failed, reasonUserUnknown,
		"only its image knows the user of the workload that mounts claim %s, "+
			"and files of that user can't be restored without it; set mover.runAsUser", claim))
}
