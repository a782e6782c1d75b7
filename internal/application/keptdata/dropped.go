package keptdata

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

// provisionalAnnotation marks a Secret that Helm would delete when the chart drops it, and that we have had it leave.
// It holds the instance's UID, so that no later instance takes a kept or restored Secret for one of these.
const provisionalAnnotation = "apps.vworkspace.io/kept-for-claims"

// SecretAnnotations are the annotations of a release's Secret that this package reads from a cache.
var SecretAnnotations = []string{
	helmstore.ReleaseNameAnnotation, helmstore.ReleaseNamespaceAnnotation, helmstore.ResourcePolicyAnnotation, provisionalAnnotation,
}

// ProtectSecret keeps an upgrade from deleting a Secret of the release. A claim that the same upgrade
// drops may be useless without it, as a database is without its password.
func (r Release) ProtectSecret(secret metav1.Object, instance string) {
	own := r.Objects.Find(secretKind, secret.GetName())
	// A policy that the chart has set is the chart's to change.
	policy := secret.GetAnnotations()[helmstore.ResourcePolicyAnnotation]
	if own != nil && !own.Kept && r.managedByHelm(secret) && (policy == "" || policy == helmstore.Keep) {
		marks := labels.Set{helmstore.ResourcePolicyAnnotation: helmstore.Keep, provisionalAnnotation: instance}
		secret.SetAnnotations(labels.Merge(secret.GetAnnotations(), marks))
	}
	if own != nil && own.Kept {
		KeepSecret(secret)
	}
}

// DroppedSecret reports whether a Secret has left the release, and is still there only because of ProtectSecret.
func (r Release) DroppedSecret(secret metav1.Object, instance string) bool {
	provisional := secret.GetAnnotations()[provisionalAnnotation] == instance && r.managedByHelm(secret)
	return provisional && len(r.Objects) > 0 && r.Objects.Find(secretKind, secret.GetName()) == nil
}

// KeepSecret makes a Secret stay for good if it has left the release.
func KeepSecret(secret metav1.Object) {
	delete(secret.GetAnnotations(), provisionalAnnotation)
}
