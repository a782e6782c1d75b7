package velero

import (
	"context"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	phaseReadyToStart = "ReadyToStart"
	phaseInProgress   = "InProgress"
	// idlePoll is how often a busy Velero is looked at, beside a watch on one of the Backups that keep it so.
	idlePoll = 15 * time.Second
)

// own returns the Operation's Backup, or nil.
func (b backup) own(ctx context.Context, run engines.Run) (*backupObject, error) {
	object, err := find[backupObject](ctx, b.velero, run.Client, backupKind, run.ObjectName())
	if object == nil || !run.Owns(object) {
		return nil, err
	}
	return object, nil
}

// IsCut implements quiesce.Engine. Velero takes every snapshot and copies every
// file system in phase InProgress. Only the data mover's uploads come after it.
func (b backup) IsCut(ctx context.Context, run engines.Run) (bool, []engines.Watch, error) {
	object, err := b.own(ctx, run)
	switch {
	case object == nil || object.Status.waiting():
		return false, nil, err
	case object.Status.hasReadObjects():
		return true, nil, nil
	}
	// The rest of the namespace, and the upload of the objects, need not be waited for.
	record := claims.ReadRecord(object)
	if record == nil {
		return false, nil, nil
	}
	instance := record.Instance(run.Operation.Spec.TargetRef.Name)
	cut, watches, err := b.snapshotted(ctx, run)
	return instance != nil && len(instance.Claims) > 0 && cut.HasAll(instance.Claims...), watches, err
}

// snapshotted names the claims whose snapshots are cut. The data mover takes a snapshot away, and gets none that isn't.
func (b backup) snapshotted(ctx context.Context, run engines.Run) (sets.Set[string], []engines.Watch, error) {
	ofBackup := map[string]string{backupNameLabel: labelValue(run.ObjectName())}
	var snapshots snapshotv1.VolumeSnapshotList
	err := run.Client.List(ctx, &snapshots, client.InNamespace(run.Operation.Namespace), client.MatchingLabels(ofBackup))
	if meta.IsNoMatchError(err) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	cut := sets.New[string]()
	for _, snapshot := range snapshots.Items {
		if claims.IsCut(&snapshot) {
			cut.Insert(ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""))
		}
	}
	transfers, err := b.transfers(ctx, run.Client, backupKind, run.ObjectName())
	for _, t := range transfers {
		if t.Spec.SourceNamespace == run.Operation.Namespace {
			cut.Insert(t.Spec.SourcePVC)
		}
	}
	kind := snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot")
	return cut, []engines.Watch{{Kind: kind, Namespace: run.Operation.Namespace, Labels: ofBackup}}, err
}

// Demote implements quiesce.Engine. Velero uploads the Backup's annotations once more when it finishes.
func (b backup) Demote(ctx context.Context, run engines.Run) error {
	object, err := b.own(ctx, run)
	if object == nil {
		return err
	}
	demoted, err := bundle.Demote(object.Annotations[bundle.DescriptionAnnotation])
	if err != nil || demoted == object.Annotations[bundle.DescriptionAnnotation] {
		return err
	}
	return annotate(ctx, run.Client, object, map[string]string{bundle.DescriptionAnnotation: demoted})
}

// AwaitIdle implements quiesce.Queue. Nothing tells how many Backups Velero runs at a time, and by default it is one.
func (b backup) AwaitIdle(ctx context.Context, run engines.Run) (*engines.Result, error) {
	all, err := engines.List[backupObject](ctx, run.Client, backupKind, client.InNamespace(b.namespace))
	if err != nil {
		return nil, fmt.Errorf("listing Velero's Backups: %w", err)
	}
	ahead := slices.DeleteFunc(all, func(other backupObject) bool {
		return run.Owns(&other) || !other.Status.waiting() && other.Status.Phase != phaseInProgress || isStuck(&other, run.Clock.Now())
	})
	if len(ahead) == 0 {
		return nil, nil
	}
	waiting := steps.Wait("Velero has %s to get through; nothing is paused until it is free", engines.Count(len(ahead), "other Backup"))
	waiting.WakeOn = []engines.Watch{{Kind: backupKind, Namespace: b.namespace, NamePrefix: ahead[0].Name}}
	waiting.RecheckAfter = idlePoll
	return &waiting, nil
}

// isStuck is true of a Backup that is in progress past its timeout. Velero may have other workers, so it is not waited for.
func isStuck(object *backupObject, now time.Time) bool {
	timeout := ptr.Deref(object.Spec.ItemOperationTimeout, metav1.Duration{}).Duration
	return object.Status.Phase == phaseInProgress && timeout > 0 && now.After(object.CreationTimestamp.Add(timeout))
}

// IsQueued implements quiesce.Queue.
func (b backup) IsQueued(ctx context.Context, run engines.Run) (bool, error) {
	object, err := b.own(ctx, run)
	return object != nil && isQueued(object), err
}

// isQueued leaves out a Backup that Velero has given a worker.
func isQueued(object *backupObject) bool {
	return object.Status.waiting() && object.Status.Phase != phaseReadyToStart
}

// Withdraw implements quiesce.Queue. The deletion fails if Velero has begun since we looked.
func (b backup) Withdraw(ctx context.Context, run engines.Run) (bool, error) {
	object, err := b.own(ctx, run)
	if err != nil || object != nil && !isQueued(object) {
		return false, err
	}
	if object != nil {
		if err := engines.Delete(ctx, run.Client, engines.Partial(backupKind, object.ObjectMeta)); err != nil {
			return false, err
		}
	}
	err = b.removeAids(ctx, run)
	return err == nil, err
}

// NeedsPods implements quiesce.PodReader. The parameter defaultVolumesToFsBackup is refused by the template.
func (backup) NeedsPods(namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance) string {
	pods := audit{namespace: namespace}
	for _, claim := range namespace.Application(instance).Claims {
		if pods.optsIn(claim) || pods.byFiles(claim) {
			return fmt.Sprintf("the Pods' annotation %s asks for a file-system backup of claim %s", optInAnnotation, claim)
		}
	}
	return ""
}
