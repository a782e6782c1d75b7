// Package keptdata keeps an application's claims and Secrets through upgrades,
// rollbacks, an uninstall and the install after it.
package keptdata

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var (
	claimKind  = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	secretKind = schema.GroupKind{Kind: "Secret"}
)

// ClaimAnnotations are the annotations of a claim that this package reads.
var ClaimAnnotations = []string{
	helmstore.ReleaseNameAnnotation, helmstore.ReleaseNamespaceAnnotation, helmstore.ResourcePolicyAnnotation,
	policy.KeptVersionAnnotation, helmstore.HookAnnotation, appsv1alpha1.ClaimOfAnnotation, appsv1alpha1.OnUninstallAnnotation,
	appsv1alpha1.LeftoverAnnotation, appsv1alpha1.RestoredForAnnotation,
}

// Release is a Helm release whose data is to be kept.
type Release struct {
	Name      string
	Namespace *corev1.Namespace
	// Objects is what its current revisions hold in that namespace, the newest first. It is empty if that isn't known.
	Objects helmstore.Objects
}

// fate is what a release's manifest means for one claim.
type fate struct {
	inRelease, deletedOnUninstall bool
	// collectable tells that a StatefulSet will hand the claim to the garbage collector.
	collectable bool
}

func (r Release) fateOf(claim metav1.Object) fate {
	// A manifest can name a claim that is another's, and that Helm has therefore refused to take.
	if own := r.Objects.Find(claimKind, claim.GetName()); own != nil && (own.Hook || r.managedByHelm(claim)) {
		return fate{inRelease: true, deletedOnUninstall: !own.Kept}
	}
	for _, set := range r.Objects {
		made := func(template string) bool { return claims.MadeFrom(template, set.Name, claim.GetName()) }
		if templates := set.Templates; templates != nil && slices.ContainsFunc(templates.Names, made) {
			// A claim that the StatefulSet has let go in scaling down no longer goes with it.
			ownedBySet := r.Objects.OwnerOf(claim) != nil
			return fate{
				inRelease: true, deletedOnUninstall: templates.DeletedWithSet && !set.Kept && ownedBySet,
				collectable: templates.DeletedWithSet || templates.DeletedOnScaling,
			}
		}
	}
	if owner := r.Objects.OwnerOf(claim); owner != nil {
		return fate{inRelease: true, deletedOnUninstall: !owner.Kept}
	}
	return fate{}
}

func (r Release) managedByHelm(object metav1.Object) bool {
	return helmstore.Manages(r.Name, r.Namespace.Name, object)
}

// Holds reports whether a claim is marked as the release's.
func (r Release) Holds(claim metav1.Object) bool {
	return claim.GetAnnotations()[appsv1alpha1.ClaimOfAnnotation] == r.Name
}

// Protect changes a claim's metadata so that neither Helm nor the garbage collector
// deletes it in an upgrade or a rollback. It leaves a claim that the release didn't make as it is.
func (r Release) Protect(claim metav1.Object) {
	fate, annotations, byHelm := r.fateOf(claim), claim.GetAnnotations(), r.managedByHelm(claim)
	heldByAnother := annotations[appsv1alpha1.ClaimOfAnnotation] != "" && !r.Holds(claim) && !byHelm
	// One that has left the release, and whose mark someone has removed, is already safe from Helm.
	exposedToHelm := byHelm && annotations[helmstore.ResourcePolicyAnnotation] != helmstore.Keep
	if heldByAnother || !fate.inRelease && !r.Holds(claim) && !exposedToHelm {
		return
	}
	marks := labels.Set{appsv1alpha1.ClaimOfAnnotation: r.Name}
	if byHelm {
		marks[helmstore.ResourcePolicyAnnotation] = helmstore.Keep
	}
	if fate.deletedOnUninstall {
		marks[appsv1alpha1.OnUninstallAnnotation] = appsv1alpha1.OnUninstallDeleted
	} else if len(r.Objects) > 0 {
		marks[appsv1alpha1.OnUninstallAnnotation] = appsv1alpha1.OnUninstallKept
	}
	annotations = labels.Merge(annotations, marks)
	delete(annotations, appsv1alpha1.LeftoverAnnotation)
	delete(annotations, appsv1alpha1.RestoredForAnnotation)
	claim.SetAnnotations(annotations)
	if fate.collectable || len(claim.GetOwnerReferences()) > 0 {
		r.pin(claim)
	}
}

