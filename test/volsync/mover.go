package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const selectedNode = "volume.kubernetes.io/selected-node"

// mover finds the directories behind a replication's claim and repository.
type mover struct {
	client       client.Client
	clock        clock.PassiveClock
	storage      string
	repositories string
	node         string
}

func (m *mover) backUp(ctx context.Context, r *replication) (string, error) {
	repo, err := m.repository(ctx, r)
	if err != nil {
		return "", err
	}
	dir, err := m.claimDirectory(ctx, r.Namespace, r.Spec.SourcePVC)
	if err != nil {
		return "", err
	}
	var snapshot *snapshotv1.VolumeSnapshot
	if r.Spec.Restic.CopyMethod == "Snapshot" {
		if snapshot, dir, err = m.snapshot(ctx, r, "src", r.Spec.SourcePVC); err != nil {
			return "", err
		}
	}
	logs, err := repo.backUp(dir, r.Spec.Restic.Retain, m.clock.Now())
	if err != nil {
		return "", moverError{err}
	}
	if snapshot != nil {
		err = client.IgnoreNotFound(m.client.Delete(ctx, snapshot))
	}
	return logs, err
}

func (m *mover) restore(ctx context.Context, r *replication) (string, error) {
	options := r.Spec.Restic
	repo, err := m.repository(ctx, r)
	if err != nil {
		return "", err
	}
	claim := options.DestinationPVC
	if claim == "" {
		if claim, err = m.createClaim(ctx, r); err != nil {
			return "", err
		}
	}
	dir, err := m.claimDirectory(ctx, r.Namespace, claim)
	if err != nil {
		return "", err
	}
	logs, err := repo.restore(dir, options)
	if err != nil {
		return "", moverError{err}
	}
	image := corev1.TypedLocalObjectReference{APIGroup: ptr.To(""), Kind: "PersistentVolumeClaim", Name: claim}
	if options.CopyMethod == "Snapshot" {
		snapshot, _, err := m.snapshot(ctx, r, "dest-"+r.Status.LastSyncStartTime.UTC().Format("20060102150405"), claim)
		if err != nil {
			return "", err
		}
		image = corev1.TypedLocalObjectReference{APIGroup: ptr.To(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshot.Name}
	}
	r.Status.LatestImage = &image
	if options.CleanupTempPVC && options.DestinationPVC == "" {
		err = client.IgnoreNotFound(m.client.Delete(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: r.child("dest")}))
	}
	return logs, err
}

func (m *mover) repository(ctx context.Context, r *replication) (repository, error) {
	var secret corev1.Secret
	if err := m.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Spec.Restic.Repository}, &secret); err != nil {
		return repository{}, err
	}
	for _, key := range []string{"RESTIC_REPOSITORY", "RESTIC_PASSWORD"} {
		if _, ok := secret.Data[key]; !ok {
			return repository{}, fmt.Errorf("secret is missing field: %s", key)
		}
	}
	return newRepository(m.repositories, string(secret.Data["RESTIC_REPOSITORY"]), string(secret.Data["RESTIC_PASSWORD"])), nil
}

// createClaim makes a claim that goes, with the restored data, when r is deleted.
func (m *mover) createClaim(ctx context.Context, r *replication) (string, error) {
	options := r.Spec.Restic
	if options.Capacity == nil || len(options.AccessModes) == 0 {
		return "", errors.New("capacity and accessModes must be provided when destinationPVC is not")
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: r.child("dest"),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      options.AccessModes,
			StorageClassName: options.StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *options.Capacity}},
		},
	}
	return claim.Name, client.IgnoreAlreadyExists(m.client.Create(ctx, claim))
}

func (m *mover) claimDirectory(ctx context.Context, namespace, name string) (string, error) {
	var claim corev1.PersistentVolumeClaim
	if err := m.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &claim); err != nil {
		return "", err
	}
	if claim.Status.Phase != corev1.ClaimBound {
		// The scheduler would do this for the real mover's Pod.
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, m.node)
		if err := m.client.Patch(ctx, &claim, client.RawPatch(client.Merge.Type(), patch)); err != nil {
			return "", err
		}
		return "", errWaiting
	}
	var volume corev1.PersistentVolume
	if err := m.client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); err != nil {
		return "", err
	}
	if volume.Spec.CSI == nil {
		return "", fmt.Errorf("claim %s is not backed by the stand-in CSI driver", name)
	}
	return m.storageDirectory("volumes", volume.Spec.CSI.VolumeHandle)
}

// snapshot makes sure that a snapshot of the claim is ready, and returns it with its directory.
func (m *mover) snapshot(ctx context.Context, r *replication, suffix, claim string) (*snapshotv1.VolumeSnapshot, string, error) {
	snapshot := &snapshotv1.VolumeSnapshot{
		ObjectMeta: r.child(suffix),
		Spec: snapshotv1.VolumeSnapshotSpec{
			Source:                  snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
			VolumeSnapshotClassName: r.Spec.Restic.VolumeSnapshotClassName,
		},
	}
	err := m.client.Get(ctx, client.ObjectKeyFromObject(snapshot), snapshot)
	if apierrors.IsNotFound(err) {
		err = m.client.Create(ctx, snapshot)
	}
	if err != nil {
		return nil, "", err
	}
	if snapshot.DeletionTimestamp != nil || snapshot.Status == nil || !ptr.Deref(snapshot.Status.ReadyToUse, false) {
		return nil, "", errWaiting
	}
	var content snapshotv1.VolumeSnapshotContent
	if err := m.client.Get(ctx, client.ObjectKey{Name: ptr.Deref(snapshot.Status.BoundVolumeSnapshotContentName, "")}, &content); err != nil {
		return nil, "", err
	}
	if content.Status == nil || content.Status.SnapshotHandle == nil {
		return nil, "", errWaiting
	}
	dir, err := m.storageDirectory("snapshots", *content.Status.SnapshotHandle)
	return snapshot, dir, err
}

func (m *mover) storageDirectory(kind, handle string) (string, error) {
	if handle == "." || !filepath.IsLocal(handle) || filepath.Base(handle) != handle {
		return "", fmt.Errorf("%q is not a handle of the stand-in CSI driver", handle)
	}
	return filepath.Join(m.storage, kind, handle), nil
}
