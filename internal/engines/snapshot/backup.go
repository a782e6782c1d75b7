package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	reasonInProgress = "VolumeSnapshotInProgress"
	reasonRetrying   = "VolumeSnapshotRetrying"
	reasonReady      = "VolumeSnapshotReady"
	reasonDeleting   = "VolumeSnapshotDeleting"
	reasonDeleted    = "VolumeSnapshotDeleted"
)

// backup takes one snapshot of each claim.
type backup struct{}

// backupPlan is a backup's checkpoint: the record that each snapshot carries.
type backupPlan struct {
	claims.Record
	// Caveats end the message of a success.
	Caveats []string `json:"caveats,omitempty"`
}

// Format implements engines.Checkpoint.
func (backupPlan) Format() engines.Format {
	return engines.Format{Kind: "SnapshotBackup", Version: 1}
}

func (backup) Admit(context.Context, engines.Request) (engines.Admission, error) {
	return engines.Admission{}, nil
}

func (backup) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	selected, failure := namespace.Select(run.Target, p.PVC)
	if failure != nil {
		return *failure, nil
	}
	instance := namespace.RecordInstance(run.Target)
	instance.Workloads = nil
	record := claims.Record{Instances: []claims.InstanceRecord{instance}}
	var names []string
	for _, claim := range selected {
		const remedy = "use engine velero with defaultVolumesToFsBackup, or volsync with copyMethod Direct"
		failure, err := claims.CheckSnapshotSource(ctx, run.Client, claim, p.VolumeSnapshotClassName, remedy)
		if err != nil || failure.Outcome == engines.Failed {
			return failure, err
		}
		record.Claims = append(record.Claims, claims.RecordClaim(claim))
		names = append(names, run.ObjectName(claim.Name))
	}
	refusals, err := inplace.Foresee(ctx, run, namespace, record.ClaimNames())
	if err != nil {
		return engines.Result{}, err
	}
	result := engines.Report(engines.Running, reasonInProgress, "taking the %s", snapshotsOf(record.ClaimNames()))
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: snapshotKind, Namespace: run.Operation.Namespace, Name: names[0]}
	result.Outputs = map[string]string{"volumeSnapshotName": strings.Join(names, ",")}
	result.Checkpoint = backupPlan{Record: record, Caveats: append(instance.Caveats(), refusals...)}
	return result, nil
}

func (b backup) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	var record backupPlan
	if err := run.Checkpoint(&record); err != nil {
		return engines.Result{}, err
	}
	annotations, err := record.Annotations()
	if err != nil {
		return engines.Result{}, err
	}
	if err := record.shelve(ctx, run); err != nil {
		return engines.Result{}, err
	}
	for _, claim := range record.Claims {
		// No ownerReference: the garbage collector would destroy the backup with its Operation.
		snapshot := &snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{Namespace: run.Operation.Namespace, Name: run.ObjectName(claim.Name), Labels: run.Labels(), Annotations: annotations},
			Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim.Name}},
		}
		snapshot.Labels[opsv1alpha1.ExcludeFromBackupLabel] = "true"
		if p.VolumeSnapshotClassName != "" {
			snapshot.Spec.VolumeSnapshotClassName = &p.VolumeSnapshotClassName
		}
		err := run.Client.Create(ctx, snapshot, client.FieldOwner(appsv1alpha1.ManagedByOperator), client.FieldValidation(metav1.FieldValidationStrict))
		if err := run.IgnoreRepeated(ctx, err, snapshotAPI, snapshot); err != nil {
			result, err := claims.Refused(snapshotKind, snapshot.Name, err)
			if err != nil {
				return result, err
			}
			return abandon(ctx, run, result)
		}
	}
	result, err := b.observe(ctx, run, record)
	result.Checkpoint = record
	return result, err
}

func (b backup) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	var record backupPlan
	if err := run.Checkpoint(&record); err != nil {
		return engines.Result{}, err
	}
	return b.observe(ctx, run, record)
}

