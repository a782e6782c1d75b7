package inplace

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// isOld reports whether a claim is the very one that was noted, as it was.
func (c replacedClaim) isOld(live *corev1.PersistentVolumeClaim) bool {
	return c.Old != nil && live.UID == c.Old.UID && live.Spec.VolumeName == c.Old.Volume
}

// isNew reports whether a claim is on the new volume.
func (c replacedClaim) isNew(live *corev1.PersistentVolumeClaim) bool {
	return c.New.Volume != "" && live.Spec.VolumeName == c.New.Volume
}

// noteClaim describes a claim as it is now. It refuses one that names a volume which is not its own.
func (r *restore) noteClaim(ctx context.Context, c *replacedClaim) (*engines.Result, error) {
	live := r.namespace.Claim(c.Name)
	if c.Old = nil; live == nil {
		return nil, nil
	}
	old := &oldClaim{
		UID: live.UID, Labels: live.Labels, Annotations: maps.Clone(live.Annotations), Owners: live.OwnerReferences,
		AccessModes: live.Spec.AccessModes, Size: *live.Spec.Resources.Requests.Storage(), Selector: live.Spec.Selector,
		DataSource: live.Spec.DataSource, Class: live.Spec.StorageClassName, VolumeMode: live.Spec.VolumeMode,
	}
	// A claim that is born with the marks of a binding is taken for lost.
	maps.DeleteFunc(old.Annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, "pv.kubernetes.io/") || key == corev1.LastAppliedConfigAnnotation || key == givenBackAnnotation
	})
	if live.Spec.VolumeName != "" {
		volume, err := r.volumeOf(ctx, live)
		if err != nil {
			return nil, err
		}
		if volume == nil || volume.DeletionTimestamp != nil || live.Status.Phase != corev1.ClaimBound {
			return refuse(claims.ReasonClaimNotBound, "claim %s has no volume that could be retained; delete it and restore again", c.Name), nil
		}
		old.volumeRef = refTo(volume)
	}
	c.Old = old
	return nil, nil
}

// oldClaimFor returns a claim as it was, on a volume or on none.
func (r *restore) oldClaimFor(c replacedClaim, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.run.Operation.Namespace, Name: c.Name, Labels: maps.Clone(c.Old.Labels), Annotations: maps.Clone(c.Old.Annotations),
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: c.Old.AccessModes, Selector: c.Old.Selector, DataSource: c.Old.DataSource,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: c.Old.Size}},
			StorageClassName: c.Old.Class, VolumeMode: c.Old.VolumeMode,
		},
	}
	for _, owner := range c.Old.Owners {
		// Some clusters let only those set it who may update the owner's finalizers.
		owner.BlockOwnerDeletion = nil
		claim.OwnerReferences = append(claim.OwnerReferences, owner)
	}
	if volume != nil {
		nameVolume(claim, volume)
	}
	return claim
}

// claimFor returns the claim for a new volume: the present one but for the volume, or else one like the backup's.
func (r *restore) claimFor(c replacedClaim, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	var claim *corev1.PersistentVolumeClaim
	if c.Old != nil {
		claim = r.oldClaimFor(c, nil)
	} else {
		like := ptr.Deref(c.Like, claims.ClaimRecord{})
		if like.Size.IsZero() {
			like.Size = *volume.Spec.Capacity.Storage()
		}
		claim = like.New(r.run.Operation.Namespace, c.Name, nil)
		claim.Spec.AccessModes = volume.Spec.AccessModes
	}
	// Helm can't lower a claim's request, but a claim can be bound to a larger volume.
	if c.Request > 0 && c.Request <= volume.Spec.Capacity.Storage().Value() {
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = *resource.NewQuantity(c.Request, resource.BinarySI)
	}
	inherited := r.metadataFor(c)
	claim.Labels, claim.Annotations = inherited.Labels, inherited.Annotations
	nameVolume(claim, volume)
	return claim
}

func nameVolume(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
	claim.Spec.VolumeName, claim.Spec.VolumeMode = volume.Name, volume.Spec.VolumeMode
	claim.Spec.StorageClassName, claim.Spec.VolumeAttributesClassName = &volume.Spec.StorageClassName, volume.Spec.VolumeAttributesClassName
}

// metadataFor returns the labels and annotations of the claim on a new volume.
func (r *restore) metadataFor(c replacedClaim) metav1.ObjectMeta {
	object := ptr.Deref(c.Like, claims.ClaimRecord{}).New("", c.Name, nil).ObjectMeta
	if c.Old != nil {
		object = metav1.ObjectMeta{Labels: maps.Clone(c.Old.Labels), Annotations: maps.Clone(c.Old.Annotations)}
	}
	if c.Old == nil || r.isCopyFromElsewhere(c.Old.Labels) {
		r.moveToThisRelease(&object)
	}
	if r.startsInstance() && r.run.Target != nil {
		keptdata.MarkRestoredClaim(&object, r.run.Target)
	}
	// These tell how the old claim got its volume.
	isOutdated := func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		isOfVolume := domain == "volume.kubernetes.io" || domain == "volume.beta.kubernetes.io"
		isOfRestore := key == opsv1alpha1.OperationLabel || strings.HasSuffix(domain, "velero.io") && key != opsv1alpha1.ExcludeFromBackupLabel
		return isOfVolume || isOfRestore
	}
	maps.DeleteFunc(object.Labels, isOutdated)
	maps.DeleteFunc(object.Annotations, isOutdated)
	return object
}

// moveToThisRelease rewrites the marks by which Helm, Flux and we know whose a claim is. A backup can be of another namespace or release.
func (r *restore) moveToThisRelease(object *metav1.ObjectMeta) {
	namespace := r.run.Operation.Namespace
	ours := map[string]string{
		claims.ReleaseNameLabel: r.Release, claims.ReleaseNamespaceLabel: namespace,
		"meta.helm.sh/release-name": r.Release, "meta.helm.sh/release-namespace": namespace,
		appsv1alpha1.ClaimOfAnnotation: r.Release, appsv1alpha1.InstanceLabel: r.run.Operation.Spec.TargetRef.Name,
	}
	for _, marks := range []map[string]string{object.Labels, object.Annotations} {
		for key, value := range ours {
			if marks[key] != "" && value != "" {
				marks[key] = value
			}
		}
	}
}