// Unprotect lets the garbage collector have a claim that the chart means to go with an uninstall.
// Helm needs no such step, since an uninstall doesn't look at the live object.
func (r Release) Unprotect(claim metav1.Object) {
	if r.Holds(claim) && r.fateOf(claim).deletedOnUninstall && r.pinned(claim) {
		claim.SetOwnerReferences(slices.DeleteFunc(slices.Clone(claim.GetOwnerReferences()), r.isPin))
	}
}

// Leave marks a claim as one that the release's uninstall has left.
func (r Release) Leave(claim metav1.Object) {
	if r.Holds(claim) {
		claim.GetAnnotations()[appsv1alpha1.OnUninstallAnnotation] = appsv1alpha1.OnUninstallKept
	}
}

// MarkLeftover marks a claim of the release before an uninstall under deletionPolicy Delete. If it outlives that, it is not kept data.
func (r Release) MarkLeftover(claim metav1.Object) {
	// The release may be so new that the claim has no mark yet.
	isUnmarked := claim.GetAnnotations()[appsv1alpha1.ClaimOfAnnotation] == ""
	if r.Holds(claim) || isUnmarked && r.fateOf(claim).inRelease {
		marks := labels.Set{appsv1alpha1.ClaimOfAnnotation: r.Name, appsv1alpha1.LeftoverAnnotation: "true"}
		claim.SetAnnotations(labels.Merge(claim.GetAnnotations(), marks))
	}
}

// MarkRestoredClaim marks a claim that a Restore puts in place for the spec.restoreFrom of an instance.
func MarkRestoredClaim(claim metav1.Object, instance *appsv1alpha1.ApplicationInstance) {
	annotations := labels.Merge(claim.GetAnnotations(), labels.Set{
		appsv1alpha1.ClaimOfAnnotation: instance.Spec.Release.Name, appsv1alpha1.RestoredForAnnotation: string(instance.UID),
	})
	delete(annotations, appsv1alpha1.LeftoverAnnotation)
	claim.SetAnnotations(annotations)
}

// IsRestoredFor reports whether a claim has been put in place for an instance, and the install has yet to take it.
func IsRestoredFor(claim metav1.Object, instance *appsv1alpha1.ApplicationInstance) bool {
	uid := claim.GetAnnotations()[appsv1alpha1.RestoredForAnnotation]
	return uid != "" && uid == string(instance.UID)
}

// KeepRestoredClaim makes a restored claim kept data, although its release was never installed.
func KeepRestoredClaim(claim metav1.Object) {
	delete(claim.GetAnnotations(), appsv1alpha1.RestoredForAnnotation)
}

// KeptClaims names, in order, the claims with data that a new release of that name is meant to run on. That leaves
// out what an uninstall under deletionPolicy Delete has left behind, and what a restore has put in place and no install has taken.
func KeptClaims(release string, all []corev1.PersistentVolumeClaim) []string {
	var names []string
	for _, claim := range all {
		marks := claim.Annotations
		isOfRelease := marks[appsv1alpha1.ClaimOfAnnotation] == release || helmstore.Manages(release, claim.Namespace, &claim)
		holdsData := claim.Spec.VolumeName != "" && claim.DeletionTimestamp == nil
		mayBePartial := marks[appsv1alpha1.LeftoverAnnotation] != "" || marks[appsv1alpha1.RestoredForAnnotation] != ""
		if isOfRelease && holdsData && !mayBePartial {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Dropped reports whether a claim was the release's, and no longer is.
func (r Release) Dropped(claim metav1.Object) bool {
	return r.Holds(claim) && claim.GetDeletionTimestamp() == nil && len(r.Objects) > 0 && !r.fateOf(claim).inRelease
}

// pin makes the namespace an owner of an object. The garbage collector deletes
// only what has no owner left, and nothing in a namespace outlives it anyway.
func (r Release) pin(object metav1.Object) {
	if !r.pinned(object) {
		namespace := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: r.Namespace.Name, UID: r.Namespace.UID}
		object.SetOwnerReferences(append(slices.Clone(object.GetOwnerReferences()), namespace))
	}
}

func (r Release) pinned(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), r.isPin)
}

func (r Release) isPin(owner metav1.OwnerReference) bool {
	return owner.UID == r.Namespace.UID
}
