package operation

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// forBoard tells the board that old has become op, and returns who may go on now. Either may be nil.
func (r *reconciler) forBoard(ctx context.Context, old, op *opsv1alpha1.Operation) []reconcile.Request {
	r.board.Update(old, op)
	var requests []reconcile.Request
	isSame := old != nil && op != nil && old.UID == op.UID
	if op != nil {
		requests = r.nextInLine(ctx, op)
	}
	if old != nil && !isSame {
		requests = append(requests, r.nextInLine(ctx, old)...)
		// One failure fewer may end a pause.
		if startgate.TakesSlot(old) && fleet.CountsAsFailure(old) {
			requests = append(requests, r.requests(byPausedFleet, string(fleet.UIDOf(old)), isInLine)...)
		}
	}
	return requests
}

// nextInLine returns those for which there is room in an Operation's lines. One that
// turns out to wait for something else changes its status, which brings the next.
func (r *reconciler) nextInLine(ctx context.Context, op *opsv1alpha1.Operation) []reconcile.Request {
	var next []*opsv1alpha1.Operation
	if r.board.Turns().Binds(op) {
		next = r.board.NextAtEngine(r.clock.Now())
	}
	// All who wait for a FleetOperation are woken when the cache first shows it, and when it goes.
	if fleetOp, _ := readFleet(ctx, r.cache, op); fleetOp != nil {
		next = append(next, r.board.NextInFleet(fleetOp)...)
	}
	var requests []reconcile.Request
	for _, other := range next {
		if other.Spec.Engine == r.engine.Name() {
			requests = append(requests, requestFor(other))
		}
	}
	return requests
}

func (r *reconciler) forFleet(_ context.Context, fleetOp client.Object) []reconcile.Request {
	return r.requests(byFleet, string(fleetOp.GetUID()), isWaiting)
}

// fleetSummary is the part of a FleetOperation that the gate depends on. It leaves out the counts that move with each Operation.
type fleetSummary struct {
	uid              types.UID
	generation, run  int64
	deleting, halted bool
}

func fleetSummaryOf(fleetOp *opsv1alpha1.FleetOperation) fleetSummary {
	return fleetSummary{
		uid: fleetOp.UID, generation: fleetOp.Generation, run: startgate.CurrentRun(fleetOp),
		deleting: fleetOp.DeletionTimestamp != nil, halted: fleet.Halts(&fleetOp.Spec, fleetOp.Status.Counts.Failed),
	}
}

func fleetChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		old, wasFleet := e.ObjectOld.(*opsv1alpha1.FleetOperation)
		fleetOp, isFleet := e.ObjectNew.(*opsv1alpha1.FleetOperation)
		return wasFleet && isFleet && fleetSummaryOf(old) != fleetSummaryOf(fleetOp)
	}}
}
