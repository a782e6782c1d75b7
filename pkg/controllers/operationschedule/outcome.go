package operationschedule

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// outcomeOf returns the condition that says how the last Operation ended. It is empty if none has.
func outcomeOf(schedule *opsv1alpha1.OperationSchedule) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(schedule.Status.Conditions, opsv1alpha1.ConditionLastOperationSucceeded), metav1.Condition{})
}

// recordOutcome notes how the newest finished Operation ended. The note outlasts that Operation,
// which a history limit or a TTL may delete and so leave an older one as the newest.
func (r *reconciler) recordOutcome(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation) error {
	outcome := outcomeOf(schedule)
	if last := newestFinished(history); last != nil && isNews(schedule, last) {
		outcome = metav1.Condition{
			Type: opsv1alpha1.ConditionLastOperationSucceeded, Status: metav1.ConditionTrue, Reason: string(last.Status.Phase),
			Message: describeEnd(last), LastTransitionTime: *last.Status.FinishedAt,
		}
		if last.Status.Phase != opsv1alpha1.PhaseSucceeded {
			// The cache has no conditions of a finished Operation.
			whole := &opsv1alpha1.Operation{}
			if err := r.live.Get(ctx, client.ObjectKeyFromObject(last), whole); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("reading Operation %s: %w", last.Name, err)
			}
			if ending := meta.FindStatusCondition(whole.Status.Conditions, string(last.Status.Phase)); ending != nil {
				outcome.Message = oneline.Of(fmt.Sprintf("%s (%s): %s", outcome.Message, ending.Reason, ending.Message), maxMessage)
			}
			outcome.Status = metav1.ConditionFalse
		}
	}
	if outcome.Type != "" {
		outcome.ObservedGeneration = schedule.Generation
		meta.SetStatusCondition(&schedule.Status.Conditions, outcome)
	}
	return nil
}

// newestFinished leaves out a cancelled Operation, which says nothing of whether the work can be done.
func newestFinished(history []opsv1alpha1.Operation) *opsv1alpha1.Operation {
	finished := slices.DeleteFunc(slices.Clone(history), func(op opsv1alpha1.Operation) bool {
		return !op.Status.Phase.Terminal() || op.Status.Phase == opsv1alpha1.PhaseCancelled || op.Status.FinishedAt == nil
	})
	if len(finished) == 0 {
		return nil
	}
	return new(slices.MaxFunc(finished, func(a, b opsv1alpha1.Operation) int {
		return cmp.Or(a.Status.FinishedAt.Compare(b.Status.FinishedAt.Time), cmp.Compare(a.Name, b.Name))
	}))
}

// isNews reports whether a finished Operation is neither the one on record nor known to be older.
func isNews(schedule *opsv1alpha1.OperationSchedule, op *opsv1alpha1.Operation) bool {
	outcome, finished := outcomeOf(schedule), op.Status.FinishedAt
	isOlder := finished.Before(&outcome.LastTransitionTime) || finished.Before(schedule.Status.LastSuccessfulTime)
	return !isOlder && !strings.HasPrefix(outcome.Message, describeEnd(op))
}

func describeEnd(op *opsv1alpha1.Operation) string {
	return fmt.Sprintf("Operation %s ended %s", op.Name, op.Status.Phase)
}
