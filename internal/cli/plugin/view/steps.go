package view

import (
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// OperationProgress is OperationState for someone who follows the work. It names the current step, and counts what is done.
func OperationProgress(op *opsv1alpha1.Operation) (state State, count string) {
	state = OperationState(op)
	if op.Status.Phase != opsv1alpha1.PhaseRunning {
		return state, ""
	}
	steps := op.Status.Steps
	// A finished step's count stays in the status, and says nothing of the later ones.
	if progress := op.Status.Progress; progress != nil && (len(steps) == 0 || progress.Completed < progress.Total) {
		count = fmt.Sprintf("%d/%d", progress.Completed, progress.Total)
	}
	for i, step := range steps {
		if step.State == opsv1alpha1.StepUndoing {
			return State{terminal.Warn, "Undoing", step.Name, state.Message}, ""
		}
		if step.State == opsv1alpha1.StepRunning && state.Reason == "" {
			state.Reason = fmt.Sprintf("%s, step %d of %d", step.Name, i+1, len(steps))
		}
	}
	return state, count
}
