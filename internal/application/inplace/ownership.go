package inplace

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// isCopyFromElsewhere reports whether Velero has restored a claim from another namespace, with the labels that it had there.
func (r *restore) isCopyFromElsewhere(claimLabels map[string]string) bool {
	origin := claimLabels[claims.ReleaseNamespaceLabel]
	return claimLabels["velero.io/restore-name"] != "" && origin != "" && origin != r.run.Operation.Namespace
}

// checkClaim refuses a claim that isn't the application's alone. A tenant can edit what a backup says it holds.
func (r *restore) checkClaim(application claims.Application, name string) *engines.Result {
	instance := r.run.Target.Name
	if live := r.namespace.Claim(name); live != nil {
		isAnothers := standstill.IsAnothers(&live.ObjectMeta, r.run.Target) && !r.isCopyFromElsewhere(live.Labels)
		if isAnothers || !slices.Contains(application.Claims, name) {
			return refuse(reasonNotReplaceable, "claim %s is not instance %s's, and inPlace replaces no other", name, instance)
		}
		if owner := metav1.GetControllerOf(live); owner != nil && owner.Kind != workloads.KindStatefulSet {
			return refuse(reasonNotReplaceable, "claim %s is controlled by %s %s, which would create it again; restore by its operator's means",
				name, owner.Kind, owner.Name)
		}
	}
	if user := standstill.OtherUser(r.namespace, r.run.Target, name); user != "" {
		return refuse(claims.ReasonClaimInUse, "%s uses claim %s, and a restore can't stop it: it is a bare Pod, an operator's, "+
			"or not instance %s's; remove it and restore again", user, name, instance)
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
