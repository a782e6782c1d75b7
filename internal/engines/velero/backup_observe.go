package velero

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// fileCopyCaveat says what Kopia, which makes both file-system and data-mover copies, leaves out. No setting of Velero's changes it.
const fileCopyCaveat = "Velero's file copies skip the contents of any folder with a CACHEDIR.TAG, whatever a .kopiaignore names, " +
	"and sockets, pipes and devices, change names that aren't UTF-8, and keep no hard links, ACLs or extended attributes; " +
	"only a snapshot that isn't moved keeps these"

func (b backup) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, result, err := b.conclude(ctx, run)
	if err != nil || object == nil {
		return result, err
	}
	if result.Outcome == engines.Running {
		return b.showSnapshotError(ctx, run, object, result)
	}
	return b.judge(ctx, run, backupKind, object.ObjectMeta, object.Status, result, run.Operation.Namespace)
}

// conclude reports on the Backup from what the cluster holds, without Velero's stored warnings and errors.
func (b backup) conclude(ctx context.Context, run engines.Run) (*backupObject, engines.Result, error) {
	object, err := find[backupObject](ctx, b.velero, run.Client, backupKind, run.ObjectName())
	if err != nil {
		return nil, engines.Result{}, err
	}
	if object == nil || !run.Owns(object) {
		return nil, engines.Vanished("Velero Backup", run.ObjectName()), b.removeAids(ctx, run)
	}
	var litter []string
	if object.Status.hasReadObjects() {
		if err := confirmParts(ctx, run, object); err != nil {
			return nil, engines.Result{}, err
		}
		if litter, err = removeParts(ctx, run); err != nil {
			return nil, engines.Result{}, err
		}
	}
	if object.Status.finished() && object.Spec.ResourcePolicy != nil {
		if err := b.deletePolicy(ctx, run); err != nil {
			return nil, engines.Result{}, err
		}
	}
	result := object.Status.resultAt(backupKind, object.ObjectMeta, run.Clock.Now())
	if object.Status.Phase != phaseCompleted && object.Status.Phase != phasePartiallyFailed {
		return object, result, nil
	}
	record := claims.ReadRecord(object)
	if record == nil || record.Instance(run.Operation.Spec.TargetRef.Name) == nil {
		return nil, engines.Report(engines.Failed, claims.ReasonVolumesMissed,
			"Velero Backup %s has lost annotation %s, so its volumes can't be counted", object.Name, claims.RecordAnnotation), nil
	}
	taken, err := b.audit(ctx, run, object)
	if err != nil {
		return nil, engines.Result{}, err
	}
	instance := record.Instance(run.Operation.Spec.TargetRef.Name)
	if hasFixedMethod(object.ObjectMeta) {
		taken.discountOtherMethods(instance.Claims)
	}
	// That lets a Restore know beforehand which claims would come back empty.
	captured := map[string]string{capturedAnnotation: strings.Join(sets.List(taken.captured), ",")}
	if err := annotate(ctx, run.Client, object, captured); err != nil {
		return nil, engines.Result{}, err
	}
	if result = taken.count(result, instance); result.Outcome == engines.Failed {
		return object, explain(result, taken.transfers), nil
	}
	caveats, err := taken.caveats(ctx, run, object, instance)
	return object, claims.WithCaveats(result, append(caveats, litter...)), err
}

// count adds how many of an application's volumes the backup holds, and fails a success that lacks one.
func (a *audit) count(result engines.Result, instance *claims.InstanceRecord) engines.Result {
	expected := a.expected(instance.Claims)
	var missed []string
	for _, name := range expected {
		if !a.captured.Has(name) {
			missed = append(missed, fmt.Sprintf("%s (%s)", name, a.whyMissed(name)))
		}
	}
	captured := len(expected) - len(missed)
	result.Outputs = map[string]string{"volumesCaptured": strconv.Itoa(captured), "volumesExpected": strconv.Itoa(len(expected))}
	result.Message += fmt.Sprintf(", and holds the data of %d of %s", captured, engines.Count(len(expected), "volume"))
	if len(missed) > 0 {
		result.Message += "; missing: " + claims.Join(missed)
		if result.Outcome == engines.Succeeded {
			result.Outcome, result.Reason = engines.Failed, claims.ReasonVolumesMissed
		}
	}
	return result
}

