package operation

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// timeoutStart returns the time from which a running Operation's timeout counts.
func timeoutStart(op *opsv1alpha1.Operation) *metav1.Time {
	start := policy.TimeoutStart(op)
	if moved := executionOf(&op.Status).TimeoutCountsFrom; start.Before(moved) {
		return moved
	}
	return start
}

func awaitsTurn(op *opsv1alpha1.Operation) bool {
	return policy.BlockedReason(op) == opsv1alpha1.ReasonEngineBusy
}

// pauseTimeout stops a running Operation's timeout while a child waits for its turn at an engine, and lets it go on afterwards.
// A workflow is not stopped by its children, and so gets no such time.
func (r *reconciler) pauseTimeout(ctx context.Context, op *opsv1alpha1.Operation) error {
	mustPause := op.Status.ServiceAccountName == "" && slices.ContainsFunc(r.operations.lookUp(byParent, string(op.UID)), awaitsTurn)
	pausedAt := executionOf(&op.Status).TimeoutPausedAt
	if isPaused := pausedAt != nil; isPaused == mustPause {
		return nil
	}
	return r.save(ctx, op, func(s status) {
		if mustPause {
			s.Execution.TimeoutPausedAt = &s.now
			return
		}
		s.Execution.TimeoutPausedAt = nil
		if start := timeoutStart(op); start != nil {
			s.Execution.TimeoutCountsFrom = new(metav1.NewTime(start.Add(s.now.Sub(pausedAt.Time))))
		}
	})
}
