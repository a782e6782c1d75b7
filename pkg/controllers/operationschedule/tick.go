package operationschedule

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// dueTick returns the latest tick that has come and hasn't been dealt with, or zero.
func dueTick(schedule *opsv1alpha1.OperationSchedule, now time.Time) time.Time {
	return policy.Ticks{
		Expression: schedule.Spec.Schedule, TimeZone: schedule.Spec.TimeZone,
		CreatedAt: schedule.CreationTimestamp.Time, IsNew: schedule.Status.ObservedGeneration == 0, Next: schedule.Status.NextScheduleTime,
	}.Due(now)
}

// run creates the tick's Operation, and reports whether the tick must wait instead.
func (r *reconciler) run(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation, tick, now time.Time) (bool, error) {
	op := operationFor(schedule, tick)
	blocks := func(other opsv1alpha1.Operation) bool { return other.Name != op.Name && !other.Status.Phase.Terminal() }
	// The cache may not hold the last tick's Operation yet.
	if !slices.ContainsFunc(history, blocks) {
		var live opsv1alpha1.OperationList
		if err := r.live.List(ctx, &live, client.InNamespace(schedule.Namespace), client.MatchingLabels(op.Labels)); err != nil {
			return false, fmt.Errorf("listing the schedule's Operations: %w", err)
		}
		history = live.Items
	}
	created := slices.ContainsFunc(history, func(other opsv1alpha1.Operation) bool { return other.Name == op.Name })
	if last := schedule.Status.LastScheduleTime; last != nil && !tick.After(last.Time) {
		return false, nil
	}
	if !created {
		if deadline := schedule.Spec.StartingDeadlineSeconds; deadline != nil && now.Sub(tick) > time.Duration(*deadline)*time.Second {
			r.reportMissed(schedule, tick)
			return false, nil
		}
		if index := slices.IndexFunc(history, blocks); index >= 0 {
			r.reportWaiting(schedule, tick, &history[index])
			return true, nil
		}
		// The name is the tick's own, so a second controller can't create it again.
		err := r.client.Create(ctx, op)
		if apierrors.IsAlreadyExists(err) {
			var other opsv1alpha1.Operation
			if err := r.live.Get(ctx, client.ObjectKeyFromObject(op), &other); err != nil {
				return false, fmt.Errorf("reading Operation %s: %w", op.Name, err)
			}
			if scheduleUID(&other) == string(schedule.UID) {
				err = nil
			}
		}
		if refusal.Final(err) || apierrors.IsAlreadyExists(err) {
			r.reportRefused(schedule, tick, err)
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("creating Operation %s: %w", op.Name, err)
		}
	}
	schedule.Status.LastScheduleTime = &metav1.Time{Time: tick}
	r.report(schedule, opsv1alpha1.ReasonScheduled, "Created Operation %s", op.Name)
	return false, nil
}

// operationFor gives the Operation no owner: it must outlive its schedule.
func operationFor(schedule *opsv1alpha1.OperationSchedule, tick time.Time) *opsv1alpha1.Operation {
	// Part of the UID tells apart two schedules that had one name.
	incarnation := sha256.Sum256([]byte(schedule.UID))
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   schedule.Namespace,
			Name:        fmt.Sprintf("%s-%s-%x", schedule.Name, tick.UTC().Format("20060102-1504"), incarnation[:2]),
			Labels:      map[string]string{opsv1alpha1.ScheduleLabel: string(schedule.UID)},
			Annotations: map[string]string{opsv1alpha1.ScheduledAtAnnotation: formatTick(tick)},
		},
		Spec: *schedule.Spec.Operation.DeepCopy(),
	}
}

func formatTick(tick time.Time) string {
	return tick.UTC().Format(time.RFC3339)
}
