package operation

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ending is a final phase, and why.
type ending struct {
	phase           opsv1alpha1.OperationPhase
	reason, message string
}

func cancelled(reason, format string, args ...any) *ending {
	return &ending{opsv1alpha1.PhaseCancelled, reason, fmt.Sprintf(format, args...)}
}

func failed(reason, format string, args ...any) *ending {
	return &ending{opsv1alpha1.PhaseFailed, reason, fmt.Sprintf(format, args...)}
}

// causeToEnd returns why an unfinished Operation must not go on, if it must not.
func causeToEnd(op *opsv1alpha1.Operation, around surroundings, now time.Time) *ending {
	target := op.Spec.TargetRef.Name
	switch {
	case pending(op) && policy.Restored(op):
		return failed(reasonRestored, "This Operation was restored from a backup, and is never run again")
	case op.Status.Admitted == nil:
		return failed(reasonNotAdmitted, "This Operation has no status.admitted to run from; create it again")
	case policy.Denied(op):
		return cancelled(reasonDenied, "Denied by %s", op.Spec.Approvals.ApprovedBy)
	case op.Spec.CancelRequested():
		return cancelled(reasonCancelRequested, "Cancelled through spec.cancel")
	case op.DeletionTimestamp != nil:
		return cancelled(reasonDeleted, "The Operation is being deleted")
	case around.instance != nil && around.instance.UID != op.Status.Admitted.TargetUID:
		return failed(opsv1alpha1.ReasonTargetReplaced, "ApplicationInstance %s was deleted and created again since this Operation was admitted", target)
	case around.instance == nil || around.instance.DeletionTimestamp != nil:
		return cancelled(reasonTargetDeleted, "ApplicationInstance %s was deleted", target)
	case policy.ParentUID(op) != "" && calledOff(op, around.parent):
		return cancelled(reasonParentStopped, "The Operation that this one is a step of was stopped")
	}
	if limit := deadline(op); limit.IsZero() || now.Before(limit) {
		return nil
	}
	if !pending(op) {
		return failed(reasonTimedOut, "The work did not finish within %s", op.Status.Admitted.Timeout)
	}
	end := failed(reasonWaitTimedOut, "The Operation could not start within %s", op.Spec.WaitTimeout)
	if wait := blockedMessage(op); wait != "" {
		end.message += ": " + wait
	}
	return end
}

// calledOff reports whether a child must end with its parent. Only success lets it go on alone.
func calledOff(child, parent *opsv1alpha1.Operation) bool {
	if parent == nil || parent.UID != policy.ParentUID(child) {
		return true
	}
	if parent.Status.Phase.Terminal() {
		return parent.Status.Phase != opsv1alpha1.PhaseSucceeded
	}
	return parent.Spec.CancelRequested() || parent.DeletionTimestamp != nil || recordedCause(parent) != nil
}

// deadline returns when the current phase has lasted too long, or zero.
func deadline(op *opsv1alpha1.Operation) time.Time {
	since, limit := &op.CreationTimestamp, op.Spec.WaitTimeout.Value()
	if !pending(op) {
		since, limit = op.Status.StartedAt, op.Status.Admitted.Timeout.Value()
	}
	if since == nil || limit <= 0 {
		return time.Time{}
	}
	// Stored times are cut to the second, which must not shorten the limit.
	return since.Add(limit).Add(time.Second)
}

// stopCondition returns the condition that is Unknown while the engine is being stopped.
// It keeps the first cause: a timeout stays a timeout when a cancellation follows.
func stopCondition(op *opsv1alpha1.Operation) *metav1.Condition {
	for _, name := range []string{opsv1alpha1.ConditionCancelled, opsv1alpha1.ConditionFailed} {
		if condition := meta.FindStatusCondition(op.Status.Conditions, name); condition != nil && condition.Status == metav1.ConditionUnknown {
			return condition
		}
	}
	return nil
}

func recordedCause(op *opsv1alpha1.Operation) *ending {
	if condition := stopCondition(op); condition != nil {
		return &ending{opsv1alpha1.OperationPhase(condition.Type), condition.Reason, condition.Message}
	}
	return nil
}
