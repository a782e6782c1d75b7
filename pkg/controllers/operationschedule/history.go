package operationschedule

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func recordSuccess(schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation) {
	for _, op := range history {
		last, finished := schedule.Status.LastSuccessfulTime, op.Status.FinishedAt
		if op.Status.Phase == opsv1alpha1.PhaseSucceeded && finished != nil && (last == nil || last.Before(finished)) {
			schedule.Status.LastSuccessfulTime = finished
		}
	}
}

// trim deletes the Operations past the history limits. A deletion can take a backup
// with it, so what the cache suggests is worked out again from a live read.
func (r *reconciler) trim(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation) error {
	if len(surplus(schedule, history)) == 0 {
		return nil
	}
	// A Restore may be about to read one of these backups.
	var restores, live opsv1alpha1.OperationList
	inNamespace := client.InNamespace(schedule.Namespace)
	if err := r.client.List(ctx, &restores, inNamespace, client.MatchingFields{restoresUnfinished: "true"}); err != nil || len(restores.Items) > 0 {
		return err
	}
	current := &opsv1alpha1.OperationSchedule{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(schedule), current); err != nil || current.UID != schedule.UID {
		return client.IgnoreNotFound(err)
	}
	if err := r.live.List(ctx, &live, inNamespace, client.MatchingLabels{opsv1alpha1.ScheduleLabel: string(schedule.UID)}); err != nil {
		return err
	}
	for _, op := range surplus(current, live.Items) {
		// A Backup from before the retention would take its data with it.
		if current.Spec.Retention != nil && op.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
			patch := client.MergeFromWithOptions(op.DeepCopy(), client.MergeFromWithOptimisticLock{})
			op.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyRetain
			if err := r.client.Patch(ctx, &op, patch); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("keeping the data of Operation %s: %w", op.Name, err)
			}
		}
		if err := r.client.Delete(ctx, &op, client.Preconditions{UID: &op.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Operation %s: %w", op.Name, err)
		}
	}
	return nil
}

// surplus counts each target and template apart, so that after an edit of the schedule
// other work can't push out an application's backups.
func surplus(schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation) []opsv1alpha1.Operation {
	type group struct {
		target, template string
		succeeded        bool
		instance         types.UID
	}
	newestFirst := slices.SortedFunc(slices.Values(history), func(a, b opsv1alpha1.Operation) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	seen := map[group]int32{}
	var past []opsv1alpha1.Operation
	for _, op := range newestFirst {
		if !op.Status.Phase.Terminal() || op.DeletionTimestamp != nil {
			continue
		}
		key := group{target: op.Spec.TargetRef.Name, template: op.Spec.Template, succeeded: op.Status.Phase == opsv1alpha1.PhaseSucceeded}
		limit := *schedule.Spec.FailedHistoryLimit
		if key.succeeded {
			limit = *schedule.Spec.SuccessfulHistoryLimit
			if op.Spec.Type == opsv1alpha1.TypeBackup {
				limit = max(limit, 1)
				// An instance that is created again starts empty, and its backups don't replace the old one's.
				if op.Status.Admitted != nil {
					key.instance = op.Status.Admitted.TargetUID
				}
			}
		}
		if seen[key]++; seen[key] > limit {
			past = append(past, op)
		}
	}
	return past
}
