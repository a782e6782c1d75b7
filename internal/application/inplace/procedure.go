package inplace

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// The steps. A later release reads them from the checkpoint, so never rename one.
const (
	stepStage   = "StagingVolumes"
	stepReserve = "ReservingVolumes"
	stepHold    = "SuspendingRelease"
	stepRetain  = "RetainingVolumes"
	stepStop    = "StoppingWorkloads"
	stepSwap    = "SwappingVolumes"
	stepStart   = "StartingWorkloads"
	stepResume  = "ResumingRelease"

	stepRevertInstance = "RevertingInstance"
	stepSecrets        = "ReplacingSecrets"
	stepRevertRelease  = "RevertingRelease"
	stepCheck          = "CheckingNamespace"
	stepHooks          = "RunningHooks"
)

// The reasons that a Restore ends with, beside those of staging and the engine's own.
const (
	reasonRestored        = "RestoredInPlace"
	reasonStarted         = "RestoredForInstall"
	reasonNotReady        = "RestoredButNotReady"
	reasonUndone          = "RestoreUndone"
	reasonVersion         = "ChartVersionMismatch"
	reasonNotReplaceable  = "ClaimNotReplaceable"
	reasonDisturbed       = "RestoreDisturbed"
	reasonEngineAPIIsGone = "EngineRemoved"
	reasonQuota           = "QuotaExceeded"
	reasonNothingToUndo   = "NothingToUndo"
)

// discardBudget is how long an engine gets to stop, and its volumes to go. The application is up meanwhile.
const discardBudget = 15 * time.Minute

func (r *restore) runner() steps.Runner {
	procedure := r.inPlaceProcedure()
	if r.startsInstance() {
		procedure = r.startProcedure()
	}
	return steps.Runner{Run: r.run, Procedure: procedure, Checkpoint: &r.state, Position: &r.Position, UndoBudget: discardBudget}
}

func (r *restore) inPlaceProcedure() steps.Procedure {
	procedure := slices.Concat(r.stagingSteps(), steps.Procedure{
		{Name: stepHold, Do: r.forward(r.hold), Undo: r.releaseHold,
			UndoReason: stepResume, UndoMessage: "Resuming the release"},
		r.retainStep(),
		{Name: stepRevertInstance, Do: r.forward(r.revertInstance), Undo: r.forward(r.putInstanceBack),
			UndoReason: "ResettingInstance", UndoMessage: "Giving the instance its version and values again"},
		{Name: stepStop, Do: r.forward(r.stopApplication), Undo: r.observing(r.restart), UndoMustFinish: true,
			UndoReason: "RestartingWorkloads", UndoMessage: "Starting the workloads on the old volumes"},
		r.secretsStep(),
		r.swapStep(),
		// Helm can't be interrupted, and here it waits for nothing.
		{Name: stepRevertRelease, Do: r.forward(r.revertRelease), Stop: r.forward(r.revertRelease)},
		{Name: stepStart, Do: r.forward(r.start), Stop: r.observing(r.giveUpStart)},
		{Name: stepHooks, Do: r.forward(r.runHooks), Stop: r.stopHooks},
		{Name: stepResume, Do: r.observing(r.resume), Stop: r.observing(r.resume), Final: true},
	})
	isNeedless := map[string]bool{
		// An undo finds its volumes there already.
		stepStage: r.parameters.UndoOperation != "", stepReserve: r.parameters.UndoOperation != "",
		stepRevertInstance: !r.reverts(), stepRevertRelease: !r.reverts(), stepSecrets: !r.needsBundle(), stepHooks: r.Hooks == nil,
	}
	return slices.DeleteFunc(procedure, func(step steps.Step) bool { return isNeedless[step.Name] })
}

func (r *restore) stagingSteps() steps.Procedure {
	return steps.Procedure{
		{Name: stepStage, Do: r.refusable(r.stage), Undo: r.discardStaged,
			UndoReason: "DiscardingVolumes", UndoMessage: "Discarding the new volumes"},
		{Name: stepReserve, Do: r.refusable(r.reserve)},
	}
}

func (r *restore) retainStep() steps.Step {
	return steps.Step{Name: stepRetain, Do: r.forward(r.retain), Undo: r.observing(r.resetReclaimPolicies),
		UndoReason: "ResettingVolumes", UndoMessage: "Giving the old volumes their reclaim policies again"}
}

func (r *restore) secretsStep() steps.Step {
	return steps.Step{Name: stepSecrets, Do: r.forward(r.replaceSecrets), Undo: r.forward(r.putSecretsBack), UndoMustFinish: true,
		UndoReason: "ResettingSecrets", UndoMessage: "Putting the former Secrets back"}
}

func (r *restore) swapStep() steps.Step {
	return steps.Step{Name: stepSwap, Do: r.forward(r.swap), Undo: r.observing(r.swapBack), UndoMustFinish: true,
		UndoReason: "RebindingVolumes", UndoMessage: "Binding the old volumes again"}
}

// observing gives an action a fresh view of the namespace, and has it called again when the application changes.
func (r *restore) observing(action steps.Action) steps.Action {
	return func(ctx context.Context) (engines.Result, error) {
		if err := r.readNamespace(ctx); err != nil {
			return engines.Result{}, err
		}
		result, err := action(ctx)
		result.WakeOn = append(result.WakeOn, r.watchApplication()...)
		return result, err
	}
}

// refusable fails an action that the cluster refuses for good. Trying again would only wait for the timeout.
func (r *restore) refusable(action steps.Action) steps.Action {
	return func(ctx context.Context) (engines.Result, error) {
		result, err := action(ctx)
		if errors.Is(err, errShelfEmpty) {
			return fail(reasonDisturbed, "%v", err), nil
		}
		if refusal.Final(err) {
			return fail(claims.ReasonObjectRefused, "the cluster refused a step: %v", err), nil
		}
		return result, err
	}
}

func (r *restore) forward(action steps.Action) steps.Action {
	return r.refusable(r.observing(action))
}

func fail(reason, format string, args ...any) engines.Result {
	return engines.Report(engines.Failed, reason, format, args...)
}

func refuse(reason, format string, args ...any) *engines.Result {
	return new(fail(reason, format, args...))
}
