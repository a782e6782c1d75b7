package engines

import (
	"fmt"
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Outcome is where an engine's work stands.
type Outcome string

// The outcomes. Each but Running means that nothing is at work any more.
const (
	Running   Outcome = "Running"
	Succeeded Outcome = "Succeeded"
	Failed    Outcome = "Failed"
	// Stopped answers Stop, when the work was ended before it was done.
	Stopped Outcome = "Stopped"
)

// Result is an engine's report. Of the fields from Outputs to Checkpoint, one that is left
// empty keeps its stored value.
type Result struct {
	Outcome Outcome
	// Reason is one CamelCase word for the Operation's conditions.
	Reason string
	// Message tells the requester what is happening, or what went wrong and what to do.
	Message string

	// Outputs are added to those stored.
	Outputs  map[string]string
	Progress *opsv1alpha1.Progress
	// EngineRef names the object that does the work.
	EngineRef *opsv1alpha1.ObjectReference
	// LogsRef names the object that owns the Pods whose logs the requester may read.
	LogsRef *opsv1alpha1.ObjectReference
	// ServiceAccountName is the account that may create children of this Operation.
	ServiceAccountName string
	// Steps replaces status.steps.
	Steps []opsv1alpha1.StepStatus
	// Checkpoint is what the engine must remember. When it changes, the engine is called again as
	// soon as it is stored, so an engine can record a step in one call and take it in the next.
	Checkpoint Checkpoint

	// Undoing says that the engine is taking its work back. It is then exempt from the Operation's
	// timeout, its children are not cancelled, and it is waited for even if its APIs are removed.
	Undoing bool
	// WakeOn asks for another call when one of these objects changes. The target,
	// the Operation's children and the engine's watched APIs always bring one.
	WakeOn []Watch
	// RecheckAfter asks for another call after this time, for a wait that ends by the clock.
	RecheckAfter time.Duration
}

// Report returns a Result with a formatted message.
func Report(outcome Outcome, reason, format string, args ...any) Result {
	return Result{Outcome: outcome, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Vanished reports that an engine's object is gone in the middle of the work.
func Vanished(kind, name string) Result {
	return Report(Failed, opsv1alpha1.ReasonExternalDeletion,
		"%s %s is gone, and the work is never started twice; create a new Operation to run it again", kind, name)
}
