package operation

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// running starts, observes or stops the work of an Operation that was current at readAt.
func (r *reconciler) running(ctx context.Context, op *opsv1alpha1.Operation, readAt time.Time) (time.Duration, error) {
	if op.Status.Admitted == nil {
		return never, r.save(ctx, op, func(s status) { s.finish(*causeToEnd(op, surroundings{}, r.clock.Now())) })
	}
	if wait, err := r.takeOver(ctx, op); err != nil || wait > never {
		return wait, err
	}
	if r.claimed(op) {
		if unsaved := r.starts.of(op).result; unsaved != nil {
			return r.reportStart(ctx, op, *unsaved)
		}
	}
	around, err := readSurroundings(ctx, r.live, op)
	if err != nil {
		return never, err
	}
	if cause := causeToEnd(op, around, r.clock.Now()); cause != nil && recordedCause(op) == nil {
		if err := r.save(ctx, op, func(s status) { s.set(string(cause.phase), metav1.ConditionUnknown, cause.reason, cause.message) }); err != nil {
			return never, err
		}
	}
	run, err := r.newRun(ctx, op, around.instance)
	switch {
	case err != nil:
		return never, err
	case recordedCause(op) != nil:
		return r.stop(ctx, run)
	case r.claimed(op):
		return r.start(ctx, run, readAt)
	}
	result, err := r.call(ctx, r.engine.Observe, run)
	if err != nil {
		return never, err
	}
	after, err := r.report(ctx, op, result)
	if limit := deadline(op); !limit.IsZero() && after > never {
		after = sooner(after, r.until(limit))
	}
	return after, err
}

// stop keeps the Operation Running, and so in its place, until the engine has stopped.
func (r *reconciler) stop(ctx context.Context, run engines.Run) (time.Duration, error) {
	op := run.Operation
	result, stopErr := r.call(ctx, r.engine.Stop, run)
	if stopErr == nil && result.Outcome != engines.Running {
		return r.report(ctx, op, result)
	}
	why, err := r.reasonToLetGo(ctx, op, stopCondition(op).LastTransitionTime.Time)
	if err != nil {
		return never, errors.Join(stopErr, err)
	}
	if why != "" {
		end := recordedCause(op)
		end.message += ". " + r.letGo(ctx, op, why, "may still be at work")
		return never, r.save(ctx, op, func(s status) { s.finish(*end) })
	}
	if stopErr != nil {
		return never, stopErr
	}
	after, err := r.report(ctx, op, result)
	return sooner(after, maxBackoff), err
}

// report stores an engine's answer, and returns when to ask again.
func (r *reconciler) report(ctx context.Context, op *opsv1alpha1.Operation, result engines.Result) (time.Duration, error) {
	checkpoint, err := encodeCheckpoint(result)
	if err != nil {
		return never, err
	}
	if result.Outcome != engines.Running {
		end := endingOf(result, recordedCause(op))
		return never, r.save(ctx, op, func(s status) {
			s.record(result, checkpoint)
			s.finish(end)
		})
	}
	after := sooner(result.RecheckAfter, recheck)
	err = r.save(ctx, op, func(s status) {
		if s.record(result, checkpoint) {
			after = atOnce
		}
		s.set(opsv1alpha1.ConditionRunning, metav1.ConditionTrue, cleanReason(result.Reason, reasonInProgress), result.Message)
	})
	return after, err
}

// endingOf believes the engine: work that finished before it could be stopped has succeeded or failed.
func endingOf(result engines.Result, cause *ending) ending {
	phase := opsv1alpha1.PhaseFailed
	switch {
	case result.Outcome == engines.Succeeded:
		phase = opsv1alpha1.PhaseSucceeded
	case result.Outcome == engines.Stopped && cause != nil:
		return ending{cause.phase, cause.reason, cause.message + ". " + cmp.Or(result.Message, "The work was stopped")}
	}
	return ending{phase, cleanReason(result.Reason, string(phase)), result.Message}
}
