package staging

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

var snapshotKind = snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot")

// ProvisionFrom provisions a volume from a VolumeSnapshot of any namespace. A claim can use
// only a snapshot of its own namespace, so another's is first imported there.
func (a Area) ProvisionFrom(ctx context.Context, run engines.Run, v Volume, from client.ObjectKey) (engines.Result, error) {
	key := a.ClaimKey(run, v)
	if volumes, err := Staged(ctx, run); err != nil {
		return engines.Result{}, err
	} else if volumes[v.Claim] != nil {
		return a.Adopt(ctx, run, v, key)
	}
	source, err := readSnapshot(ctx, run.Client, from)
	if err != nil {
		return engines.Result{}, err
	}
	if source == nil || source.DeletionTimestamp != nil {
		return *failure(claims.ReasonBackupNotUsable,
			"VolumeSnapshot %s was deleted before the data of claim %s was read from it", from.Name, v.Claim), nil
	}
	if isReady(source) && from.Namespace != key.Namespace {
		if source, err = importSnapshot(ctx, run, source, key); err != nil {
			return claims.Refused("a copy of VolumeSnapshot", from.Name, err)
		}
	}
	var result engines.Result
	if isReady(source) {
		if size := source.Status.RestoreSize; size != nil && size.Cmp(v.Size) > 0 {
			v.Size = *size
		}
		result, err = a.Provision(ctx, run, v, source.Name)
	} else {
		result = awaitSnapshot(run, v, source)
	}
	result.WakeOn = append(result.WakeOn,
		engines.Watch{Kind: snapshotKind, Namespace: from.Namespace, NamePrefix: from.Name},
		engines.Watch{Kind: snapshotKind, Namespace: key.Namespace, NamePrefix: key.Name})
	return result, err
}

func awaitSnapshot(run engines.Run, v Volume, snapshot *snapshotv1.VolumeSnapshot) engines.Result {
	result := engines.Report(engines.Running, "", "waiting for the snapshot of claim %s to be ready", v.Claim)
	if snapshot.Status == nil || snapshot.Status.Error == nil {
		return result
	}
	cause := ptr.Deref(snapshot.Status.Error.Message, "no message")
	if result.RecheckAfter = provisioningPatience - run.Clock.Since(snapshot.CreationTimestamp.Time); result.RecheckAfter <= 0 {
		return *failure(claims.ReasonBackupNotUsable, "the snapshot of claim %s can't be read: %s", v.Claim, cause)
	}
	result.Message += ", after an error: " + cause
	return result
}

func isReady(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

// readSnapshot returns nil for one that doesn't exist.
func readSnapshot(ctx context.Context, reader client.Reader, key client.ObjectKey) (*snapshotv1.VolumeSnapshot, error) {
	snapshot := &snapshotv1.VolumeSnapshot{}
	if err := reader.Get(ctx, key, snapshot); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading VolumeSnapshot %s: %w", key, err)
	}
	return snapshot, nil
}

// importSnapshot returns a second VolumeSnapshot of the same stored data, which it creates if need be.
func importSnapshot(
	ctx context.Context, run engines.Run, source *snapshotv1.VolumeSnapshot, key client.ObjectKey,
) (*snapshotv1.VolumeSnapshot, error) {
	if imported, err := readSnapshot(ctx, run.Client, key); imported != nil || err != nil {
		return imported, err
	}
	var original snapshotv1.VolumeSnapshotContent
	if err := run.Client.Get(ctx, client.ObjectKey{Name: ptr.Deref(source.Status.BoundVolumeSnapshotContentName, "")}, &original); err != nil {
		return nil, err
	}
	// Only the content's own word shows that the data is this snapshot's.
	if original.Spec.VolumeSnapshotRef.UID != source.UID || original.Status == nil || original.Status.SnapshotHandle == nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("VolumeSnapshotContent %s is not bound to it", original.Name))
	}
	content := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name, Labels: labelsOf(run)},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			// With Delete, removing the copy would delete the backup.
			DeletionPolicy:    snapshotv1.VolumeSnapshotContentRetain,
			Driver:            original.Spec.Driver,
			Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: original.Status.SnapshotHandle},
			SourceVolumeMode:  original.Spec.SourceVolumeMode,
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: key.Namespace, Name: key.Name},
			// The class names the Secret with which the driver looks the snapshot up.
			VolumeSnapshotClassName: original.Spec.VolumeSnapshotClassName,
		},
	}
	if name := content.Spec.VolumeSnapshotClassName; name != nil {
		if err := run.Client.Get(ctx, client.ObjectKey{Name: *name}, &snapshotv1.VolumeSnapshotClass{}); apierrors.IsNotFound(err) {
			content.Spec.VolumeSnapshotClassName = nil
		} else if err != nil {
			return nil, err
		}
	}
	if err := run.Client.Create(ctx, content, fieldOwner); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	imported := &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labelsOf(run)},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &content.Name}},
	}
	return imported, run.Client.Create(ctx, imported, fieldOwner)
}

// removeImports deletes the staged copies of snapshots, also those that an engine has made, and none of the stored data.
func removeImports(ctx context.Context, c client.Client, operation types.UID) error {
	var contents snapshotv1.VolumeSnapshotContentList
	if err := c.List(ctx, &contents); meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing VolumeSnapshotContents: %w", err)
	}
	for _, content := range contents.Items {
		ref := content.Spec.VolumeSnapshotRef
		isImport := content.Spec.Source.SnapshotHandle != nil && (OperationOf(&content) == operation || ref.Namespace == namespaceOf(operation))
		if !isImport || content.DeletionTimestamp != nil {
			continue
		}
		err := edit.Object(ctx, c, &content, func() { content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain }, fieldOwner)
		if err != nil {
			return err
		}
		snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
		for _, object := range []client.Object{snapshot, &content} {
			if err := c.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting the staged snapshot %s: %w", object.GetName(), err)
			}
		}
	}
	return nil
}
