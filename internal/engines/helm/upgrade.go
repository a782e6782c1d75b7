package helm

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The steps' names are stored in checkpoints.
const (
	stepBackUp = "BackingUp"
	stepChange = "ChangingInstance"
	stepAwait  = policy.StepAwaitRelease
)

// upgrade is one call's view of an Upgrade.
type upgrade struct {
	checkpoint
	request
	run engines.Run
}

func newUpgrade(run engines.Run) (*upgrade, error) {
	asked, err := newRequest(run.Operation, run.Target)
	return &upgrade{request: asked, run: run}, err
}

// procedure is the whole of an upgrade: the same steps for each leg. Undoing them in reverse puts
// the old version back first, and then the old data. A leg that has reached its stop is never undone.
func (u *upgrade) procedure() steps.Procedure {
	var procedure steps.Procedure
	for _, stop := range append(slices.Clone(u.Stops), "") {
		ifInHand := func(isNeeded func() bool) func() bool {
			return func() bool { return stop == u.nextStop() && isNeeded() }
		}
		if u.guards.backsUp {
			procedure = append(procedure, steps.Step{
				Name: stepName(stepBackUp, stop), Do: u.backUp, Stop: u.stopBackup, Reason: reasonBackingUp,
				Undo: u.restoreData, UndoIf: ifInHand(u.mustRestoreData), UndoReason: reasonRestoring, UndoMessage: "About to put the data back",
			})
		}
		procedure = append(procedure, steps.Step{
			Name: stepName(stepChange, stop), Do: u.changeInstance, Stop: u.stopChange, Reason: reasonUpgrading,
			Undo: u.revertInstance, UndoIf: ifInHand(u.mustRevertInstance), UndoReason: reasonRollingBack, UndoMessage: "About to roll back",
		}, steps.Step{
			Name: stepName(stepAwait, stop), Do: u.awaitRelease, Stop: u.awaitHelm, Reason: reasonUpgrading,
		})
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
	if policy.IsPlanOnly(run.Operation) {
		return awaitPlan(ctx, run)
	}
	u, err := newUpgrade(run)
	if err != nil {
		return engines.Result{}, err
	}
	way, failure, err := u.checkStart(ctx)
	if way == nil {
		return failure, err
	}
	u.Stops, u.ToVersion, u.SetsAllInputs = way.stops, way.wanted.Spec.Chart.Version, u.parameters.ToRevision != 0
	result := u.runner().Begin()
	u.beginLeg(run.Target)
	if err := u.expectChange(run.Target, u.legTarget(way)); err != nil {
		return engines.Result{}, err
	}
	result.Outputs = map[string]string{outputFromVersion: u.FromVersion, outputToVersion: u.ToVersion}
	if len(u.Stops) > 0 {
		result.Outputs[outputStops] = strings.Join(u.Stops, ",")
	}
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: "ApplicationInstance", Name: run.Target.Name, Namespace: run.Target.Namespace}
	return result, nil
}

func (e engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return e.Observe(ctx, run)
}

func (engine) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	if policy.IsPlanOnly(run.Operation) {
		return awaitPlan(ctx, run)
	}
	return resume(ctx, run, steps.Runner.Advance)
}

func (engine) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	if policy.IsPlanOnly(run.Operation) {
		return stopPlan(), nil
	}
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
	u, err := newUpgrade(run)
	if err != nil {
		return engines.Result{}, err
	}
	if u.checkpoint, err = readCheckpoint(run); err != nil {
		return engines.Result{}, err
	}
	// Checkpoints before version 3 don't name the version. After a stop, the target's own is no longer the one to keep.
	u.ToVersion = cmp.Or(u.ToVersion, u.version, u.FromVersion)
	u.version = u.ToVersion
	result, err := method(u.runner(), ctx)
	if result.Outcome != engines.Running {
		// Whoever reads Operations can read the former values, so they are kept no longer than needed.
		u.FormerValues, u.FormerInputs = nil, nil
	}
	return result, err
}