// caveats says what a backup that succeeded would not bring back.
func (a *audit) caveats(ctx context.Context, run engines.Run, object *backupObject, instance *claims.InstanceRecord) ([]string, error) {
	caveats := instance.Caveats()
	switch unasked := sets.New(instance.Claims...).Difference(a.captured); {
	case unasked.Len() > 0:
		caveats = append(caveats, "the parameters ask for no data of "+claims.Join(sets.List(unasked))+
			", so a Restore from this backup needs restorePVs: false")
	case object.Status.VolumeSnapshotsCompleted > 0:
		caveats = append(caveats, "it has snapshots by a provider's plugin, which can be restored only by hand, and not in place")
	case run.Target != nil:
		refusals, err := inplace.Foresee(ctx, run, a.namespace, instance.Claims)
		if err != nil {
			return nil, err
		}
		caveats = append(caveats, refusals...)
	}
	if noted := object.Annotations[caveatsAnnotation]; noted != "" {
		caveats = append(caveats, strings.Split(noted, "\n")...)
	}
	if len(a.transfers) > 0 {
		caveats = append(caveats, fileCopyCaveat)
	}
	return caveats, nil
}

// Stop also deletes the snapshots that Velero waits for, or it would go on waiting until the timeout.
func (b backup) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	result, err := b.stop(ctx, run, backupKind, func(ctx context.Context, run engines.Run) (engines.Result, error) {
		_, result, err := b.conclude(ctx, run)
		return result, err
	})
	if err != nil {
		return engines.Result{}, err
	}
	if result.Reason == reason(backupKind, phasePartiallyFailed) {
		// That is how Velero ends once a snapshot has been taken from it.
		result.Outcome, result.Reason = engines.Stopped, reason(backupKind, "Stopped")
	}
	if result.Outcome != engines.Running {
		return result, b.removeAids(ctx, run)
	}
	failing, watches, err := failingSnapshots(ctx, run)
	result.WakeOn = append(result.WakeOn, watches...)
	for _, snapshot := range failing {
		if err := run.Client.Delete(ctx, &snapshot, client.Preconditions{UID: &snapshot.UID}); client.IgnoreNotFound(err) != nil {
			return engines.Result{}, fmt.Errorf("deleting VolumeSnapshot %s: %w", snapshot.Name, err)
		}
	}
	return result, err
}

// showSnapshotError says why a snapshot is slow. No such error is final, so Velero waits as long as it may.
func (backup) showSnapshotError(ctx context.Context, run engines.Run, object *backupObject, result engines.Result) (engines.Result, error) {
	if object.Status.waiting() || isFalse(object.Spec.SnapshotVolumes) {
		return result, nil
	}
	failing, watches, err := failingSnapshots(ctx, run)
	result.WakeOn = watches
	if len(failing) > 0 {
		result.Message += fmt.Sprintf("; the snapshot of %s is being tried again after an error: %s",
			ptr.Deref(failing[0].Spec.Source.PersistentVolumeClaimName, failing[0].Name), ptr.Deref(failing[0].Status.Error.Message, "no message"))
	}
	return result, err
}

// failingSnapshots lists the Backup's VolumeSnapshots whose last attempt failed, and the watches that tell of more.
func failingSnapshots(ctx context.Context, run engines.Run) ([]snapshotv1.VolumeSnapshot, []engines.Watch, error) {
	ofBackup := map[string]string{backupNameLabel: labelValue(run.ObjectName())}
	var list snapshotv1.VolumeSnapshotList
	if err := run.Client.List(ctx, &list, client.InNamespace(run.Operation.Namespace), client.MatchingLabels(ofBackup)); meta.IsNoMatchError(err) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	watch := engines.Watch{Kind: snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot"), Namespace: run.Operation.Namespace, Labels: ofBackup}
	return slices.DeleteFunc(list.Items, func(s snapshotv1.VolumeSnapshot) bool {
		return s.Status == nil || s.Status.Error == nil || isTrue(s.Status.ReadyToUse)
	}), []engines.Watch{watch}, nil
}
