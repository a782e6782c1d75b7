package operation

import (
	"context"
	"fmt"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Work never starts beside work that it conflicts with, and a command never starts twice:
//
//  1. A process takes the start lease in the optimistic write that makes an Operation Running.
//     Only the lease's holder calls Start.
//  2. It then looks for a conflict once more. Of two leaders that took the leases of conflicting
//     Operations at the same moment, at least one sees the other and gives up.
//  3. It may call Start only within startWindow of a read that showed its lease. A process that
//     finds another's lease revokes it, and waits out that window before it touches the work.
//     So a paused leader that wakes up starts nothing behind its successor.
const (
	startWindow = 20 * time.Second
	// takeoverWait adds a margin for requests in flight, and for the clocks of two machines.
	takeoverWait = startWindow + 10*time.Second
)

// begin moves a prepared Operation to Running, and starts it.
func (r *reconciler) begin(ctx context.Context, op *opsv1alpha1.Operation, prepared engines.Result) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return never, err
	}
	// A shutdown between taking the lease and Start would cost a takeover, and for a command the Operation.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	leasedAt := time.Now()
	switch wait, err := r.moveToRunning(ctx, op, prepared); {
	case wait != nil:
		// The board had seen room. It will catch up, unless the room is kept for a start that never happens.
		return sooner(r.untilDeadline(op), maxBackoff), r.block(ctx, op, wait)
	case err != nil || isWaiting(op):
		return atOnce, err
	}
	r.memory.of(op).tookLease = true
	return r.running(ctx, op, leasedAt)
}

// moveToRunning leaves the Operation pending if a conflicting one has begun during Prepare, or if it returns a wait.
func (r *reconciler) moveToRunning(ctx context.Context, op *opsv1alpha1.Operation, prepared engines.Result) (*policy.Wait, error) {
	checkpoint, err := encodeCheckpoint(prepared)
	if err != nil {
		return nil, err
	}
	r.namespaces.LockKey(op.Namespace)
	// Unlocking a hashed mutex can't fail.
	defer func() { _ = r.namespaces.UnlockKey(op.Namespace) }()
	if other, err := r.runningConflict(ctx, op); err != nil || other != nil {
		return nil, err
	}
	return r.passGate(ctx, op, func() error {
		return r.save(ctx, op, func(s status) {
			s.record(prepared, checkpoint)
			s.Phase, s.StartedAt = opsv1alpha1.PhaseRunning, &s.now
			s.Execution = &opsv1alpha1.Execution{StartLease: &opsv1alpha1.StartLease{Holder: r.identity}}
			s.unblock()
		})
	})
}

func (r *reconciler) runningConflict(ctx context.Context, op *opsv1alpha1.Operation) (*opsv1alpha1.Operation, error) {
	running, err := r.listRivals(ctx, op, opsv1alpha1.PhaseRunning)
	return policy.RunningConflict(op, running), err
}

// holdsLease reports whether this process may start an Operation.
func (r *reconciler) holdsLease(op *opsv1alpha1.Operation) bool {
	if classify(&op.Status) != stateStarting {
		return false
	}
	holder := executionOf(&op.Status).StartLease.Holder
	return holder == r.identity || holder == unnamedHolder && r.memory.of(op).tookLease
}

// start calls Start for an Operation that was read at readAt, with this process's lease.
func (r *reconciler) start(ctx context.Context, run engines.Run, readAt time.Time) (time.Duration, error) {
	op, memory := run.Operation, r.memory.of(run.Operation)
	if !memory.hasNoConflict {
		other, err := r.runningConflict(ctx, op)
		if err != nil {
			return never, err
		}
		// After a takeover the work may have begun, so it is stopped and not simply left.
		if other != nil {
			return atOnce, r.requestStop(ctx, op, failed(opsv1alpha1.ReasonConflictingOperation,
				"Operation %s began at the same moment, during a change of controllers; create this Operation again", other.Name))
		}
		memory.hasNoConflict = true
	}
	window, cancel := context.WithDeadline(ctx, readAt.Add(startWindow))
	defer cancel()
	if err := window.Err(); err != nil {
		return never, fmt.Errorf("the start lease must be read again: %w", err)
	}
	method := r.engine.Start
	// An earlier call got through, though its answer was lost. Another would find no object, and create a second.
	if !r.engine.SafeToRepeat() && r.memory.hasLostObject(op) {
		method = r.engine.Observe
	}
	result, err := r.call(window, method, run)
	if err != nil {
		return never, r.showError(ctx, op, err)
	}
	memory.startResult = &result
	return r.reportStart(ctx, op, result)
}

// reportStart stores Start's answer. Observe follows at once, in case a change came before the watch could tell.
func (r *reconciler) reportStart(ctx context.Context, op *opsv1alpha1.Operation, result engines.Result) (time.Duration, error) {
	_, err := r.report(ctx, op, result)
	return atOnce, err
}

// revokeLease takes the start lease from the process that holds it.
func (r *reconciler) revokeLease(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	return takeoverWait, r.save(ctx, op, func(s status) { s.Execution.StartLease.RevokedAt = &s.now })
}

// takeoverTime is when a Start by the holder of a revoked lease can no longer arrive.
func takeoverTime(op *opsv1alpha1.Operation) time.Time {
	return periodEnd(executionOf(&op.Status).StartLease.RevokedAt, takeoverWait)
}

// takeOver goes on with work that may or may not have begun. What is safe to repeat is started again.
// A command is followed if it exists, and otherwise given up, since it may have run and been deleted.
func (r *reconciler) takeOver(ctx context.Context, run engines.Run) (time.Duration, error) {
	op := run.Operation
	if r.engine.SafeToRepeat() {
		r.memory.forget(requestFor(op).NamespacedName)
		return atOnce, r.save(ctx, op, func(s status) { s.Execution.StartLease = &opsv1alpha1.StartLease{Holder: r.identity} })
	}
	result, err := r.call(ctx, r.engine.Observe, run)
	if err != nil {
		return never, r.showError(ctx, op, err)
	}
	if result.Outcome == engines.Failed && result.Reason == opsv1alpha1.ReasonExternalDeletion {
		result = engines.Report(engines.Failed, reasonStartInterrupted, "The controller was interrupted as it started the work, and %s "+
			"does not exist. Most likely nothing ran, but a command is never started twice; create a new Operation", r.describeWork(op))
	}
	return r.reportStart(ctx, op, result)
}
