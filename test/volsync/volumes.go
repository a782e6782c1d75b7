package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ensure reads an object, and creates it as given if it is missing.
func (s *syncer) ensure(ctx context.Context, object client.Object) error {
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
		return err
	}
	return s.client.Create(ctx, object)
}

func requesting(size resource.Quantity) corev1.VolumeResourceRequirements {
	return corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}}
}

// dataClaim returns the claim that the mover reads or fills. It need not be bound.
func (s *syncer) dataClaim(ctx context.Context, r *replication) (*corev1.PersistentVolumeClaim, error) {
	options, claim := r.Spec.Restic, &corev1.PersistentVolumeClaim{}
	name := cmp.Or(r.Spec.SourcePVC, options.DestinationPVC)
	if name == "" {
		if options.Capacity == nil || len(options.AccessModes) == 0 {
			return nil, errors.New("a destination without destinationPVC needs capacity and accessModes")
		}
		// It goes, with the restored data, when r is deleted.
		claim.ObjectMeta = r.child("volsync-"+r.Name+"-dest", false)
		claim.Spec = corev1.PersistentVolumeClaimSpec{
			AccessModes: options.AccessModes, StorageClassName: options.StorageClassName, Resources: requesting(*options.Capacity),
		}
		return claim, s.ensure(ctx, claim)
	}
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, claim); err != nil || options.CopyMethod == "Direct" {
		return claim, err
	}
	if r.Kind != sourceKind {
		return nil, fmt.Errorf("the stand-in has no copyMethod %s for a destination", options.CopyMethod)
	}
	return s.copyOf(ctx, r, claim)
}

// copyOf returns a clone of a claim, or a claim made from its snapshot. A snapshot that fails is waited for.
func (s *syncer) copyOf(ctx context.Context, r *replication, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	options, name := r.Spec.Restic, "volsync-"+r.Name+"-src"
	source := &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: claim.Name}
	if options.CopyMethod == "Snapshot" {
		snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: r.child(name, true), Spec: snapshotv1.VolumeSnapshotSpec{
			Source:                  snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim.Name},
			VolumeSnapshotClassName: options.VolumeSnapshotClassName,
		}}
		if err := s.ensure(ctx, snapshot); err != nil {
			return nil, err
		}
		if snapshot.DeletionTimestamp != nil || snapshot.Status == nil || !ptr.Deref(snapshot.Status.ReadyToUse, false) {
			return nil, errWaiting
		}
		source = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: name}
	}
	copied := &corev1.PersistentVolumeClaim{ObjectMeta: r.child(name, true), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: claim.Spec.AccessModes, StorageClassName: cmp.Or(options.StorageClassName, claim.Spec.StorageClassName),
		Resources: requesting(*claim.Status.Capacity.Storage()), DataSource: source,
	}}
	return copied, s.ensure(ctx, copied)
}

// cacheClaim asks the default class for the data's access modes, unless it is told otherwise.
func (s *syncer) cacheClaim(ctx context.Context, r *replication, data *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	options := r.Spec.Restic
	metadata := r.child(r.moverName()+"-cache", options.CleanupCachePVC)
	cache := &corev1.PersistentVolumeClaim{ObjectMeta: metadata, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: options.CacheAccessModes, StorageClassName: cmp.Or(options.CacheStorageClassName, options.StorageClassName),
		Resources: requesting(ptr.Deref(options.CacheCapacity, resource.MustParse("1Gi"))),
	}}
	if len(cache.Spec.AccessModes) == 0 {
		cache.Spec.AccessModes = data.Spec.AccessModes
	}
	return cache, s.ensure(ctx, cache)
}
