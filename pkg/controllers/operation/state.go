package operation

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// state is where an Operation stands. The package comment draws the transitions.
type state string

const (
	// stateWaiting means that the work has not begun. The Blocked condition says what it waits for.
	stateWaiting state = "Waiting"
	// stateStarting means that one process holds the start lease, and the engine has not reported yet.
	stateStarting state = "Starting"
	// stateTakingOver means that the lease was revoked, and its holder's Start may still be on its way.
	stateTakingOver state = "TakingOver"
	// stateWorking means that the engine is observed until it ends.
	stateWorking state = "Working"
	// stateStopping means that the engine has been told to stop, and has not ended yet.
	stateStopping state = "Stopping"
	// stateUndoing means that the engine is taking its work back, after a failure or a stop.
	stateUndoing state = "Undoing"
	// stateFinished means a final phase.
	stateFinished state = "Finished"
)

// classify returns an Operation's state.
func classify(status *opsv1alpha1.OperationStatus) state {
	switch execution := executionOf(status); {
	case status.Phase.Terminal():
		return stateFinished
	case status.Phase != opsv1alpha1.PhaseRunning:
		return stateWaiting
	case execution.StartLease != nil && execution.StartLease.RevokedAt != nil:
		return stateTakingOver
	case execution.StartLease != nil:
		return stateStarting
	case execution.UndoingSince != nil:
		return stateUndoing
	case execution.Stop != nil:
		return stateStopping
	}
	return stateWorking
}

func isWaiting(op *opsv1alpha1.Operation) bool {
	return classify(&op.Status) == stateWaiting
}

// stopRequest returns why a running Operation was told to stop, or nil.
func stopRequest(op *opsv1alpha1.Operation) *opsv1alpha1.StopRequest {
	return executionOf(&op.Status).Stop
}

// Holders of a lease that is known only from the Running condition.
const (
	unnamedHolder = ""
	formerHolder  = "former"
)

// executionOf returns status.execution, which the caller must not change. A running Operation lacks
// one if the first release's controller wrote its status, or if that release's server stored it during
// a rolling upgrade. The same facts are then read from the conditions.
func executionOf(status *opsv1alpha1.OperationStatus) opsv1alpha1.Execution {
	var execution opsv1alpha1.Execution
	if status.Phase != opsv1alpha1.PhaseRunning {
		return execution
	}
	if status.Execution != nil {
		return *status.Execution
	}
	switch runningCondition(status).Reason {
	case reasonStartingEngine:
		execution.StartLease = &opsv1alpha1.StartLease{Holder: unnamedHolder}
	case reasonTakingOver:
		execution.StartLease = &opsv1alpha1.StartLease{Holder: formerHolder}
	}
	for _, phase := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseCancelled} {
		if c := meta.FindStatusCondition(status.Conditions, string(phase)); c != nil && c.Status == metav1.ConditionUnknown {
			execution.Stop = &opsv1alpha1.StopRequest{Phase: phase, Reason: c.Reason, Message: c.Message, RequestedAt: c.LastTransitionTime}
		}
	}
	return execution
}

// deriveConditions sets the conditions that follow from status.execution. The rest of
// the time, the Running condition holds the engine's last report.
func (s status) deriveConditions() {
	running := runningCondition(s.OperationStatus)
	switch classify(s.OperationStatus) {
	case stateWaiting, stateFinished:
		return
	case stateStarting:
		// Its message may already say why Start is failing.
		if running.Reason != reasonStartingEngine {
			s.setRunning(reasonStartingEngine, "The work is starting")
		}
	case stateTakingOver:
		if running.Reason != reasonTakingOver {
			s.setRunning(reasonTakingOver, "The controller was interrupted as it started the work; waiting to see whether the work began")
		}
	}
	if stop := s.Execution.Stop; stop != nil {
		s.set(string(stop.Phase), metav1.ConditionUnknown, stop.Reason, stop.Message)
	}
}
