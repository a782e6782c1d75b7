package volsync

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// IsCut implements quiesce.Engine. The mover reads a snapshot or a clone, or with copyMethod Direct the live volume to its end.
func (b backup) IsCut(ctx context.Context, run engines.Run) (bool, []engines.Watch, error) {
	object, err := b.get(ctx, run)
	if object == nil || done(run, object) || object.Spec.Restic.CopyMethod == copyDirect {
		return done(run, object), nil, err
	}
	if object.Spec.Restic.CopyMethod == copySnapshot {
		var snapshots snapshotv1.VolumeSnapshotList
		if err := run.Client.List(ctx, &snapshots, client.InNamespace(object.Namespace), madeByVolSync); err != nil {
			return false, nil, fmt.Errorf("listing VolSync's snapshots: %w", err)
		}
		return slices.ContainsFunc(snapshots.Items, func(snapshot snapshotv1.VolumeSnapshot) bool {
			return metav1.IsControlledBy(&snapshot, &object.ObjectMeta) && claims.IsCut(&snapshot)
		}), run.WatchAll(snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot")), nil
	}
	var made corev1.PersistentVolumeClaimList
	if err := run.Client.List(ctx, &made, client.InNamespace(object.Namespace), madeByVolSync); err != nil {
		return false, nil, fmt.Errorf("listing VolSync's claims: %w", err)
	}
	return slices.ContainsFunc(made.Items, func(claim corev1.PersistentVolumeClaim) bool {
		return metav1.IsControlledBy(&claim, &object.ObjectMeta) && !isCache(&claim, object) && claim.Status.Phase == corev1.ClaimBound
	}), run.WatchAll(engines.ClaimKind), nil
}

// Demote implements quiesce.Engine.
func (backup) Demote(ctx context.Context, run engines.Run) error {
	return bundle.DemoteOnShelf(ctx, run)
}
