package startgate

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// These keep one tenant's Backup from closing the engine to all for as long as its timeout.
const (
	// pausePatience is how long the engine is kept free for a Backup that has begun to pause its application.
	pausePatience = 5 * time.Minute
	// handOverPatience is how long a Backup that is about to pause waits for an earlier one to reach the engine.
	handOverPatience = 2 * time.Minute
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
		if needsIdleEngine(other, now) {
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
	return hasPassed(op.Status.StartedAt, op.Status.Admitted.Timeout.Value(), now)
}

func hasPassed(start *metav1.Time, period time.Duration, now time.Time) bool {
	return start != nil && period > 0 && now.After(start.Add(period))
}

// IsReadByGate reports whether a step says anything that this package reads.
func IsReadByGate(step opsv1alpha1.StepStatus) bool {
	return step.Name == policy.ReasonPausing || step.Name == policy.ReasonCutting
}

// stepOf returns an empty step if the Operation has none of that name.
func stepOf(op *opsv1alpha1.Operation, name string) opsv1alpha1.StepStatus {
	for _, step := range op.Status.Steps {
		if step.Name == name {
			return step
		}
	}
	return opsv1alpha1.StepStatus{}
}

// needsIdleEngine reports whether a running Backup has paused its application, or will, and the engine has yet to cut the data.
func needsIdleEngine(op *opsv1alpha1.Operation, now time.Time) bool {
	execution := ptr.Deref(op.Status.Execution, opsv1alpha1.Execution{})
	isEnding := execution.Stop != nil || execution.UndoingSince != nil
	cut := stepOf(op, policy.ReasonCutting).State
	isUncut := cut == opsv1alpha1.StepPending || cut == opsv1alpha1.StepRunning
	return isUncut && !isEnding && !hasPassed(stepOf(op, policy.ReasonPausing).StartedAt, pausePatience, now)
}

// MayPause reports whether none of these running Operations could get to the engine while a Backup pauses its application.
// Several wait to pause only if one was taken back from the engine's queue, or an earlier release started them.
func (t Turns) MayPause(op *opsv1alpha1.Operation, running []*opsv1alpha1.Operation, now time.Time) bool {
	return !slices.ContainsFunc(running, func(other *opsv1alpha1.Operation) bool {
		switch {
		case other.UID == op.UID || !t.Binds(other) || isOverdue(other, now):
			return false
		case needsIdleEngine(other, now):
			hasBegunToPause := stepOf(other, policy.ReasonPausing).State != opsv1alpha1.StepPending
			return hasBegunToPause || policy.CompareAge(other, op) < 0
		}
		isBeingHandedOver := other.Status.Execution != nil && other.Status.Execution.StartLease != nil
		return isBeingHandedOver && !hasPassed(other.Status.StartedAt, handOverPatience, now)
	})
}
