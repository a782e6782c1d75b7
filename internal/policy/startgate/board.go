package startgate

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Board says who is next, from the Operations that a cache has shown it. No answer takes a pass over those that wait.
// It may lag behind the store, so it settles the order, and the limits are checked again before a start.
type Board struct {
	mutex sync.Mutex
	// listed holds each Operation as the lines were told of it.
	listed map[types.UID]*opsv1alpha1.Operation
	// aside holds waiting Operations that the lines pass over.
	aside  map[types.UID]*opsv1alpha1.Operation
	fleets map[types.UID]*slotLine
	engine *turnLine
}

// NewBoard returns a Board for all FleetOperations and one engine.
func NewBoard(turns Turns) *Board {
	return &Board{
		listed: map[types.UID]*opsv1alpha1.Operation{}, aside: map[types.UID]*opsv1alpha1.Operation{},
		fleets: map[types.UID]*slotLine{}, engine: newTurnLine(turns),
	}
}

// Turns returns the engine's limit.
func (b *Board) Turns() Turns {
	return b.engine.Turns
}

// Binds reports whether an Operation needs a slot or a turn.
func (b *Board) Binds(op *opsv1alpha1.Operation) bool {
	return TakesSlot(op) || b.engine.Binds(op)
}

// Update records that old has become op. Either may be nil, and neither may be changed afterwards.
func (b *Board) Update(old, op *opsv1alpha1.Operation) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if old != nil {
		b.unlist(old.UID)
		delete(b.aside, old.UID)
	}
	if op != nil && b.Binds(op) {
		b.list(op)
	}
}

// StepAside lets others pass a waiting Operation that can't be worked on, until it changes or rejoins.
func (b *Board) StepAside(uid types.UID) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if op := b.listed[uid]; op != nil && op.Status.Phase == opsv1alpha1.PhasePending {
		b.unlist(uid)
		b.aside[uid] = op
	}
}

// Rejoin gives an Operation that has stepped aside its place back.
func (b *Board) Rejoin(uid types.UID) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if op := b.aside[uid]; op != nil {
		delete(b.aside, uid)
		b.list(op)
	}
}

// ForgetNamespace drops what is remembered of a namespace that is gone.
func (b *Board) ForgetNamespace(name string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.engine.lastServed, name)
}

func (b *Board) list(op *opsv1alpha1.Operation) {
	if b.engine.Binds(op) {
		b.engine.add(op)
	}
	if op.Status.Phase.Terminal() && (!TakesSlot(op) || !fleet.CountsAsFailure(op)) {
		return
	}
	b.listed[op.UID] = op
	if TakesSlot(op) {
		b.changeFleet(fleet.UIDOf(op), func(line *slotLine) { line.add(op) })
	}
}

func (b *Board) unlist(uid types.UID) {
	op := b.listed[uid]
	if op == nil {
		return
	}
	delete(b.listed, uid)
	if b.engine.Binds(op) {
		b.engine.remove(op)
	}
	if TakesSlot(op) {
		b.changeFleet(fleet.UIDOf(op), func(line *slotLine) { line.remove(op) })
	}
}

func (b *Board) changeFleet(uid types.UID, edit func(*slotLine)) {
	line := b.lineOf(uid)
	if edit(line); line.isEmpty() {
		delete(b.fleets, uid)
	} else {
		b.fleets[uid] = line
	}
}

func (b *Board) lineOf(uid types.UID) *slotLine {
	if line := b.fleets[uid]; line != nil {
		return line
	}
	return newSlotLine()
}

// Wait returns what a pending Operation that waits for nothing else must wait for here, or nil.
// The FleetOperation is its own, or nil if it has none or that is gone.
func (b *Board) Wait(op *opsv1alpha1.Operation, fleetOp *opsv1alpha1.FleetOperation, now time.Time) *policy.Wait {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if TakesSlot(op) {
		line := b.lineOf(fleet.UIDOf(op))
		if wait := Paused(op, fleetOp, line.failures); wait != nil {
			return wait
		}
		if !line.admits(op, Slots(fleetOp)) {
			return fleetBusy(fleetOp)
		}
	}
	if b.engine.Binds(op) && !b.engine.admits(op, now) {
		return b.engine.busy()
	}
	return nil
}

// NextInFleet returns the Operations that are FleetBusy, and for which a slot is free.
func (b *Board) NextInFleet(fleetOp *opsv1alpha1.FleetOperation) []*opsv1alpha1.Operation {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Clone(b.lineOf(fleetOp.UID).next(Slots(fleetOp)))
}

// NextAtEngine returns the Backups that are EngineBusy, and for which a turn is free.
func (b *Board) NextAtEngine(now time.Time) []*opsv1alpha1.Operation {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.engine.next(now)
}
