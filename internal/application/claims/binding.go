package claims

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// selectedNodeAnnotation is set by the scheduler once a Pod needs the claim.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// Filling is how far a claim that was created from a snapshot has come.
type Filling int

// The stages of such a claim.
const (
	// Provisioning means that the driver is at work, or should be.
	Provisioning Filling = iota
	// AwaitingConsumer means that the class fills the claim only when a Pod uses it.
	AwaitingConsumer
	// Filled means that the claim is bound to a volume that was made for it.
	Filled
	// Unfilled means that the claim will never hold the snapshot's data.
	Unfilled
)

// FillingOf says how far a claim that was created from a snapshot has come.
func FillingOf(ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim) (Filling, error) {
	if claim.Status.Phase == corev1.ClaimLost {
		return Unfilled, nil
	}
	volume, err := Volume(ctx, reader, claim)
	if err != nil {
		return Provisioning, err
	}
	if volume != nil {
		// Kubernetes prefers a free volume that fits to a new one, whatever the claim's data source.
		if volume.Spec.CSI == nil || volume.CreationTimestamp.Before(&claim.CreationTimestamp) {
			return Unfilled, nil
		}
		return Filled, nil
	}
	name := ptr.Deref(claim.Spec.StorageClassName, "")
	if name == "" || claim.Annotations[selectedNodeAnnotation] != "" {
		return Provisioning, nil
	}
	var class storagev1.StorageClass
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &class); client.IgnoreNotFound(err) != nil {
		return Provisioning, fmt.Errorf("reading StorageClass %s: %w", name, err)
	}
	if ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer {
		return AwaitingConsumer, nil
	}
	return Provisioning, nil
}

// Volume returns the volume that a claim is bound to, or nil.
func Volume(ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	if claim.Status.Phase != corev1.ClaimBound {
		return nil, nil
	}
	var volume corev1.PersistentVolume
	if err := reader.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); err != nil {
		if client.IgnoreNotFound(err) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("reading the volume of claim %s: %w", claim.Name, err)
	}
	return &volume, nil
}
