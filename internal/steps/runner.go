package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// reasonStopped is reported for a step that has no Stop of its own.
	reasonStopped = "Stopped"
	// reasonUndoTimedOut is reported when an Undo exceeds its budget.
	reasonUndoTimedOut = "UndoTimedOut"
	// maxSentence leaves room, in a condition's message, for both the cause and how things are left.
	maxSentence = 600
)

// Runner runs a Procedure for one call of an engine.
type Runner struct {
	Run       engines.Run
	Procedure Procedure
	// Checkpoint points to the engine's checkpoint, and goes into every Result. Position points into it.
	Checkpoint engines.Checkpoint
	Position   *Position
	// UndoBudget is how long each Undo may wait.
	UndoBudget time.Duration
}

// Begin moves to the first step, without taking it. It answers Engine.Prepare.
func (r Runner) Begin() engines.Result {
	progress := r.newProgress()
	return r.complete(r.enter(0, progress, engines.Result{Message: "About to begin"}), progress)
}

// Advance works on the current step. It answers Engine.Start and Engine.Observe.
func (r Runner) Advance(ctx context.Context) (engines.Result, error) {
	return r.call(ctx, false)
}

// Stop ends the current step and turns back, if that is still possible. It answers Engine.Stop.
func (r Runner) Stop(ctx context.Context) (engines.Result, error) {
	return r.call(ctx, true)
}

func (r Runner) call(ctx context.Context, mustStop bool) (engines.Result, error) {
	index := r.Procedure.indexOf(r.Position.Step)
	if index < 0 {
		return engines.Result{}, fmt.Errorf("status.checkpoint is at step %q, which this controller doesn't know", r.Position.Step)
	}
	progress := r.storedProgress(index)
	var result engines.Result
	var err error
	if r.Position.Undo != nil {
		result, err = r.undo(ctx, index, progress)
	} else {
		result, err = r.do(ctx, index, progress, mustStop)
	}
	if err != nil {
		return engines.Result{}, err
	}
	return r.complete(result, progress), nil
}

// do calls the Do or the Stop of the step at an index, and moves on if that has ended.
func (r Runner) do(ctx context.Context, index int, progress progress, mustStop bool) (engines.Result, error) {
	step := r.Procedure[index]
	action := step.Do
	switch {
	case mustStop && step.Stop != nil:
		action = step.Stop
		if !r.Position.Stopping {
			*r.Position = Position{Step: step.Name, Stopping: true}
		}
	case mustStop && r.Procedure.canTurnBack(index):
		action = func(context.Context) (engines.Result, error) {
			return engines.Report(engines.Stopped, reasonStopped, "The work was stopped at step %s", step.Name), nil
		}
	}
	result, err := action(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if result.Outcome == engines.Running {
		r.noteWait()
		result.Reason = cmp.Or(result.Reason, step.Reason, step.Name)
		return result, nil
	}

	progress.end(index, stateAfter[result.Outcome], result.Message)
	succeeded, isLast := result.Outcome == engines.Succeeded, index == len(r.Procedure)-1
	switch {
	case succeeded && !isLast:
		return r.enter(index+1, progress, result), nil
	case succeeded || !r.Procedure.canTurnBack(index):
		return result, nil
	}
	r.Position.Undo = &Undo{From: step.Name, Outcome: result.Outcome, Reason: result.Reason, Cause: sentence(result.Message)}
	return r.enterUndo(index, progress, result), nil
}

// undo calls the Undo of the step at an index, and moves on to an earlier one if that has ended.
func (r Runner) undo(ctx context.Context, index int, progress progress) (engines.Result, error) {
	step, undo := r.Procedure[index], r.Position.Undo
	result, err := step.Undo(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if result.Outcome == engines.Running {
		left := r.UndoBudget - r.Position.Waited(r.Run.Clock.Now())
		if step.UndoMustFinish {
			left = r.UndoBudget
		}
		if left > 0 {
			r.noteWait()
			result.Reason = cmp.Or(result.Reason, step.UndoReason, step.Name)
			result.Message = joinSentences(result.Message, undo.Cause)
			result.RecheckAfter = min(cmp.Or(result.RecheckAfter, left), left)
			return result, nil
		}
		result.Outcome, result.Reason = engines.Failed, reasonUndoTimedOut
		result.Message = fmt.Sprintf("Step %s was not undone within %s: %s", step.Name, r.UndoBudget, result.Message)
	}

	if result.Outcome == engines.Succeeded {
		undo.Summary = sentence(result.Message)
		progress.end(index, opsv1alpha1.StepUndone, result.Message)
	} else {
		undo.Failures = slices.Insert(undo.Failures, 0, sentence(result.Message))
		undo.FailureReason = cmp.Or(result.Reason, undo.FailureReason)
		progress.end(index, opsv1alpha1.StepUndoFailed, result.Message)
	}
	return r.enterUndo(index-1, progress, result), nil
}

// enter moves to a step. The outputs and references in the last action's report are kept.
func (r Runner) enter(index int, progress progress, report engines.Result) engines.Result {
	step := r.Procedure[index]
	*r.Position = Position{Step: step.Name}
	progress.begin(index, opsv1alpha1.StepRunning)
	report.Outcome, report.Reason = engines.Running, cmp.Or(step.Reason, step.Name)
	return report
}

// enterUndo moves to the last step, at or before an index, that needs undoing. If there is none, it ends the procedure.
func (r Runner) enterUndo(index int, progress progress, report engines.Result) engines.Result {
	undo := r.Position.Undo
	for ; index >= 0; index-- {
		if step := r.Procedure[index]; step.needsUndo() {
			*r.Position = Position{Step: step.Name, Undo: undo}
			progress.begin(index, opsv1alpha1.StepUndoing)
			report.Outcome, report.Reason = engines.Running, cmp.Or(step.UndoReason, step.Name)
			report.Message = joinSentences(cmp.Or(step.UndoMessage, "Undoing step "+step.Name), undo.Cause)
			return report
		}
	}
	report.Outcome, report.Reason = undo.Outcome, cmp.Or(undo.FailureReason, undo.Reason)
	if len(undo.Failures) > 0 {
		report.Outcome = engines.Failed
	}
	// What could not be undone comes first, since the end of a long message is cut.
	report.Message = joinSentences(slices.Concat(undo.Failures, []string{undo.Cause, undo.Summary})...)
	return report
}

func (r Runner) noteWait() {
	if !r.Position.HasWaited() {
		r.Position.WaitingSince = r.Run.Clock.Now()
	}
}

// complete adds what every Result of a procedure carries.
func (r Runner) complete(result engines.Result, progress progress) engines.Result {
	result.Checkpoint, result.Steps, result.Undoing = r.Checkpoint, progress.steps, r.Position.Undo != nil
	return result
}

func sentence(text string) string {
	return strings.TrimSuffix(oneline.Of(text, maxSentence), ".")
}

func joinSentences(sentences ...string) string {
	return strings.Join(slices.DeleteFunc(sentences, func(text string) bool { return text == "" }), ". ")
}
