package volsync

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
)

// identity returns the user and groups of the workload that uses the first of these
// claims that has one, or nil. An unprivileged mover can only read that user's files
// as that user, and what it restores belongs to whoever it runs as.
func identity(application claims.Application, names ...string) *corev1.PodSecurityContext {
	for _, name := range names {
		i := slices.IndexFunc(application.Workloads, func(w claims.Workload) bool { return w.Uses(name) })
		if i >= 0 {
			return runsAs(application.Workloads[i].Pod)
		}
	}
	return nil
}

func runsAs(pod corev1.PodSpec) *corev1.PodSecurityContext {
	outer := ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{})
	var inner corev1.SecurityContext
	if len(pod.Containers) > 0 {
		inner = ptr.Deref(pod.Containers[0].SecurityContext, inner)
	}
	mover := &corev1.PodSecurityContext{
		RunAsUser:      cmp.Or(inner.RunAsUser, outer.RunAsUser),
		RunAsGroup:     cmp.Or(inner.RunAsGroup, outer.RunAsGroup),
		FSGroup:        outer.FSGroup,
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if mover.FSGroup != nil {
		// Otherwise mounting the live volume would change the mode of every file in it.
		mover.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
	}
	if ptr.Deref(mover.RunAsUser, 0) != 0 {
		mover.RunAsNonRoot = new(true)
	}
	return mover
}
