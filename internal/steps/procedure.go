package steps

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Procedure lists steps in the order in which they are taken.
type Procedure []Step

// Step is one row of a Procedure. Only Name and Do are required.
type Step struct {
	// Name is stored in checkpoints and shown in status.steps. Renaming it needs a new checkpoint version.
	Name string
	Do   Action
	// Stop replaces Do once the Operation has been told to stop, for a step that can't simply be left.
	// It reports Stopped, or how the step ended by itself. Without it, undoing begins at once.
	Stop Action
	// Undo takes back what Do did. It is also called for the step that failed or was stopped, which may be half done.
	Undo Action
	// UndoIf, if set, says whether Undo is needed.
	UndoIf func() bool
	// UndoMustFinish exempts Undo from the budget, where undoing the earlier steps without it would do harm.
	UndoMustFinish bool
	// Final marks the point of no return. From this step on, nothing is undone, and a step without Stop goes on.
	Final bool
	// Reason and UndoReason go into the Running condition, unless the action gives one. Both default to Name.
	Reason, UndoReason string
	// UndoMessage, if set, announces the undoing.
	UndoMessage string
}

// Action works on a step as far as it can without waiting. It reports Running to be called again, which
// happens when the target, a child or something in Result.WakeOn changes, or after Result.RecheckAfter.
// Succeeded ends the step, and Failed the procedure. After an error it is called again, and nothing is stored.
type Action func(ctx context.Context) (engines.Result, error)

// Position is how far a procedure has come. It is part of an engine's checkpoint.
type Position struct {
	Step string `json:"step"`
	// Stopping says that the step's Stop has replaced its Do.
	Stopping bool `json:"stopping,omitempty"`
	// WaitingSince is when the current action first reported Running.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// Undo is set while Step is being undone.
	Undo *Undo `json:"undo,omitempty"`
}

// Undo is why a procedure has turned back, and what has come of that so far.
type Undo struct {
	// From is the step that failed or was stopped. Outcome, Reason and Cause are its report.
	From    string          `json:"from"`
	Outcome engines.Outcome `json:"outcome"`
	Reason  string          `json:"reason"`
	Cause   string          `json:"cause"`
	// Summary is the message of the last Undo that succeeded. It says how things are left.
	Summary string `json:"summary,omitempty"`
	// Failures are the messages of the Undos that failed, the latest first. FailureReason is the latest reason that one gave.
	Failures      []string `json:"failures,omitempty"`
	FailureReason string   `json:"failureReason,omitempty"`
}

// HasWaited reports whether the current action has reported Running before.
func (p Position) HasWaited() bool {
	return !p.WaitingSince.IsZero()
}

// Waited returns how long the current action has been waiting.
func (p Position) Waited(now time.Time) time.Duration {
	if !p.HasWaited() {
		return 0
	}
	return now.Sub(p.WaitingSince)
}

// Done reports that an action has done its work.
func Done(format string, args ...any) engines.Result {
	return engines.Report(engines.Succeeded, "", format, args...)
}

// Wait reports that an action must be called again.
func Wait(format string, args ...any) engines.Result {
	return engines.Report(engines.Running, "", format, args...)
}

func (p Procedure) indexOf(name string) int {
	return slices.IndexFunc(p, func(step Step) bool { return step.Name == name })
}

// canTurnBack reports whether the step at an index comes before the point of no return.
func (p Procedure) canTurnBack(index int) bool {
	return !slices.ContainsFunc(p[:index+1], func(step Step) bool { return step.Final })
}

func (s Step) needsUndo() bool {
	return s.Undo != nil && (s.UndoIf == nil || s.UndoIf())
}

// OrError returns the report of a helper that had a reason to interrupt its step, or its error.
func OrError(result *engines.Result, err error) (engines.Result, error) {
	return ptr.Deref(result, engines.Result{}), err
}
