package helm

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The step that guards each leg: a child Backup, which a child Restore undoes.

// minRestoreTimeout keeps a short spec.timeout, which is meant for the upgrade, from cutting the recovery short.
const minRestoreTimeout appsv1alpha1.Duration = "30m"

// childOutputs gives the key of status.outputs that names each child.
var childOutputs = map[opsv1alpha1.OperationType]string{opsv1alpha1.TypeBackup: outputBackup, opsv1alpha1.TypeRestore: outputRestore}

// backUp creates the child Backup, and waits for it to succeed.
func (u *upgrade) backUp(ctx context.Context) (engines.Result, error) {
	const kind = opsv1alpha1.TypeBackup
	backup, err := steps.ReadChild(ctx, u.run, u.childName(kind))
	switch {
	case err != nil:
		return engines.Result{}, err
	case backup == nil && u.hasCreated(kind):
		return engines.Report(engines.Failed, opsv1alpha1.ReasonExternalDeletion,
			"%s, because its Backup is gone; create a new Operation", u.unchanged()), nil
	case backup == nil:
		if wanted, failure, err := u.checkLeg(ctx); wanted == nil {
			return failure, err
		}
		err := u.createChild(ctx, opsv1alpha1.OperationSpec{
			Type: kind, Parameters: u.backupParameters(), Timeout: u.run.Operation.Status.Admitted.Timeout,
		})
		if refusal.Final(err) {
			return engines.Report(engines.Failed, reasonBackupFailed, "%s, because its Backup was refused: %v", u.unchanged(), err), nil
		}
		return u.waitFor(kind), err
	case !backup.Status.Phase.Terminal():
		return u.waitFor(kind), nil
	case backup.Status.Phase != opsv1alpha1.PhaseSucceeded:
		ending := steps.DescribeEnding(backup)
		return u.naming(kind, engines.Report(engines.Failed, reasonBackupFailed, "%s, because Backup %s", u.unchanged(), ending)), nil
	}
	return u.naming(kind, steps.Done("Backup %s has succeeded", backup.Name)), nil
}

// backupParameters keeps the neighbours out of the Backup. Only Velero would take them in.
func (u *upgrade) backupParameters() *runtime.RawExtension {
	if u.childEngine() != opsv1alpha1.EngineVelero {
		return nil
	}
	return &runtime.RawExtension{Raw: []byte(`{"scope":"Application"}`)}
}

// stopBackup waits for the child Backup, which is cancelled with its parent, to end.
func (u *upgrade) stopBackup(ctx context.Context) (engines.Result, error) {
	const kind = opsv1alpha1.TypeBackup
	stopped := engines.Report(engines.Stopped, reasonStopped, "%s", u.unchanged())
	switch backup, err := steps.ReadChild(ctx, u.run, u.childName(kind)); {
	case err != nil || backup == nil:
		return stopped, err
	case !backup.Status.Phase.Terminal():
		return u.waitFor(kind), nil
	}
	return u.naming(kind, stopped), nil
}

// mustRestoreData is true only after Helm's own failure: nothing else can have touched the data.
func (u *upgrade) mustRestoreData() bool {
	return u.guards.restores && u.Position.Undo.Reason == reasonFailed && !u.changesNothing()
}

// restoreData creates the child Restore, and waits for it to end.
func (u *upgrade) restoreData(ctx context.Context) (engines.Result, error) {
	const kind = opsv1alpha1.TypeRestore
	isStillReverted := u.matches(u.run.Target, u.Before)
	editedSince := "Someone has changed the instance's spec since, and it asks for " + u.describeOthers()
	if undo := u.Position.Undo; !isStillReverted && undo.Summary != "" {
		// The rollback's own summary no longer holds.
		undo.Summary = editedSince
	}
	restore, err := steps.ReadChild(ctx, u.run, u.childName(kind))
	switch {
	case err != nil:
		return engines.Result{}, err
	case restore == nil && u.hasCreated(kind):
		return u.dataNotBack(reasonRestoreFailed, "its Restore has been deleted"), nil
	case restore == nil:
		return u.beginRestore(ctx)
	case !restore.Status.Phase.Terminal():
		return u.waitFor(kind), nil
	case restore.Status.Phase != opsv1alpha1.PhaseSucceeded:
		return u.naming(kind, u.dataNotBack(reasonRestoreFailed, "Restore "+steps.DescribeEnding(restore))), nil
	case !isStillReverted:
		return u.naming(kind, steps.Done("Restore %s has put back the data from before the upgrade. %s", restore.Name, editedSince)), nil
	}
	restored := steps.Done("The instance is back at %s, and Restore %s has put its data back", u.describeFormer(), restore.Name)
	return u.naming(kind, restored), nil
}

