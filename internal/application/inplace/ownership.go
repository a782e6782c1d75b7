package inplace

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// belongsToAnotherInstance reports whether an object is marked as another instance's, whatever else it says.
func (r *restore) belongsToAnotherInstance(object *metav1.ObjectMeta) bool {
	release, instance := object.Labels[claims.ReleaseNameLabel], object.Labels[appsv1alpha1.InstanceLabel]
	if release != "" && r.Release != "" {
		return release != r.Release || object.Labels[claims.ReleaseNamespaceLabel] != r.run.Operation.Namespace
	}
	return instance != "" && instance != r.run.Target.Name
}

// isCopyFromElsewhere reports whether Velero has restored a claim from another namespace, with the labels that it had there.
func (r *restore) isCopyFromElsewhere(claimLabels map[string]string) bool {
	origin := claimLabels[claims.ReleaseNamespaceLabel]
	return claimLabels["velero.io/restore-name"] != "" && origin != "" && origin != r.run.Operation.Namespace
}

// isStoppable leaves out a bare Pod, which nothing would start again, and an operator's workload, which something would.
func (r *restore) isStoppable(w claims.Workload) bool {
	return w.Kind != "Pod" && metav1.GetControllerOf(&w.ObjectMeta) == nil && !r.belongsToAnotherInstance(&w.ObjectMeta)
}

// checkClaim refuses a claim that isn't the application's alone. A tenant can edit what a backup says it holds.
func (r *restore) checkClaim(application claims.Application, name string) *engines.Result {
	instance := r.run.Target.Name
	if live := r.namespace.Claim(name); live != nil {
		isAnothers := r.belongsToAnotherInstance(&live.ObjectMeta) && !r.isCopyFromElsewhere(live.Labels)
		if isAnothers || !slices.Contains(application.Claims, name) {
			return refuse(reasonNotReplaceable, "claim %s is not instance %s's, and inPlace replaces no other", name, instance)
		}
		if owner := metav1.GetControllerOf(live); owner != nil && owner.Kind != workloads.KindStatefulSet {
			return refuse(reasonNotReplaceable, "claim %s is controlled by %s %s, which would create it again; restore by its operator's means",
				name, owner.Kind, owner.Name)
		}
	}
	for _, w := range r.namespace.Workloads {
		isStopped := slices.ContainsFunc(r.Workloads, func(ours workload) bool { return ours.UID == w.UID })
		if w.Uses(name) && !isStopped && w.Kind != workloads.KindCronJob {
			return refuse(claims.ReasonClaimInUse, "%s uses claim %s, and a restore can't stop it: it is a bare Pod, an operator's, "+
				"or not instance %s's; remove it and restore again", w, name, instance)
		}
	}
	for _, pod := range r.namespace.Users(name) {
		if !r.runs(&pod) && !ofJob(&pod) {
			return refuse(claims.ReasonClaimInUse,
				"Pod %s uses claim %s, and is of no workload that a restore can stop; remove it and restore again",
				pod.Name, name)
		}
	}
	return nil
}

// checkUse refuses a backup whose claims the application doesn't know, as one of a release of another name.
// The application would be restarted on the data that it has.
func (r *restore) checkUse(application claims.Application) *engines.Result {
	isKnown := func(c replacedClaim) bool {
		return c.Old != nil || slices.ContainsFunc(application.Workloads, func(w claims.Workload) bool { return w.Uses(c.Name) })
	}
	// Another version of the chart may name its claims otherwise.
	if len(application.Claims) == 0 || r.reverts() || r.startsInstance() || slices.ContainsFunc(r.Claims, isKnown) {
		return nil
	}
	return refuse(claims.ReasonBackupNotUsable,
		"the backup holds %s, and instance %s uses %s; restore it into an instance whose claims have those names",
		claims.Join(r.claimNames()), r.run.Target.Name, claims.Join(application.Claims))
}
