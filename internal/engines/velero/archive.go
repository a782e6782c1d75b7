package velero

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Archive is the Velero Backups that our Operations took, here or in a cluster that shared the bucket. A group is one Backup.
type Archive struct {
	velero
}

// NewArchive returns the Archive of the Velero that watches a namespace, by default velero.
func NewArchive(namespace string) Archive {
	return Archive{velero{namespace: cmp.Or(namespace, engines.DefaultVeleroNamespace)}}
}

// storedBackup is a Backup, with the fields of its status that tell what it is worth later.
type storedBackup struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              backupSpec `json:"spec"`
	Status            struct {
		Phase             string       `json:"phase,omitempty"`
		Errors            int64        `json:"errors,omitempty"`
		StartTimestamp    *metav1.Time `json:"startTimestamp,omitempty"`
		CSISnapshots      int          `json:"csiVolumeSnapshotsCompleted,omitempty"`
		ProviderSnapshots int          `json:"volumeSnapshotsCompleted,omitempty"`
		Expiration        *metav1.Time `json:"expiration,omitempty"`
		// OperationsCompleted counts the data mover's uploads, among others.
		OperationsCompleted int `json:"backupItemOperationsCompleted,omitempty"`
	} `json:"status"`
}

func (b *storedBackup) finished() bool {
	return status{Phase: b.Status.Phase}.finished()
}