func (u *upgrade) beginRestore(ctx context.Context) (engines.Result, error) {
	switch {
	// An edit's guards are a policy's, and the end of its Upgrade must not lift them.
	case u.isCancelled() && !u.isEdit():
		return u.dataNotBack("", "no Restore was begun, because the Upgrade was cancelled"), nil
	case !u.matches(u.run.Target, u.Before):
		return u.dataNotBack("", "no Restore was begun, because the old data fits only the old version and values"), nil
	}
	// The name is a DNS label, which Go and JSON quote alike.
	inPlace := fmt.Appendf(nil, `{"fromOperation":%q,"inPlace":true}`, u.childName(opsv1alpha1.TypeBackup))
	err := u.createChild(ctx, opsv1alpha1.OperationSpec{
		Type: opsv1alpha1.TypeRestore, Parameters: &runtime.RawExtension{Raw: inPlace}, Timeout: u.restoreTimeout(),
	})
	if refusal.Final(err) {
		return u.dataNotBack(reasonRestoreFailed, "the Restore was refused: "+err.Error()), nil
	}
	return u.waitFor(opsv1alpha1.TypeRestore), err
}

// isCancelled reports whether someone has called the Upgrade off. A timeout doesn't count.
func (u *upgrade) isCancelled() bool {
	op := u.run.Operation
	if execution := op.Status.Execution; execution != nil && execution.Stop != nil && execution.Stop.Phase == opsv1alpha1.PhaseCancelled {
		return true
	}
	// The status keeps only the first cause to stop.
	return op.Spec.CancelRequested() || op.DeletionTimestamp != nil
}

func (u *upgrade) restoreTimeout() appsv1alpha1.Duration {
	if timeout := u.run.Operation.Status.Admitted.Timeout; timeout.Value() > minRestoreTimeout.Value() {
		return timeout
	}
	return minRestoreTimeout
}

// dataNotBack fails the undoing. With an empty reason, the Operation ends with that of the upgrade's failure.
func (u *upgrade) dataNotBack(reason, why string) engines.Result {
	return engines.Report(engines.Failed, reason, "The data was not put back from Backup %s: %s", u.childName(opsv1alpha1.TypeBackup), why)
}

func (u *upgrade) childName(kind opsv1alpha1.OperationType) string {
	if stop := u.nextStop(); stop != "" {
		return u.run.ObjectName(string(kind), stop)
	}
	return u.run.ObjectName(string(kind))
}

func (u *upgrade) childEngine() opsv1alpha1.OperationEngine {
	return opsv1alpha1.OperationEngine(u.run.Operation.Status.Admitted.Facts[engines.FactChildEngine])
}

func (u *upgrade) createChild(ctx context.Context, spec opsv1alpha1.OperationSpec) error {
	spec.Engine = u.childEngine()
	return steps.CreateChild(ctx, u.run, u.childName(spec.Type), spec)
}

// hasCreated reports whether an earlier call has stored the child's name, so that a missing child was deleted.
func (u *upgrade) hasCreated(kind opsv1alpha1.OperationType) bool {
	return u.run.Operation.Status.Outputs[childOutputs[kind]] == u.childName(kind)
}

// naming adds a child's name to a Result's outputs.
func (u *upgrade) naming(kind opsv1alpha1.OperationType, result engines.Result) engines.Result {
	result.Outputs = map[string]string{childOutputs[kind]: u.childName(kind)}
	return result
}

func (u *upgrade) waitFor(kind opsv1alpha1.OperationType) engines.Result {
	return u.naming(kind, steps.Wait("Waiting for %s %s", kind, u.childName(kind)))
}