func (backup) observe(ctx context.Context, run engines.Run, record backupPlan) (engines.Result, error) {
	if len(record.Claims) == 0 {
		return engines.Vanished("the list of claims of Operation", run.Operation.Name), nil
	}
	snapshots, err := takenBy(ctx, run.Client, run.Operation.Namespace, run.Operation.UID)
	if err != nil {
		return engines.Result{}, err
	}
	var waiting []string
	var problem string
	for _, claim := range record.Claims {
		name := run.ObjectName(claim.Name)
		i := slices.IndexFunc(snapshots, func(s snapshotv1.VolumeSnapshot) bool { return s.Name == name })
		if i < 0 || snapshots[i].DeletionTimestamp != nil {
			return abandon(ctx, run, engines.Vanished(snapshotKind, name))
		}
		if ready(&snapshots[i]) {
			continue
		}
		waiting = append(waiting, claim.Name)
		if status := snapshots[i].Status; status != nil && status.Error != nil {
			problem = fmt.Sprintf("the snapshot of %s is being tried again after an error: %s", claim.Name, ptr.Deref(status.Error.Message, "no message"))
		}
	}
	var result engines.Result
	switch {
	case len(waiting) == 0:
		result = engines.Report(engines.Succeeded, reasonReady, "the %s %s ready", snapshotsOf(record.ClaimNames()), engines.Plural(len(record.Claims), "is", "are"))
		result = claims.WithCaveats(result, record.Caveats)
	case problem != "":
		// No error is final: the snapshot controller clears it when a later attempt works.
		result = engines.Report(engines.Running, reasonRetrying, "%s", problem)
	default:
		result = engines.Report(engines.Running, reasonInProgress, "waiting for the %s", snapshotsOf(waiting))
	}
	result.Progress = &opsv1alpha1.Progress{Completed: int64(len(record.Claims) - len(waiting)), Total: int64(len(record.Claims))}
	return result, nil
}

func snapshotsOf(names []string) string {
	return engines.Plural(len(names), "snapshot of ", "snapshots of ") + claims.Join(names)
}

// Stop deletes an unfinished set whole, so that nobody takes a part of it for a backup.
func (b backup) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	if result, err := b.Observe(ctx, run); err != nil || result.Outcome == engines.Succeeded {
		return result, err
	}
	return remove(ctx, run, engines.Stopped)
}

func (backup) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	if !run.DeleteData {
		return engines.Report(engines.Succeeded, "Retained", "the snapshots are kept"), nil
	}
	return remove(ctx, run, engines.Succeeded)
}

// abandon deletes what there is of a set that has failed, so that nobody takes a part of it for a backup.
func abandon(ctx context.Context, run engines.Run, failure engines.Result) (engines.Result, error) {
	_, err := remove(ctx, run, engines.Failed)
	return failure, err
}

// remove deletes the Operation's snapshots and its Shelf, and reports done once they are gone.
func remove(ctx context.Context, run engines.Run, done engines.Outcome) (engines.Result, error) {
	snapshots, err := takenBy(ctx, run.Client, run.Operation.Namespace, run.Operation.UID)
	if err != nil {
		return engines.Result{}, err
	}
	shelf := bundle.ShelfOf(run, bundle.OfBackup)
	if len(snapshots) == 0 {
		return engines.Report(done, reasonDeleted, "the snapshots are deleted"), shelf.Clear(ctx, run.Client)
	}
	var all corev1.PersistentVolumeClaimList
	if err := run.Client.List(ctx, &all, client.InNamespace(run.Operation.Namespace)); err != nil {
		return engines.Result{}, fmt.Errorf("listing claims: %w", err)
	}
	for _, claim := range all.Items {
		source := ptr.Deref(claim.Spec.DataSource, corev1.TypedLocalObjectReference{})
		ours := slices.ContainsFunc(snapshots, func(s snapshotv1.VolumeSnapshot) bool { return s.Name == source.Name && ready(&s) })
		// No driver fills a claim from a snapshot that is being deleted.
		if ours && source.Kind == snapshotKind && claim.Status.Phase != corev1.ClaimBound && claim.DeletionTimestamp == nil {
			result := engines.Report(engines.Running, claims.ReasonAwaitingConsumer,
				"VolumeSnapshot %s is kept until claim %s has been filled from it; use that claim in a Pod, or delete it", source.Name, claim.Name)
			result.WakeOn = run.WatchAll(engines.ClaimKind)
			return result, nil
		}
	}
	for _, snapshot := range snapshots {
		if snapshot.DeletionTimestamp != nil {
			continue
		}
		if err := run.Client.Delete(ctx, &snapshot, client.Preconditions{UID: &snapshot.UID}); client.IgnoreNotFound(err) != nil {
			return engines.Result{}, fmt.Errorf("deleting VolumeSnapshot %s: %w", snapshot.Name, err)
		}
	}
	waiting := engines.Report(engines.Running, reasonDeleting, "waiting for VolumeSnapshot %s to be deleted", snapshots[0].Name)
	return waiting, shelf.Clear(ctx, run.Client)
}
