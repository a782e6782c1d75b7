package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Archive is the sets of VolumeSnapshots that Backups took. A group is a namespace.
type Archive struct{}

// Layout implements archive.Archive.
func (Archive) Layout() archive.Layout {
	return archive.Layout{
		Engine: opsv1alpha1.EngineSnapshot, API: snapshotAPI, IsLocal: true,
		Watches: []archive.Watch{{Kind: snapshotAPI, Label: opsv1alpha1.OperationLabel, Group: metav1.Object.GetNamespace}},
	}
}

// Read implements archive.Archive.
func (Archive) Read(ctx context.Context, from archive.Readers, namespace string) ([]archive.Backup, error) {
	home, err := archive.Living(ctx, from.Live, namespace)
	if home == nil {
		return nil, err
	}
	var list snapshotv1.VolumeSnapshotList
	if err := from.Live.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{opsv1alpha1.OperationLabel}); err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	byBackup := map[string][]*snapshotv1.VolumeSnapshot{}
	for i := range list.Items {
		// Restores label snapshots too, but only a Backup names one after its claim.
		snapshot := &list.Items[i]
		if run := standIn(snapshot); sourceClaim(snapshot) != "" && run.ObjectName(sourceClaim(snapshot)) == snapshot.Name {
			byBackup[run.ObjectName()] = append(byBackup[run.ObjectName()], snapshot)
		}
	}
	var backups []archive.Backup
	for _, name := range slices.Sorted(maps.Keys(byBackup)) {
		b := backupOf(byBackup[name])
		b.Status.Source.NamespaceUID = home.UID
		if isListed, err := b.DescribeFromShelf(ctx, from); err != nil {
			return nil, err
		} else if isListed {
			backups = append(backups, b)
		}
	}
	return backups, nil
}

func standIn(snapshot *snapshotv1.VolumeSnapshot) engines.Run {
	return archive.StandIn(snapshot.Namespace, snapshot.Name, types.UID(snapshot.Labels[opsv1alpha1.OperationLabel]))
}

// backupOf describes one Backup's snapshots.
func backupOf(set []*snapshotv1.VolumeSnapshot) archive.Backup {
	first := slices.MinFunc(set, func(a, b *snapshotv1.VolumeSnapshot) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	b := archive.New(standIn(first), opsv1alpha1.EngineSnapshot, first.Labels, first.CreationTimestamp)
	b.Status.EngineRef = &opsv1alpha1.ObjectReference{Kind: snapshotKind, Namespace: first.Namespace, Name: first.Name}
	byClaim := map[string]*snapshotv1.VolumeSnapshot{}
	for _, snapshot := range set {
		b.IsPinned = b.IsPinned || metav1.HasAnnotation(snapshot.ObjectMeta, archive.PinnedAnnotation)
		byClaim[sourceClaim(snapshot)] = snapshot
		switch {
		case snapshot.DeletionTimestamp != nil:
			b.Refuse(archive.ReasonDeleting, "VolumeSnapshot %s is being deleted.", snapshot.Name)
		case ready(snapshot):
		case snapshot.Status != nil && snapshot.Status.Error != nil:
			b.Refuse(archive.ReasonFailed, "VolumeSnapshot %s is not ready: %s",
				snapshot.Name, ptr.Deref(snapshot.Status.Error.Message, "no message"))
		default:
			b.Refuse(archive.ReasonInProgress, "VolumeSnapshot %s is not ready yet.", snapshot.Name)
		}
	}
	record := claims.ReadRecord(first)
	if b.SetChart(record) == nil {
		return b
	}
	var missed []string
	for _, claim := range record.Claims {
		switch snapshot := byClaim[claim.Name]; {
		case snapshot == nil:
			missed = append(missed, claim.Name)
		case snapshot.Status != nil && snapshot.Status.RestoreSize != nil && !snapshot.Status.RestoreSize.IsZero():
			b.AddVolume(claim, new(snapshot.Status.RestoreSize.Value()))
		default:
			b.AddVolume(claim, nil)
		}
	}
	if len(missed) > 0 {
		b.Refuse(archive.ReasonVolumesMissed, "The backup has no snapshot of %s.", claims.Join(missed))
	} else if len(record.Claims) != len(set) {
		b.Refuse(archive.ReasonRecordDamaged, "The backup's record doesn't name the claims that it has snapshots of.")
	}
	return b
}

// Description implements archive.Archive.
func (Archive) Description(ctx context.Context, from archive.Readers, point *opsv1alpha1.RestorePoint) (*bundle.Description, error) {
	return from.Shelved(ctx, point.Status.Source)
}

// Pin implements archive.Archive. Snapshots don't expire, so the annotation is all there is to it.
func (Archive) Pin(ctx context.Context, writer client.Client, b *archive.Backup, isPinned bool) error {
	set, err := takenBy(ctx, writer, b.Status.Source.Namespace, b.Status.Source.OperationUID)
	for _, snapshot := range set {
		patch := client.MergeFrom(snapshot.DeepCopy())
		delete(snapshot.Annotations, archive.PinnedAnnotation)
		if isPinned {
			metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, archive.PinnedAnnotation, "true")
		}
		if err := writer.Patch(ctx, &snapshot, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("annotating VolumeSnapshot %s: %w", snapshot.Name, err)
		}
	}
	return err
}

// Delete implements archive.Archive.
func (Archive) Delete(ctx context.Context, run engines.Run) (engines.Result, error) {
	home, err := archive.Living(ctx, run.Client, run.Operation.Namespace)
	if home != nil {
		source := opsv1alpha1.RestorePointSource{NamespaceUID: home.UID, OperationUID: run.Operation.UID}
		_, err = archive.Uncached(run.Client, run.ControllerNamespace).Shelved(ctx, source)
	}
	switch {
	case errors.Is(err, archive.ErrForeign), home == nil && err == nil:
		// A forged label must not lead the clean-up to another tenant's shelf.
		return engines.Report(engines.Succeeded, reasonDeleted, "the namespace has no such backup"), nil
	case err != nil && !bundle.IsUnreadable(err):
		return engines.Result{}, err
	}
	return backup{}.Cleanup(ctx, run)
}
