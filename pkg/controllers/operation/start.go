package operation

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Work starts at most once, and never beside work that it conflicts with:
//
//  1. A process claims an Operation by the optimistic write that makes it Running. The
//     Running condition names the process, and no other ever calls Start.
//  2. It then looks for a conflict once more. Of two leaders that claimed conflicting
//     Operations at the same moment, at least one sees the other and gives up.
//  3. It may call Start only within startWindow of a read that showed its claim. A process
//     that finds another's claim revokes it, and outwaits that window before it believes
//     the engine. So a paused leader that wakes up starts nothing behind its successor.
const (
	startWindow  = 20 * time.Second
	takeoverWait = startWindow + 10*time.Second
)

// start is what a process remembers between a claim and the engine's first stored report.
type start struct {
	uid types.UID
	// cleared is set once the second look has found no conflict.
	cleared bool
	// result is Start's answer. While it is set, Start isn't called again.
	result *engines.Result
	// revoked is when this process first knew another's claim to be revoked.
	revoked time.Time
}

type starts struct {
	byKey sync.Map
	// deleted holds, by key, the UID of each unfinished Operation that has lost an engine object.
	deleted sync.Map
}

// of returns an Operation's record. Only the worker that holds the Operation uses it.
func (s *starts) of(op *opsv1alpha1.Operation) *start {
	key := client.ObjectKeyFromObject(op)
	stored, _ := s.byKey.Load(key)
	record, ok := stored.(*start)
	if !ok || record.uid != op.UID {
		record = &start{uid: op.UID}
		s.byKey.Store(key, record)
	}
	return record
}

func (s *starts) forget(key types.NamespacedName) {
	s.byKey.Delete(key)
	s.deleted.Delete(key)
}

func (r *reconciler) claimMessage() string {
	return fmt.Sprintf("Controller %s is starting the work", r.identity)
}

// claim moves a prepared Operation to Running, and starts it.
func (r *reconciler) claim(ctx context.Context, op *opsv1alpha1.Operation, prepared engines.Result) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return never, err
	}
	// A shutdown between the claim and Start would cost the requester the Operation.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	claimedAt := time.Now()
	if err := r.moveToRunning(ctx, op, prepared); err != nil || pending(op) {
		return atOnce, err
	}
	return r.running(ctx, op, claimedAt)
}

// moveToRunning leaves the Operation pending if a conflicting one has begun during Prepare.
func (r *reconciler) moveToRunning(ctx context.Context, op *opsv1alpha1.Operation, prepared engines.Result) error {
	checkpoint, err := encodeCheckpoint(prepared)
	if err != nil {
		return err
	}
	r.namespaces.LockKey(op.Namespace)
	// Unlocking a hashed mutex can't fail.
	defer func() { _ = r.namespaces.UnlockKey(op.Namespace) }()
	if other, err := r.runningConflict(ctx, op); err != nil || other != nil {
		return err
	}
	return r.save(ctx, op, func(s status) {
		s.record(prepared, checkpoint)
		s.Phase, s.StartedAt = opsv1alpha1.PhaseRunning, &s.now
		s.unblock()
		s.set(opsv1alpha1.ConditionRunning, metav1.ConditionTrue, reasonStartingEngine, r.claimMessage())
	})
}

func (r *reconciler) runningConflict(ctx context.Context, op *opsv1alpha1.Operation) (*opsv1alpha1.Operation, error) {
	running, err := r.listRivals(ctx, op, opsv1alpha1.PhaseRunning)
	return policy.RunningConflict(op, running), err
}

// claimed reports whether an Operation carries this process's claim.
func (r *reconciler) claimed(op *opsv1alpha1.Operation) bool {
	condition := meta.FindStatusCondition(op.Status.Conditions, opsv1alpha1.ConditionRunning)
	return condition != nil && condition.Reason == reasonStartingEngine && condition.Message == r.claimMessage()
}

// start calls Start for an Operation whose claim was seen to stand at readAt.
func (r *reconciler) start(ctx context.Context, run engines.Run, readAt time.Time) (time.Duration, error) {
	op, record := run.Operation, r.starts.of(run.Operation)
	if !record.cleared {
		other, err := r.runningConflict(ctx, op)
		if err != nil {
			return never, err
		}
		if other != nil {
			return never, r.save(ctx, op, func(s status) {
				s.finish(*failed(opsv1alpha1.ReasonConflictingOperation,
					"Operation %s began at the same moment, during a change of controllers. Nothing was started; create this Operation again", other.Name))
			})
		}
		record.cleared = true
	}
	window, cancel := context.WithDeadline(ctx, readAt.Add(startWindow))
	defer cancel()
	if err := window.Err(); err != nil {
		return never, fmt.Errorf("the claim must be read again: %w", err)
	}
	method := r.engine.Start
	// An earlier call got through, though its answer was lost. Another would find no object, and create a second.
	if uid, _ := r.starts.deleted.Load(client.ObjectKeyFromObject(op)); uid == op.UID {
		method = r.engine.Observe
	}
	result, err := r.call(window, method, run)
	if err != nil {
		return never, err
	}
	record.result = &result
	return r.reportStart(ctx, op, result)
}

// reportStart stores Start's answer. Observe follows at once, in case a change came before the watch could tell.
func (r *reconciler) reportStart(ctx context.Context, op *opsv1alpha1.Operation, result engines.Result) (time.Duration, error) {
	_, err := r.report(ctx, op, result)
	return atOnce, err
}

// takeOver revokes another process's claim, and returns how long its Start could still arrive.
func (r *reconciler) takeOver(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	condition := meta.FindStatusCondition(op.Status.Conditions, opsv1alpha1.ConditionRunning)
	if condition == nil || r.claimed(op) || condition.Reason != reasonStartingEngine && condition.Reason != reasonTakingOver {
		return never, nil
	}
	if err := r.save(ctx, op, func(s status) {
		s.set(opsv1alpha1.ConditionRunning, metav1.ConditionTrue, reasonTakingOver, "The controller was interrupted as it started the work; waiting to see whether the work began")
	}); err != nil {
		return never, err
	}
	record := r.starts.of(op)
	if record.revoked.IsZero() {
		record.revoked = r.clock.Now()
	}
	return max(takeoverWait-r.clock.Since(record.revoked), never), nil
}
