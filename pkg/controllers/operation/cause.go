package operation

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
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
func causeToEnd(op *opsv1alpha1.Operation, related relatives, now time.Time) *ending {
	target := op.Spec.TargetRef.Name
	switch {
	case isWaiting(op) && policy.Restored(op):
		return failed(reasonRestored, "This Operation was restored from a backup, and is never run again")
	case op.Status.Admitted == nil:
		return failed(reasonNotAdmitted, "This Operation has no status.admitted to run from; create it again")
	case policy.Denied(op):
		return cancelled(reasonDenied, "Denied by %s", op.Spec.Approvals.ApprovedBy)
	case op.Spec.CancelRequested():
		return cancelled(reasonCancelRequested, "Cancelled through spec.cancel")
	case op.DeletionTimestamp != nil:
		return cancelled(reasonDeleted, "The Operation is being deleted")
	case related.instance != nil && related.instance.UID != op.Status.Admitted.TargetUID:
		return failed(opsv1alpha1.ReasonTargetReplaced, "ApplicationInstance %s was deleted and created again since this Operation was admitted", target)
	case related.instance == nil || related.instance.DeletionTimestamp != nil:
		return cancelled(reasonTargetDeleted, "ApplicationInstance %s was deleted", target)
	case claims.StartsInstance(op) && !claims.IsDataInPlace(op) && related.instance.Spec.RestoreFrom == nil:
		return cancelled(reasonRestoreFromRemoved, "spec.restoreFrom was removed from ApplicationInstance %s", target)
	case policy.ParentUID(op) != "" && stopsItsChildren(related.parent):
		return cancelled(reasonParentStopped, "This Operation's parent was stopped")
	}
	if limit := deadline(op); limit.IsZero() || now.Before(limit) {
		return nil
	}
	if !isWaiting(op) {
		end := failed(reasonTimedOut, "The work did not finish within %s", op.Status.Admitted.Timeout)
		if last := runningCondition(&op.Status).Message; last != "" {
			end.message += " (" + oneline.Of(last, maxMessage/3) + ")"
		}
		return end
	}
	end := failed(reasonWaitTimedOut, "The Operation could not start within %s", op.Spec.WaitTimeout)
	if wait := blockedMessage(op); wait != "" {
		end.message += ": " + wait
	}
	return end
}

// deadline returns when an Operation has waited or run for too long, or zero if no limit applies.
func deadline(op *opsv1alpha1.Operation) time.Time {
	switch state := classify(&op.Status); {
	case state == stateWaiting:
		return periodEnd(&op.CreationTimestamp, op.Spec.WaitTimeout.Value())
	case state == stateFinished || state == stateUndoing:
		return time.Time{}
	case op.Status.Execution == nil:
		// The first release didn't record that it was undoing the work, so the engine is asked first.
		return time.Time{}
	case op.Status.Execution.TimeoutPausedAt != nil:
		return time.Time{}
	}
	return periodEnd(timeoutStart(op), op.Status.Admitted.Timeout.Value())
}

// periodEnd returns when a period that began at a stored time ends, or zero if either is unset.
func periodEnd(start *metav1.Time, period time.Duration) time.Time {
	if start == nil || period <= 0 {
		return time.Time{}
	}
	// Stored times are cut to the second, which must not shorten the period.
	return start.Add(period).Add(time.Second)
}
