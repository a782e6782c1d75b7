package startgate

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// slotLine holds one FleetOperation's Operations.
type slotLine struct {
	// waiting holds those that are FleetBusy.
	waiting sorted[*opsv1alpha1.Operation]
	running sets.Set[types.UID]
	// atEngine holds those that are EngineBusy. A slot is kept for each, or all of a fleet would stand in the engine's line,
	// and be sent from one line to the other at each start.
	atEngine sets.Set[types.UID]
	failures Failures
}

func newSlotLine() *slotLine {
	rollbacksFirst := func(a, b *opsv1alpha1.Operation) int {
		return cmp.Or(trueFirst(fleet.IsRollback(a), fleet.IsRollback(b)), policy.CompareAge(a, b))
	}
	return &slotLine{
		waiting: sorted[*opsv1alpha1.Operation]{compare: rollbacksFirst},
		running: sets.New[types.UID](), atEngine: sets.New[types.UID](), failures: Failures{},
	}
}

func (l *slotLine) add(op *opsv1alpha1.Operation) {
	switch {
	case fleet.CountsAsFailure(op):
		l.failures[fleet.RunOf(op)]++
	case op.Status.Phase == opsv1alpha1.PhaseRunning:
		l.running.Insert(op.UID)
	case policy.BlockedReason(op) == opsv1alpha1.ReasonEngineBusy:
		l.atEngine.Insert(op.UID)
	case policy.BlockedReason(op) == opsv1alpha1.ReasonFleetBusy:
		l.waiting.insert(op)
	}
}

// remove takes back what add did with the same object.
func (l *slotLine) remove(op *opsv1alpha1.Operation) {
	l.running.Delete(op.UID)
	l.atEngine.Delete(op.UID)
	l.waiting.remove(op)
	if run := fleet.RunOf(op); fleet.CountsAsFailure(op) {
		if l.failures[run]--; l.failures[run] == 0 {
			delete(l.failures, run)
		}
	}
}

func (l *slotLine) isEmpty() bool {
	return len(l.waiting.items)+len(l.running)+len(l.atEngine)+len(l.failures) == 0
}

func (l *slotLine) free(slots int) int {
	return max(0, slots-len(l.running)-len(l.atEngine))
}

// next returns those for which a slot is free.
func (l *slotLine) next(slots int) []*opsv1alpha1.Operation {
	return l.waiting.items[:min(l.free(slots), len(l.waiting.items))]
}

// admits reports whether a slot is free for an Operation, which need not be in the line.
func (l *slotLine) admits(op *opsv1alpha1.Operation, slots int) bool {
	if l.atEngine.Has(op.UID) {
		return len(l.running) < slots
	}
	return l.waiting.rank(op) < l.free(slots)
}
