package velero

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// retryDeletionAfter is how long a refused DeleteBackupRequest stands. Velero never retries one.
const retryDeletionAfter = 30 * time.Second

func (b backup) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	if err := b.removeAids(ctx, run); err != nil {
		return engines.Result{}, err
	}
	return b.deleteStored(ctx, run)
}

// deleteStored has Velero delete the stored backup, if asked to. Deleting the Backup
// object would not do: the data would stay, and Velero would sync the object back.
func (b backup) deleteStored(ctx context.Context, run engines.Run) (engines.Result, error) {
	name := run.ObjectName()
	object, err := find[backupObject](ctx, b.velero, run.Client, backupKind, name)
	if err != nil {
		return engines.Result{}, err
	}
	request, err := find[deleteRequest](ctx, b.velero, run.Client, deleteRequestKind, name)
	if err != nil {
		return engines.Result{}, err
	}
	withdraw := func(result engines.Result) (engines.Result, error) {
		if request == nil {
			return result, nil
		}
		return result, engines.Delete(ctx, run.Client, engines.Partial(deleteRequestKind, request.ObjectMeta))
	}
	deleted := engines.Report(engines.Succeeded, reason(backupKind, "Deleted"), "Velero Backup %s is deleted", name)
	switch {
	case object == nil || !run.Owns(object):
		return withdraw(deleted)
	case object.Status.Phase == phaseFailedValidation:
		// It stored nothing, and Velero refuses to delete one whose location doesn't exist.
		return deleted, engines.Delete(ctx, run.Client, engines.Partial(backupKind, object.ObjectMeta))
	case !run.DeleteData:
		return withdraw(engines.Report(engines.Succeeded, "Retained", "Velero Backup %s is kept until it expires", name))
	case request == nil:
		return b.requestDeletion(ctx, run)
	case request.Status.Phase != "Processed" || len(request.Status.Errors) == 0:
		return deleting("Deleting", "waiting for Velero to delete Backup %s", name), nil
	}
	refused := deleting("DeletionRefused", "Velero could not delete Backup %s, and is asked again: %s; set deletionPolicy to Retain to keep it instead",
		name, strings.Join(request.Status.Errors, "; "))
	if left := retryDeletionAfter - run.Clock.Since(request.CreationTimestamp.Time); left > 0 {
		refused.RecheckAfter = left
		return refused, nil
	}
	return withdraw(refused)
}

func (b backup) requestDeletion(ctx context.Context, run engines.Run) (engines.Result, error) {
	name := run.ObjectName()
	restores, err := engines.List[restoreObject](ctx, run.Client, restoreKind, client.InNamespace(b.namespace))
	if err != nil {
		return engines.Result{}, fmt.Errorf("listing Velero's Restores: %w", err)
	}
	for _, restore := range restores {
		if restore.Spec.BackupName == name && !restore.Status.finished() {
			inUse := deleting("InUse", "Velero Backup %s is being restored, and is deleted after that", name)
			inUse.WakeOn = []engines.Watch{{Kind: restoreKind, Namespace: b.namespace, NamePrefix: restore.Name}}
			return inUse, nil
		}
	}
	request := &deleteRequest{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: name, Labels: run.Labels()}}
	request.Spec.BackupName = name
	if err := engines.Create(ctx, run.Client, deleteRequestKind, request); client.IgnoreAlreadyExists(err) != nil {
		return engines.Result{}, fmt.Errorf("creating DeleteBackupRequest %s: %w", name, err)
	}
	return deleting("Deleting", "waiting for Velero to delete Backup %s", name), nil
}

// deleting takes a state for each cause, since Events of one reason are folded into the first.
func deleting(state, format string, args ...any) engines.Result {
	return engines.Report(engines.Running, reason(backupKind, state), format, args...)
}
