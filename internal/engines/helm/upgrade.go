package helm

import (
	"context"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The steps' names are stored in checkpoints.
const (
	stepBackUp = "BackingUp"
	stepChange = "ChangingInstance"
	stepAwait  = "AwaitingRelease"
)

// upgrade is one call's view of an Upgrade.
type upgrade struct {
	checkpoint
	run        engines.Run
	parameters parameters
}

// procedure is the whole of an upgrade. Undoing it in reverse puts the old version back first, and then the old data.
func (u *upgrade) procedure() steps.Procedure {
	procedure := steps.Procedure{
		{
			Name: stepBackUp, Do: u.backUp, Stop: u.stopBackup, Reason: reasonBackingUp,
			Undo: u.restoreData, UndoIf: u.mustRestoreData, UndoReason: reasonRestoring, UndoMessage: "About to put the data back",
		},
		{
			Name: stepChange, Do: u.changeInstance, Stop: u.stopChange, Reason: reasonUpgrading,
			Undo: u.revertInstance, UndoIf: u.mustRevertInstance, UndoReason: reasonRollingBack, UndoMessage: "About to roll back",
		},
		{Name: stepAwait, Do: u.awaitRelease, Stop: u.awaitHelm, Reason: reasonUpgrading},
	}
	if !u.parameters.backsUp() {
		return procedure[1:]
	}
	return procedure
}

func (u *upgrade) runner() steps.Runner {
	return steps.Runner{Run: u.run, Procedure: u.procedure(), Checkpoint: &u.checkpoint, Position: &u.Position, UndoBudget: u.undoBudget()}
}

// undoBudget outlasts each wait's own limit: Helm's, and a Restore's with its turn in the queue and its own undoing.
func (u *upgrade) undoBudget() time.Duration {
	return helmTimeLimit(u.run.Target) + 2*u.restoreTimeout().Value()
}

func (engine) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	u := &upgrade{run: run}
	if err := run.Parameters(&u.parameters); err != nil {
		return engines.Result{}, err
	}
	wanted, failure, err := u.checkChange(ctx)
	if wanted == nil {
		return failure, err
	}
	if u.checkpoint, err = newCheckpoint(run.Target, wanted); err != nil {
		return engines.Result{}, err
	}
	result := u.runner().Begin()
	result.Outputs = map[string]string{outputFromVersion: u.FromVersion, outputToVersion: wanted.Spec.Chart.Version}
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: "ApplicationInstance", Name: run.Target.Name, Namespace: run.Target.Namespace}
	return result, nil
}

func (engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return resume(ctx, run, steps.Runner.Advance)
}

func (engine) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return resume(ctx, run, steps.Runner.Advance)
}

func (engine) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	if run.Target != nil && run.Target.DeletionTimestamp == nil {
		return resume(ctx, run, steps.Runner.Stop)
	}
	result := engines.Report(engines.Stopped, reasonStopped, "The release goes with its instance")
	// The empty checkpoint replaces one that holds the former values.
	result.Checkpoint = checkpoint{}
	return result, nil
}

type runnerMethod func(steps.Runner, context.Context) (engines.Result, error)

// resume hands the stored upgrade to a method of the runner.
func resume(ctx context.Context, run engines.Run, method runnerMethod) (engines.Result, error) {
	u := &upgrade{run: run}
	err := run.Parameters(&u.parameters)
	if err != nil {
		return engines.Result{}, err
	}
	if u.checkpoint, err = readCheckpoint(run); err != nil {
		return engines.Result{}, err
	}
	result, err := method(u.runner(), ctx)
	if result.Outcome != engines.Running {
		// Whoever reads Operations can read the former values, so they are kept no longer than needed.
		u.FormerValues = nil
	}
	return result, err
}
