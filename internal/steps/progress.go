package steps

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// progress is status.steps while it is being edited. It is for people: the Runner decides by the Position alone.
type progress struct {
	steps []opsv1alpha1.StepStatus
	now   metav1.Time
}

// stateAfter gives a step's state once its Do or Stop has ended.
var stateAfter = map[engines.Outcome]opsv1alpha1.StepState{
	engines.Succeeded: opsv1alpha1.StepSucceeded,
	engines.Failed:    opsv1alpha1.StepFailed,
	engines.Stopped:   opsv1alpha1.StepStopped,
}

func (r Runner) newProgress() progress {
	steps := make([]opsv1alpha1.StepStatus, len(r.Procedure))
	for i, step := range r.Procedure {
		steps[i] = opsv1alpha1.StepStatus{Name: step.Name, State: opsv1alpha1.StepPending}
	}
	return progress{steps: steps, now: metav1.NewTime(r.Run.Clock.Now())}
}

// storedProgress returns a copy of status.steps. For an Operation that another release began,
// which may list other steps or none, it works the states out from the Position.
func (r Runner) storedProgress(current int) progress {
	p := r.newProgress()
	stored := r.Run.Operation.Status.Steps
	if slices.EqualFunc(stored, p.steps, func(a, b opsv1alpha1.StepStatus) bool { return a.Name == b.Name }) {
		p.steps = slices.Clone(stored)
		return p
	}
	undo, furthest := r.Position.Undo, current
	if undo != nil {
		furthest = max(current, r.Procedure.indexOf(undo.From))
	}
	for i := range furthest {
		p.steps[i].State = opsv1alpha1.StepSucceeded
	}
	if undo == nil {
		p.steps[current].State = opsv1alpha1.StepRunning
		return p
	}
	for i := current + 1; i < furthest; i++ {
		if r.Procedure[i].needsUndo() {
			p.steps[i].State = opsv1alpha1.StepUndone
		}
	}
	p.steps[furthest].State, p.steps[furthest].Message = stateAfter[undo.Outcome], undo.Cause
	p.steps[current].State = opsv1alpha1.StepUndoing
	return p
}

func (p progress) begin(index int, state opsv1alpha1.StepState) {
	step := &p.steps[index]
	step.State, step.StartedAt, step.FinishedAt = state, cmp.Or(step.StartedAt, &p.now), nil
}

func (p progress) end(index int, state opsv1alpha1.StepState, message string) {
	step := &p.steps[index]
	step.State, step.Message, step.FinishedAt = state, sentence(message), &p.now
}
