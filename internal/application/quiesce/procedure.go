package quiesce

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The steps. A later release reads them from the checkpoint, so never rename one.
const (
	stepTurn   = "AwaitingTurn"
	stepPause  = policy.ReasonPausing
	stepCut    = policy.ReasonCutting
	stepResume = policy.ReasonResuming
	stepFinish = "FinishingBackup"
)

// The reasons that a Backup ends with, beside those of hooks and the engine's own.
const (
	reasonNoHooks   = "NoHooks"
	reasonNeedsPods = "BackupNeedsPods"
	reasonTimedOut  = "PauseTimedOut"
	reasonDisturbed = "PauseDisturbed"
	reasonBusy      = "EngineBusy"
	reasonRemoved   = "EngineRemoved"
)

// discardBudget is how long an engine gets to stop, and its backup to go. The application is up meanwhile.
const discardBudget = 15 * time.Minute

func (b *backup) runner() steps.Runner {
	procedure := steps.Procedure{
		{Name: stepTurn, Do: b.awaitTurn, Undo: b.discard, UndoReason: "DiscardingBackup", UndoMessage: "Stopping the engine"},
		{Name: stepPause, Do: b.pause, Undo: b.undoPause, UndoMustFinish: true, UndoReason: stepResume, UndoMessage: "Resuming the application"},
		{Name: stepCut, Do: b.cut},
		{Name: stepResume, Do: b.resume},
		{Name: stepFinish, Do: b.finishing(b.engine.Observe), Stop: b.finishing(b.engine.Stop), Final: true},
	}
	return steps.Runner{Run: b.run, Procedure: procedure, Checkpoint: &b.state, Position: &b.Position, UndoBudget: discardBudget}
}

func (b *backup) advance(ctx context.Context) (engines.Result, error) {
	result, err := b.runner().Advance(ctx)
	if err == nil && b.IsWithdrawn && b.Step == stepFinish {
		b.Withdrawals, b.attempt = b.Withdrawals+1, attempt{}
		return b.runner().Begin(), nil
	}
	return result, err
}

func (b *backup) stop(ctx context.Context) (engines.Result, error) {
	return b.runner().Stop(ctx)
}

// finishing follows the engine to its end. An application that a hook has failed to resume fails the Operation, but costs it no backup.
func (b *backup) finishing(follow method) steps.Action {
	return func(ctx context.Context) (engines.Result, error) {
		result, err := b.delegate(ctx, follow)
		if result.Outcome == engines.Succeeded {
			result = claims.WithCaveats(result, b.Remarks)
		}
		if b.ResumeFailure != "" {
			result.Message = fmt.Sprintf("%s, so the application may still be paused; %s", b.ResumeFailure, result.Message)
			if result.Outcome != engines.Running {
				result.Outcome, result.Reason = engines.Failed, hooks.ReasonFailed
			}
		}
		return result, err
	}
}

// showResumeFailure marks the step that the procedure has gone on from although it failed.
func (b *backup) showResumeFailure(result engines.Result) engines.Result {
	i := slices.IndexFunc(result.Steps, func(step opsv1alpha1.StepStatus) bool { return step.Name == stepResume })
	if b.ResumeFailure != "" && i >= 0 && result.Steps[i].State == opsv1alpha1.StepSucceeded {
		result.Steps[i].State = opsv1alpha1.StepFailed
	}
	return result
}

// discard stops the engine once the application has resumed, and deletes a backup that was not cut in time.
func (b *backup) discard(ctx context.Context) (engines.Result, error) {
	b.giveUpTurn(ctx)
	if !b.MayHaveStarted {
		return steps.Done("No backup was made"), nil
	}
	b.disclaim(ctx)
	result, err := b.stopEngine(ctx)
	if meta.IsNoMatchError(err) {
		return fail(reasonRemoved, "Engine %s is gone, and may have left a part of a backup", b.run.Operation.Spec.Engine), nil
	}
	// An error would never be held to the budget.
	if err != nil {
		return b.retry(err), nil
	}
	return result, nil
}

// disclaim has a backup that was not cut say Crash until it is deleted. An error must hold up neither that nor the application.
func (b *backup) disclaim(ctx context.Context) {
	if !b.MayHaveStarted || b.IsCut {
		return
	}
	if err := b.engine.Demote(ctx, b.engineRun()); err != nil {
		log.FromContext(ctx).Error(err, "Can't mark a backup as taken without a pause")
	}
}

func (b *backup) stopEngine(ctx context.Context) (engines.Result, error) {
	if !b.HasEnded {
		result, err := b.delegate(ctx, b.engine.Stop)
		if err != nil || result.Outcome == engines.Running {
			return result, err
		}
		if b.IsCut && result.Outcome == engines.Succeeded {
			return steps.Done("The backup was complete by then, and is kept"), nil
		}
		b.HasEnded = true
	}
	b.run.DeleteData = true
	result, err := b.delegate(ctx, b.engine.Cleanup)
	if result.Outcome == engines.Succeeded {
		result.Message = "No backup is kept"
	}
	return result, err
}

// cleanUp runs when the Operation is deleted. One that was cut off, as by a restored
// store, may still hold the release. The instance controller starts its workloads.
func (b *backup) cleanUp(ctx context.Context) (engines.Result, error) {
	b.giveUpTurn(ctx)
	if err := b.release().LetGo(ctx); err != nil {
		return engines.Result{}, err
	}
	result, err := b.delegate(ctx, b.engine.Cleanup)
	result.Checkpoint = &b.state
	return result, err
}

func fail(reason, format string, args ...any) engines.Result {
	return engines.Report(engines.Failed, reason, format, args...)
}

func refuse(reason, format string, args ...any) *engines.Result {
	return new(fail(reason, format, args...))
}
