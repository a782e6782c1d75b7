package startgate

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Turns limits the Backups that an engine is handed. Each namespace has at most one of them.
type Turns struct {
	Engine opsv1alpha1.OperationEngine
	// AtOnce is zero for an engine that takes any number.
	AtOnce int
}

// Binds reports whether an Operation needs a turn. A Restore needs none, and so never waits here for a Backup.
func (t Turns) Binds(op *opsv1alpha1.Operation) bool {
	return t.AtOnce > 0 && op.Spec.Engine == t.Engine && op.Spec.Type == opsv1alpha1.TypeBackup && op.Status.Admitted != nil
}

// Await returns a Wait if these running Operations leave no turn for a Backup.
func (t Turns) Await(op *opsv1alpha1.Operation, running []*opsv1alpha1.Operation, now time.Time) *policy.Wait {
	if free, served := t.room(running, now); free > 0 && !served.Has(op.Namespace) {
		return nil
	}
	return t.busy()
}

// room returns how many turns are free, and the namespaces that have one.
func (t Turns) room(running []*opsv1alpha1.Operation, now time.Time) (free int, served sets.Set[string]) {
	free, served = t.AtOnce, sets.New[string]()
	for _, other := range running {
		if !t.Binds(other) || isOverdue(other, now) {
			continue
		}
		// It pauses its application only when the engine is idle, which more Backups would put off for ever.
		if awaitsCut(other) {
			return 0, nil
		}
		free--
		served.Insert(other.Namespace)
	}
	return free, served
}

// busy says nothing of other tenants.
func (t Turns) busy() *policy.Wait {
	return &policy.Wait{Reason: opsv1alpha1.ReasonEngineBusy, Message: fmt.Sprintf(
		"engine %s is handed a few Backups at a time, and namespaces take turns; this wait doesn't count against spec.timeout", t.Engine)}
}

// isOverdue is true of a Backup past its timeout. It has lost its turn, even if the engine can't be made to stop.
func isOverdue(op *opsv1alpha1.Operation, now time.Time) bool {
	start, timeout := op.Status.StartedAt, op.Status.Admitted.Timeout.Value()
	return start != nil && timeout > 0 && now.After(start.Add(timeout))
}

// IsReadByGate reports whether a step says anything that this package reads.
func IsReadByGate(step opsv1alpha1.StepStatus) bool {
	return step.Name == policy.ReasonPausing || step.Name == policy.ReasonCutting
}

func hasStep(op *opsv1alpha1.Operation, name string, states ...opsv1alpha1.StepState) bool {
	return slices.ContainsFunc(op.Status.Steps, func(step opsv1alpha1.StepStatus) bool {
		return step.Name == name && slices.Contains(states, step.State)
	})
}

// awaitsCut reports whether a running Backup has paused its application, or will, and the engine has yet to cut the data.
func awaitsCut(op *opsv1alpha1.Operation) bool {
	execution := op.Status.Execution
	isEnding := execution != nil && (execution.Stop != nil || execution.UndoingSince != nil)
	return !isEnding && hasStep(op, policy.ReasonCutting, opsv1alpha1.StepPending, opsv1alpha1.StepRunning)
}

// MayPause reports whether none of these running Operations could get to the engine while a Backup pauses its application.
// Several wait to pause only if one was taken back from the engine's queue, or an earlier release started them.
func (t Turns) MayPause(op *opsv1alpha1.Operation, running []*opsv1alpha1.Operation, now time.Time) bool {
	return !slices.ContainsFunc(running, func(other *opsv1alpha1.Operation) bool {
		switch {
		case other.UID == op.UID || !t.Binds(other) || isOverdue(other, now):
			return false
		case awaitsCut(other):
			hasBegunToPause := !hasStep(other, policy.ReasonPausing, opsv1alpha1.StepPending)
			return hasBegunToPause || policy.CompareAge(other, op) < 0
		}
		isBeingHandedOver := other.Status.Execution != nil && other.Status.Execution.StartLease != nil
		return isBeingHandedOver
	})
}
