package operation

import (
	"context"
	"fmt"
	"math"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// readFleet returns nil for an Operation that takes no slot, or whose FleetOperation is gone.
func readFleet(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (*opsv1alpha1.FleetOperation, error) {
	if !startgate.TakesSlot(op) {
		return nil, nil
	}
	fleetOp, err := read[opsv1alpha1.FleetOperation](ctx, reader, "", op.Status.Admitted.Fleet.Name)
	if fleetOp == nil || fleetOp.UID != fleet.UIDOf(op) {
		return nil, err
	}
	return fleetOp, nil
}

// waitInLine returns the slot or the turn that the board has an Operation wait for, or nil.
func (r *reconciler) waitInLine(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (*policy.Wait, error) {
	fleetOp, err := readFleet(ctx, reader, op)
	if err != nil {
		return nil, err
	}
	return r.board.Wait(op, fleetOp, r.clock.Now()), nil
}

// isInLine reports whether an Operation's status says that it waits for a slot or a turn.
func isInLine(op *opsv1alpha1.Operation) bool {
	return policy.WaitsForFleet(op) || policy.BlockedReason(op) == opsv1alpha1.ReasonEngineBusy
}

// passGate calls start, which must write the phase Running, if the store shows room for an Operation. Otherwise it returns the wait.
func (r *reconciler) passGate(ctx context.Context, op *opsv1alpha1.Operation, start func() error) (*policy.Wait, error) {
	if !r.board.Binds(op) {
		return nil, start()
	}
	r.gate.Lock()
	defer r.gate.Unlock()
	// An Operation moves from the announcements to Running to Failed, so read in this order none is missed.
	announced, err := r.readAnnouncements(ctx)
	if err != nil {
		return nil, err
	}
	if wait, err := r.waitForRoom(ctx, op, announced.others(op)); wait != nil || err != nil {
		return wait, err
	}
	if err := r.announceStart(ctx, announced, op); err != nil {
		return nil, err
	}
	return nil, start()
}

// waitForRoom counts what is stored. Starting holds the Operations whose write of the phase Running may still arrive.
func (r *reconciler) waitForRoom(ctx context.Context, op *opsv1alpha1.Operation, starting []*opsv1alpha1.Operation) (*policy.Wait, error) {
	if startgate.TakesSlot(op) {
		if wait, err := r.waitForFleet(ctx, op, starting); wait != nil || err != nil {
			return wait, err
		}
	}
	if !r.board.Turns().Binds(op) {
		return nil, nil
	}
	running, err := r.listRunningAtEngine(ctx)
	if err != nil {
		return nil, err
	}
	return r.board.Turns().Await(op, withStarting(running, starting), r.clock.Now()), nil
}

func (r *reconciler) waitForFleet(ctx context.Context, op *opsv1alpha1.Operation, starting []*opsv1alpha1.Operation) (*policy.Wait, error) {
	ofFleet := client.MatchingLabels{opsv1alpha1.FleetOperationLabel: string(fleet.UIDOf(op))}
	running, err := r.listEverywhere(ctx, inPhase(opsv1alpha1.PhaseRunning), ofFleet)
	if err != nil {
		return nil, err
	}
	fleetOp, err := readFleet(ctx, r.live, op)
	if err != nil {
		return nil, err
	}
	// Failed soaks are left to the board and the FleetOperation's status, since counting them takes a list of all that has succeeded.
	failures := startgate.Failures{}
	if canHalt := fleetOp != nil && fleet.Halts(&fleetOp.Spec, math.MaxInt32); canHalt {
		failed, err := r.listEverywhere(ctx, inPhase(opsv1alpha1.PhaseFailed), ofFleet)
		if err != nil {
			return nil, err
		}
		for _, other := range failed {
			if fleet.CountsAsFailure(other) {
				failures[fleet.RunOf(other)]++
			}
		}
	}
	if wait := startgate.Paused(op, fleetOp, failures); wait != nil {
		return wait, nil
	}
	return startgate.AwaitSlot(fleetOp, withStarting(running, starting)), nil
}

// mayPause answers engines.Run.MayPause.
func (r *reconciler) mayPause(ctx context.Context, op *opsv1alpha1.Operation) (bool, error) {
	if !r.board.Turns().Binds(op) {
		return true, nil
	}
	running, err := r.listRunningAtEngine(ctx)
	return err == nil && r.board.Turns().MayPause(op, running, r.clock.Now()), err
}

func withStarting(running, starting []*opsv1alpha1.Operation) []*opsv1alpha1.Operation {
	for _, op := range starting {
		if !slices.ContainsFunc(running, func(other *opsv1alpha1.Operation) bool { return other.UID == op.UID }) {
			running = append(running, op)
		}
	}
	return running
}

func inPhase(phase opsv1alpha1.OperationPhase) client.MatchingFields {
	return client.MatchingFields{"status.phase": string(phase)}
}

func (r *reconciler) listRunningAtEngine(ctx context.Context) ([]*opsv1alpha1.Operation, error) {
	selector := inPhase(opsv1alpha1.PhaseRunning)
	selector["spec.engine"] = string(r.engine.Name())
	return r.listEverywhere(ctx, selector)
}

func (r *reconciler) listEverywhere(ctx context.Context, options ...client.ListOption) ([]*opsv1alpha1.Operation, error) {
	var list opsv1alpha1.OperationList
	if err := r.live.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing the Operations of all namespaces: %w", err)
	}
	return policy.Pointers(list.Items), nil
}
