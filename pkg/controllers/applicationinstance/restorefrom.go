package applicationinstance

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// followRestore sets the phase of status.restore. It comes first in a pass, and reads live, since the phase
// decides between restoring and installing. Skipped is not for good until there is a release: what it rests on may go.
func (p *pass) followRestore(ctx context.Context) error {
	restore := p.status.Restore
	isInstalled := p.status.HelmReleaseRef != nil && !policy.AwaitsRestore(p.status)
	if restore == nil || isInstalled || !managed(p.instance) {
		return nil
	}
	if restore.Phase != appsv1alpha1.RestoreDone {
		var err error
		if p.lastRestore, err = p.readLastRestore(ctx); err != nil {
			return err
		}
		phase, err := p.restorePhase(ctx)
		if err != nil {
			return err
		}
		restore.Phase, restore.Operation = phase, p.lastRestore.name
	}
	if restore.Phase == appsv1alpha1.RestoreDone && p.release == nil {
		return p.awaitRestoredClaims(ctx)
	}
	return nil
}

func (p *pass) restorePhase(ctx context.Context) (appsv1alpha1.RestorePhase, error) {
	switch last := p.lastRestore; {
	case last.isDataInPlace():
		return appsv1alpha1.RestoreDone, nil
	case last.isUnfinished():
		return appsv1alpha1.RestorePending, nil
	case p.instance.Spec.RestoreFrom == nil:
		return appsv1alpha1.RestoreSkipped, nil
	}
	if exists, err := p.applicationExists(ctx); err != nil || !exists {
		return appsv1alpha1.RestorePending, err
	}
	return appsv1alpha1.RestoreSkipped, nil
}

// applicationExists reports whether there is a release of the instance's release name, or kept claims of one.
func (p *pass) applicationExists(ctx context.Context) (bool, error) {
	namespace, name := p.instance.Namespace, p.instance.Spec.Release.Name
	if p.served(helmReleaseKind) {
		var release helmv2.HelmRelease
		switch found, err := find(ctx, p.live, namespace, name, &release); {
		case err != nil:
			return false, err
		case found != (p.release != nil):
			return false, errBehind
		case found:
			// What an uninstall leaves is known only when it is over.
			return release.DeletionTimestamp == nil, nil
		}
	}
	records := metadataListOf(secretKind)
	ofRelease := client.MatchingLabels{helmstore.OwnerLabel: helmstore.Owner, helmstore.NameLabel: name}
	if err := p.live.List(ctx, records, client.InNamespace(namespace), ofRelease); err != nil {
		return false, fmt.Errorf("listing Helm's Secrets: %w", err)
	}
	all, err := p.liveClaims(ctx)
	return len(helmstore.Current(name, records.Items))+len(keptdata.KeptClaims(name, all)) > 0, err
}

// awaitRestoredClaims ends the pass with errBehind until the cache shows the restored
// claims. An install that didn't know of one that a hook made would delete it.
func (p *pass) awaitRestoredClaims(ctx context.Context) error {
	all, err := p.liveClaims(ctx)
	if err != nil {
		return err
	}
	for _, claim := range all {
		if !keptdata.IsRestoredFor(&claim, p.instance) {
			continue
		}
		cached := metadataOf(corev1.SchemeGroupVersion.WithKind(claimKind))
		if found, err := find(ctx, p.caches.claims, claim.Namespace, claim.Name, cached); err != nil {
			return err
		} else if !found || cached.UID != claim.UID {
			return errBehind
		}
	}
	return nil
}

// blockForLostRestore holds up an install that has had to wait, if restored claims have been deleted meanwhile.
func (p *pass) blockForLostRestore(ctx context.Context) (bool, error) {
	stored := p.instance.Status.Restore
	hasWaited := stored != nil && stored.Phase == appsv1alpha1.RestoreDone && p.release == nil && p.status.HelmReleaseRef == nil
	if !hasWaited || p.instance.Spec.RestoreFrom == nil {
		return false, nil
	}
	var point opsv1alpha1.RestorePoint
	key := policy.RestorePointOf(p.instance)
	if found, err := find(ctx, p.live, key.Namespace, key.Name, &point); !found || point.UID != stored.RestorePointUID {
		return false, err
	}
	all, err := p.liveClaims(ctx)
	if err != nil {
		return false, err
	}
	var lost []string
	for _, volume := range point.Status.Volumes {
		if !slices.ContainsFunc(all, func(c corev1.PersistentVolumeClaim) bool { return c.Name == volume.Name && c.DeletionTimestamp == nil }) {
			lost = append(lost, volume.Name)
		}
	}
	if len(lost) > 0 {
		p.setRestoreFailed("Claim "+claims.Join(lost)+" has been deleted since it was restored.",
			"To restore again, delete the instance under deletionPolicy Delete, and create it again.")
	}
	return len(lost) > 0, nil
}

func (p *pass) liveClaims(ctx context.Context) ([]corev1.PersistentVolumeClaim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := p.live.List(ctx, &list, client.InNamespace(p.instance.Namespace)); err != nil {
		return nil, fmt.Errorf("listing claims: %w", err)
	}
	return list.Items, nil
}

// disposeOfRestoredData applies spec.deletionPolicy to what was put in place for an instance that is deleted before its install.
func (p *pass) disposeOfRestoredData(ctx context.Context) error {
	hadRelease := p.release != nil || p.status.HelmReleaseRef != nil
	if p.status.Restore == nil || hadRelease || p.terminating() || !policy.Gated(&p.namespace) {
		return nil
	}
	last, err := p.readLastRestore(ctx)
	if err != nil || last.isUnfinished() {
		return err
	}
	all, err := p.liveClaims(ctx)
	if err != nil {
		return err
	}
	isComplete := p.status.Restore.Phase == appsv1alpha1.RestoreDone || last.isDataInPlace()
	deletes := p.instance.Spec.DeletionPolicy == appsv1alpha1.DeletionPolicyDelete
	for _, claim := range all {
		switch {
		case !keptdata.IsRestoredFor(&claim, p.instance):
		case deletes:
			err = p.delete(ctx, &claim)
		case isComplete:
			err = p.change(ctx, &claim, func(claim client.Object) { keptdata.KeepRestoredClaim(claim) })
		}
		if err != nil {
			return err
		}
	}
	// A Restore that didn't come so far has taken its Secrets back itself.
	if !deletes || !isComplete || len(keptdata.KeptClaims(p.instance.Spec.Release.Name, all)) > 0 {
		return nil
	}
	return p.deleteRestoredSecrets(ctx)
}

// deleteRestoredSecrets deletes those that Helm's uninstall would, and the copies that were to guard them.
func (p *pass) deleteRestoredSecrets(ctx context.Context) error {
	secrets := metadataListOf(secretKind)
	if err := p.live.List(ctx, secrets, client.InNamespace(p.instance.Namespace)); err != nil {
		return fmt.Errorf("listing Secrets: %w", err)
	}
	for _, secret := range secrets.Items {
		isOfRelease := helmstore.Manages(p.instance.Spec.Release.Name, p.instance.Namespace, &secret)
		isKept := secret.Annotations[helmstore.ResourcePolicyAnnotation] == helmstore.Keep
		isCopy := secret.Name == keptdata.CopyName(secret.Annotations[keptdata.OriginalAnnotation], string(p.instance.UID))
		if isOfRelease && !isKept || isCopy {
			secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(secretKind))
			if err := p.deleteSecret(ctx, &secret); err != nil {
				return fmt.Errorf("deleting Secret %s: %w", secret.Name, err)
			}
		}
	}
	return nil
}
