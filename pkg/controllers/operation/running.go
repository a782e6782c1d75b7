package operation

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// running starts, observes or stops the work of an Operation that was current at readAt.
func (r *reconciler) running(ctx context.Context, op *opsv1alpha1.Operation, readAt time.Time) (time.Duration, error) {
	switch state := classify(&op.Status); {
	case op.Status.Admitted == nil:
		return never, r.save(ctx, op, func(s status) { s.finish(*causeToEnd(op, relatives{}, r.clock.Now())) })
	case state == stateStarting && !r.holdsLease(op):
		return r.revokeLease(ctx, op)
	case state == stateStarting && r.memory.of(op).startResult != nil:
		return r.reportStart(ctx, op, *r.memory.of(op).startResult)
	case r.memory.of(op).success != nil:
		return r.report(ctx, op, r.memory.of(op).success.result)
	case state == stateTakingOver && r.clock.Now().Before(takeoverTime(op)):
		return r.until(takeoverTime(op)), nil
	}

	if err := r.pauseTimeout(ctx, op); err != nil {
		return never, err
	}
	related, err := r.readRelatives(ctx, r.live, op)
	if err != nil {
		return never, err
	}
	if cause := causeToEnd(op, related, r.clock.Now()); cause != nil && stopRequest(op) == nil {
		if err := r.requestStop(ctx, op, cause); err != nil {
			return never, err
		}
	}
	run, err := r.newRun(ctx, op, related.instance)
	switch state := classify(&op.Status); {
	case err != nil:
		return never, err
	case stopRequest(op) != nil:
		return r.stop(ctx, run)
	case state == stateStarting:
		return r.start(ctx, run, readAt)
	case state == stateTakingOver:
		return r.takeOver(ctx, run)
	}
	return r.observe(ctx, run)
}

func (r *reconciler) observe(ctx context.Context, run engines.Run) (time.Duration, error) {
	op := run.Operation
	result, err := r.call(ctx, r.engine.Observe, run)
	if err != nil {
		return never, r.showError(ctx, op, err)
	}
	wait, err := r.report(ctx, op, result)
	return sooner(wait, r.untilDeadline(op)), err
}

func (r *reconciler) requestStop(ctx context.Context, op *opsv1alpha1.Operation, cause *ending) error {
	return r.save(ctx, op, func(s status) {
		s.Execution.Stop = &opsv1alpha1.StopRequest{Phase: cause.phase, Reason: cause.reason, Message: clean(cause.message), RequestedAt: s.now}
	})
}

// stop keeps the Operation Running, and so in its place in the queue, until the engine has stopped.
func (r *reconciler) stop(ctx context.Context, run engines.Run) (time.Duration, error) {
	op, request := run.Operation, stopRequest(run.Operation)
	result, stopErr := r.call(ctx, r.engine.Stop, run)
	wait := never
	if stopErr == nil {
		var err error
		if wait, err = r.report(ctx, op, result); err != nil || op.Status.Phase.Terminal() {
			return wait, err
		}
	}
	why, err := r.reasonToAbandon(ctx, op, request.RequestedAt.Time, stopErr)
	switch {
	case err != nil:
		return never, errors.Join(stopErr, err)
	case why != "":
		end := ending{request.Phase, request.Reason, request.Message + ". " + r.announceAbandoned(ctx, op, why, "may still be at work")}
		return never, r.save(ctx, op, func(s status) { s.finish(end) })
	case stopErr != nil:
		return never, r.showError(ctx, op, stopErr)
	}
	return sooner(wait, maxBackoff), nil
}

// report stores an engine's answer, and returns when to ask again.
func (r *reconciler) report(ctx context.Context, op *opsv1alpha1.Operation, result engines.Result) (time.Duration, error) {
	checkpoint, err := encodeCheckpoint(result)
	if err != nil {
		return never, err
	}
	if r.awaitsPoint(ctx, op, result) {
		result.Outcome, result.Reason, result.RecheckAfter = engines.Running, reasonAwaitingPoint, pointPoll
		result.Message = "The backup is made; waiting for its RestorePoint"
	}
	if result.Outcome != engines.Running {
		end := endingOf(result, stopRequest(op))
		return never, r.save(ctx, op, func(s status) {
			s.record(result, checkpoint)
			s.finish(end)
		})
	}
	wait := sooner(result.RecheckAfter, resync)
	err = r.save(ctx, op, func(s status) {
		if checkpointMoved := s.record(result, checkpoint); checkpointMoved {
			wait = atOnce
		}
		s.Execution.StartLease = nil
		if result.Undoing {
			s.Execution.UndoingSince = cmp.Or(s.Execution.UndoingSince, &s.now)
		}
		s.setRunning(cleanReason(result.Reason, reasonInProgress), result.Message)
	})
	return wait, err
}

// endingOf believes the engine: work that finished before it could be stopped has succeeded or failed.
func endingOf(result engines.Result, stop *opsv1alpha1.StopRequest) ending {
	phase := opsv1alpha1.PhaseFailed
	switch {
	case result.Outcome == engines.Succeeded:
		phase = opsv1alpha1.PhaseSucceeded
	case result.Outcome == engines.Stopped && stop != nil:
		return ending{stop.Phase, stop.Reason, stop.Message + ". " + cmp.Or(result.Message, "The work was stopped")}
	}
	return ending{phase, cleanReason(result.Reason, string(phase)), result.Message}
}
