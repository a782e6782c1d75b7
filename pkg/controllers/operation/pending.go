package operation

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// stillWaiting reports, from the cache, whether an Operation waits for what its status already says.
func (r *reconciler) stillWaiting(ctx context.Context, cached *opsv1alpha1.Operation) (time.Duration, bool) {
	related, err := r.readRelatives(ctx, r.cache, cached)
	if err != nil || causeToEnd(cached, related, r.clock.Now()) != nil {
		return never, false
	}
	// Whatever else has come up can wait until it is next. That spares a long line a pass over its namespace for each.
	if isInLine(cached) {
		wait, err := r.waitInLine(ctx, r.cache, cached)
		return r.untilDeadline(cached), err == nil && isShown(wait, cached)
	}
	queue, err := r.readQueue(ctx, r.cache, cached, related.instance, r.operations.lookUp(byNamespace, cached.Namespace))
	if err != nil {
		return never, false
	}
	wait, after := r.firstWait(cached, queue)
	return after, isShown(wait, cached)
}

func isShown(wait *policy.Wait, op *opsv1alpha1.Operation) bool {
	return wait != nil && policy.BlockedReason(op) == wait.Reason && blockedMessage(op) == clean(wait.Message)
}

// pending ends, blocks or starts an Operation. Only live reads can let it start.
func (r *reconciler) pending(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	related, err := r.readRelatives(ctx, r.live, op)
	if err != nil {
		return never, err
	}
	if cause := causeToEnd(op, related, r.clock.Now()); cause != nil {
		return never, r.save(ctx, op, func(s status) { s.finish(*cause) })
	}
	queue, err := r.readQueue(ctx, r.live, op, related.instance, r.operations.lookUp(byNamespace, op.Namespace))
	if err != nil {
		return never, err
	}
	wait, after := r.firstWait(op, queue)
	// One that the engine has failed to check must pass that check first, or it would be first in line again and again.
	hasEngineError := policy.BlockedReason(op) == reasonEngineError
	if wait == nil && !hasEngineError {
		if isBlocked, err := r.blockInLine(ctx, op); isBlocked || err != nil {
			return r.untilDeadline(op), err
		}
	}
	if wait == nil {
		if queue.Operations, err = r.listRivals(ctx, op, opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning); err != nil {
			return never, err
		}
		// What finished just before the list may have changed the target.
		if related.instance, err = readTarget(ctx, r.live, op); err != nil || causeToEnd(op, related, r.clock.Now()) != nil {
			return atOnce, err
		}
		queue.Targets[related.instance.Name] = related.instance
		wait, after = r.firstWait(op, queue)
	}
	if wait != nil {
		return after, r.block(ctx, op, wait)
	}

	run, err := r.newRun(ctx, op, related.instance)
	if err != nil {
		return never, err
	}
	prepared, err := r.call(ctx, r.engine.Prepare, run)
	if err != nil {
		return never, r.showError(ctx, op, err)
	}
	if prepared.Outcome != engines.Running {
		return r.report(ctx, op, prepared)
	}
	if hasEngineError {
		if isBlocked, err := r.blockInLine(ctx, op); isBlocked || err != nil {
			return r.untilDeadline(op), err
		}
	}
	return r.begin(ctx, op, prepared)
}

func (r *reconciler) block(ctx context.Context, op *opsv1alpha1.Operation, wait *policy.Wait) error {
	return r.save(ctx, op, func(s status) { s.set(opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, wait.Reason, wait.Message) })
}

// blockInLine has an Operation wait for a slot or a turn, unless it is next.
func (r *reconciler) blockInLine(ctx context.Context, op *opsv1alpha1.Operation) (isBlocked bool, err error) {
	wait, err := r.waitInLine(ctx, r.live, op)
	if wait == nil {
		return false, err
	}
	return true, r.block(ctx, op, wait)
}

func (r *reconciler) untilDeadline(op *opsv1alpha1.Operation) time.Duration {
	if limit := deadline(op); !limit.IsZero() {
		return r.until(limit)
	}
	return never
}

// firstWait returns what an Operation waits for, if anything, and when time alone may change that.
func (r *reconciler) firstWait(op *opsv1alpha1.Operation, queue policy.Queue) (*policy.Wait, time.Duration) {
	waits := queue.Waits(op, engines.Missing(r.engine, r.served))
	// Backups go on: they can be restored once the engine is upgraded, and are better than none.
	if shortfall := r.shortfall(op.Spec.Engine); shortfall != "" && op.Spec.Type == opsv1alpha1.TypeRestore {
		tooOld := policy.Wait{Reason: opsv1alpha1.ReasonDependencyMissing, Message: "engine " + string(op.Spec.Engine) + " " + shortfall}
		waits = append([]policy.Wait{tooOld}, waits...)
	}
	if len(waits) == 0 {
		return nil, never
	}
	after := r.untilDeadline(op)
	if end := waits[0].Until; !end.IsZero() {
		after = sooner(after, r.until(end))
	}
	// One ahead can lose its place with no change to its status, as when its window closes.
	if waits[0].Reason == opsv1alpha1.ReasonConflictingOperation {
		after = sooner(after, resync)
	}
	return &waits[0], after
}