// locationState is what a BackupStorageLocation says of its bucket.
type locationState struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		BackupSyncPeriod string `json:"backupSyncPeriod,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase          string `json:"phase,omitempty"`
		LastSyncedTime string `json:"lastSyncedTime,omitempty"`
	} `json:"status"`
}

// isSynced reports whether Velero has made Backups of what the bucket holds, or never will.
func (l locationState) isSynced() bool {
	period, err := time.ParseDuration(l.Spec.BackupSyncPeriod)
	return l.Status.LastSyncedTime != "" || err == nil && period == 0
}

// Layout implements archive.Archive.
func (a Archive) Layout() archive.Layout {
	names := func(o metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion}
	}
	copies := func(kind schema.GroupVersionKind) archive.Watch {
		return archive.Watch{
			Kind: kind, Namespace: a.namespace, Label: backupNameLabel,
			Group: func(object metav1.Object) string { return object.GetLabels()[backupNameLabel] },
			Trim: archive.TrimTo(func(t *transfer) {
				backup, claim := t.Labels[backupNameLabel], t.Annotations[claimNameAnnotation]
				t.ObjectMeta = names(t.ObjectMeta)
				t.Labels, t.Annotations = map[string]string{backupNameLabel: backup}, map[string]string{claimNameAnnotation: claim}
			}),
		}
	}
	return archive.Layout{Engine: opsv1alpha1.EngineVelero, API: backupKind, Watches: []archive.Watch{
		{Kind: backupKind, Namespace: a.namespace, Label: opsv1alpha1.OperationLabel, Group: metav1.Object.GetName},
		copies(podVolumeBackupKind), copies(dataUploadKind),
		{Kind: locationKind, Namespace: a.namespace, Trim: archive.TrimTo(func(l *locationState) {
			l.ObjectMeta = names(l.ObjectMeta)
			// It changes every minute, and each change would have every Backup read.
			if l.Status.LastSyncedTime != "" {
				l.Status.LastSyncedTime = "once"
			}
		})},
	}}
}

// Read implements archive.Archive. A Backup of a whole namespace stands for one backup of each instance in it.
func (a Archive) Read(ctx context.Context, from archive.Readers, name string) ([]archive.Backup, error) {
	// The locations come first: once one has been synced, its Backups exist.
	locations, err := engines.List[locationState](ctx, from.Cached, locationKind, client.InNamespace(a.namespace))
	if err != nil {
		return nil, fmt.Errorf("listing Velero's storage locations: %w", err)
	}
	object, err := find[storedBackup](ctx, a.velero, from.Live, backupKind, name)
	if err != nil {
		return nil, err
	}
	if object == nil {
		if !slices.ContainsFunc(locations, locationState.isSynced) {
			return nil, fmt.Errorf("%w: Velero has not read any bucket yet", archive.ErrUnavailable)
		}
		return nil, nil
	}
	own, isListed := a.backupOf(object)
	if !isListed {
		return nil, nil
	}
	transfers, err := a.transfers(ctx, from.Cached, backupKind, name)
	if err != nil {
		return nil, err
	}
	record := claims.ReadRecord(object)
	backups := append([]archive.Backup{own}, neighbours(own, record)...)
	contents := newContents(object, record, transfers)
	for i := range backups {
		contents.fill(&backups[i])
		checkLocation(&backups[i], object.Spec.StorageLocation, locations)
	}
	return backups, backups[0].Describe(bundle.DecodeDescription(object.Annotations[bundle.DescriptionAnnotation]))
}

// backupOf returns the backup of the Operation's target. It reports false for a Backup that isn't ours, or has stored nothing.
func (a Archive) backupOf(object *storedBackup) (archive.Backup, bool) {
	outcome, source := object.Status, originOf(&backupObject{ObjectMeta: object.ObjectMeta, Spec: object.Spec})
	run := archive.StandIn(source.namespace, object.Name, types.UID(object.Labels[opsv1alpha1.OperationLabel]))
	b := archive.New(run, opsv1alpha1.EngineVelero, object.Labels, *cmp.Or(outcome.StartTimestamp, &object.CreationTimestamp))
	b.Status.Source.NamespaceUID, b.Status.EngineRef = types.UID(source.uid), a.ref(backupKind, object.Name)
	b.Status.ExpiresAt = expiryOf(object, b.Status.TakenAt.Time)
	_, b.IsPinned = object.Annotations[archive.PinnedAnnotation]
	switch {
	case outcome.Phase == phaseDeleting || object.DeletionTimestamp != nil:
		b.Refuse(archive.ReasonDeleting, "Velero is deleting the backup.")
	case !object.finished():
		b.Refuse(archive.ReasonInProgress, "The backup has not finished.")
	case outcome.Phase != phaseCompleted || outcome.Errors > 0:
		b.Refuse(archive.ReasonFailed, "Velero did not complete the backup.")
	}
	return b, b.Name == object.Name && b.IsWellNamed() && outcome.Phase != phaseFailedValidation
}

// neighbours returns a backup for each other instance of the record. It is pinned and deleted with the target's.
func neighbours(own archive.Backup, record *claims.Record) []archive.Backup {
	if record == nil {
		return nil
	}
	var others []archive.Backup
	seen := map[string]bool{own.Status.Source.Instance: true}
	for _, instance := range record.Instances[:min(len(record.Instances), archive.MaxEntries)] {
		other := own
		other.Name, other.Status.Source.Instance, other.IsPinned = own.Name+"."+instance.Name, instance.Name, false
		if !seen[instance.Name] && other.IsWellNamed() {
			others = append(others, other)
		}
		seen[instance.Name] = true
	}
	return others
}

func checkLocation(b *archive.Backup, name string, locations []locationState) {
	switch i := slices.IndexFunc(locations, func(l locationState) bool { return l.Name == name }); {
	case i < 0:
		b.Refuse(archive.ReasonLocationUnavailable, "Velero has no storage location %q; tell the cluster's administrator.", name)
	case locations[i].Status.Phase == "Unavailable":
		b.Refuse(archive.ReasonLocationUnavailable, "Velero can't reach storage location %s; tell the cluster's administrator.", name)
	}
}

// Description implements archive.Archive.
func (a Archive) Description(ctx context.Context, from archive.Readers, point *opsv1alpha1.RestorePoint) (*bundle.Description, error) {
	object, err := find[storedBackup](ctx, a.velero, from.Live, backupKind, a.Layout().GroupOf(&point.Status))
	if object == nil {
		return nil, cmp.Or(err, archive.ErrUnavailable)
	}
	return bundle.DecodeDescription(object.Annotations[bundle.DescriptionAnnotation])
}

// Pin implements archive.Archive. Velero collects a Backup by status.expiration alone, so the annotation takes that away and keeps it.
func (a Archive) Pin(ctx context.Context, writer client.Client, b *archive.Backup, isPinned bool) error {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(backupKind)
	if err := writer.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: b.Status.EngineRef.Name}, object); err != nil {
		return fmt.Errorf("reading Velero Backup %s: %w", b.Name, err)
	}
	patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
	annotations := labels.Merge(object.GetAnnotations(), nil)
	current, _, _ := unstructured.NestedString(object.Object, "status", "expiration")
	expiry := cmp.Or(current, annotations[archive.PinnedAnnotation])
	delete(annotations, archive.PinnedAnnotation)
	if isPinned {
		annotations[archive.PinnedAnnotation] = expiry
		unstructured.RemoveNestedField(object.Object, "status", "expiration")
	} else if _, damage := time.Parse(time.RFC3339, expiry); damage == nil {
		if err := unstructured.SetNestedField(object.Object, expiry, "status", "expiration"); err != nil {
			return err
		}
	}
	object.SetAnnotations(annotations)
	if err := writer.Patch(ctx, object, patch); err != nil {
		return fmt.Errorf("changing the expiry of Velero Backup %s: %w", b.Name, err)
	}
	return nil
}

// Delete implements archive.Archive.
func (a Archive) Delete(ctx context.Context, run engines.Run) (engines.Result, error) {
	return backup(a).deleteStored(ctx, run)
}
