package claims

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Select returns the claims to back up: the named one, or all of the application's that ever had a volume.
// The Result is a failure unless there are some, and each is the application's and bound.
func (n *Namespace) Select(instance *appsv1alpha1.ApplicationInstance, name string) ([]*corev1.PersistentVolumeClaim, *engines.Result) {
	fail := func(reason, format string, args ...any) ([]*corev1.PersistentVolumeClaim, *engines.Result) {
		return nil, new(engines.Report(engines.Failed, reason, format, args...))
	}
	application := n.Application(instance)
	names := application.Claims
	if toBackUp, _ := n.splitByBinding(application); name == "" && len(toBackUp) > 0 {
		names = toBackUp
	}
	switch {
	case name == "" && len(application.Lost) > 0:
		return fail(reasonClaimNotFound, "instance %s mounts %s, which %s not exist, so a backup would be incomplete",
			instance.Name, Join(application.Lost), engines.Plural(len(application.Lost), "does", "do"))
	case len(names) == 0:
		return fail(reasonClaimNotFound, "instance %s has no claim to back up; one outside its release needs the label %s=%s",
			instance.Name, appsv1alpha1.InstanceLabel, instance.Name)
	case name != "" && !slices.Contains(names, name):
		return fail(reasonClaimNotFound, "%s is not a claim of instance %s, which has %s", name, instance.Name, Join(names))
	case name != "":
		names = []string{name}
	}
	selected := make([]*corev1.PersistentVolumeClaim, len(names))
	for i, name := range names {
		selected[i] = n.Claim(name)
		if selected[i].Status.Phase != corev1.ClaimBound || selected[i].DeletionTimestamp != nil {
			return fail(ReasonClaimNotBound, "claim %s is not bound to a volume, or is being deleted, so it can't be backed up", name)
		}
	}
	return selected, nil
}
