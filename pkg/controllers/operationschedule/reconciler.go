package operationschedule

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type reconciler struct {
	// client reads from the cache, and live doesn't.
	client client.Client
	live   client.Reader
	events events.EventRecorder
	clock  clock.PassiveClock
}

// recheck bounds a sleep, since timers stand still while a machine is paused.
const recheck = 5 * time.Minute

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored := &opsv1alpha1.OperationSchedule{}
	if err := r.client.Get(ctx, request.NamespacedName, stored); err != nil || stored.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var history opsv1alpha1.OperationList
	if err := r.client.List(ctx, &history, client.InNamespace(stored.Namespace), client.MatchingFields{operationsBySchedule: string(stored.UID)}); err != nil {
		return reconcile.Result{}, err
	}

	schedule := stored.DeepCopy()
	now := r.clock.Now()
	recordSuccess(schedule, history.Items)
	if err := r.recordOutcome(ctx, schedule, history.Items); err != nil {
		return reconcile.Result{}, err
	}
	failure := r.advance(ctx, schedule, history.Items, now)
	// The history is trimmed only once the record of its ticks and of their outcome is stored.
	if failure == nil && sameTimes(&schedule.Status, &stored.Status) && outcomeOf(schedule).Message == outcomeOf(stored).Message {
		failure = r.trim(ctx, schedule, history.Items)
		if ready := readyOf(schedule); failure != nil && (ready.Status == metav1.ConditionTrue || ready.Reason == opsv1alpha1.ReasonOperationFailed) {
			r.report(schedule, opsv1alpha1.ReasonTrimFailing, "The history can't be trimmed; trying again: %v", failure)
		}
	}
	keepFirstFailure(schedule, stored)

	schedule.Status.ObservedGeneration = schedule.Generation
	if !equality.Semantic.DeepEqual(schedule.Status, stored.Status) {
		// If the cached schedule is outdated, this write fails, and so a failure that only comes from that is never shown.
		if err := r.client.Status().Update(ctx, schedule); apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: time.Second}, nil
		} else if err != nil {
			return reconcile.Result{}, errors.Join(failure, client.IgnoreNotFound(err))
		}
		r.announce(schedule, stored)
	}
	if failure != nil {
		return reconcile.Result{}, failure
	}
	sleep := recheck
	// While one tick waits, the next must still be noticed.
	if next := policy.NextTick(schedule.Spec.Schedule, schedule.Spec.TimeZone, now); !schedule.Spec.Suspend && next.After(now) {
		sleep = min(sleep, next.Sub(now))
	}
	return reconcile.Result{RequeueAfter: sleep}, nil
}

func sameTimes(a, b *opsv1alpha1.OperationScheduleStatus) bool {
	return a.LastScheduleTime.Equal(b.LastScheduleTime) && a.LastSuccessfulTime.Equal(b.LastSuccessfulTime) &&
		a.NextScheduleTime.Equal(b.NextScheduleTime)
}

// advance runs the tick that is due, if one is, and works out the status. After an error the tick is still owed.
func (r *reconciler) advance(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation, now time.Time) error {
	spec, status := &schedule.Spec, &schedule.Status
	if spec.Suspend {
		status.NextScheduleTime = nil
		r.report(schedule, opsv1alpha1.ReasonSuspended, "No Operation is created until spec.suspend is false")
		return nil
	}
	// A tick that a wrong clock has dated far ahead would keep all others from running until then.
	if last := status.LastScheduleTime; last != nil && last.Sub(now) > policy.MaxSetBack {
		status.LastScheduleTime = nil
	}
	tick := dueTick(schedule, now)
	isDue, waits := !tick.IsZero(), false
	exists, err := r.targetExists(ctx, schedule, isDue)
	switch {
	case err != nil && !isDue:
		return err
	case err != nil:
		// It is reported below, as an error of the tick.
	case !exists:
		r.report(schedule, opsv1alpha1.ReasonTargetNotFound,
			"ApplicationInstance %s is gone; create it again, or delete this schedule", spec.Operation.TargetRef.Name)
	case isDue:
		waits, err = r.run(ctx, schedule, history, tick, now)
	case !describesLastTick(schedule) || hasJustFailed(schedule):
		r.report(schedule, opsv1alpha1.ReasonScheduled, "Waiting for the next tick")
	}
	if err != nil {
		r.reportFailing(schedule, tick, err)
	}
	status.NextScheduleTime = new(metav1.NewTime(policy.NextTick(spec.Schedule, spec.TimeZone, now)))
	if waits || err != nil {
		status.NextScheduleTime = &metav1.Time{Time: tick}
	}
	return err
}

// targetExists asks the cache. Before a due tick is skipped for a missing target, it asks the server too.
func (r *reconciler) targetExists(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, isDue bool) (bool, error) {
	key := client.ObjectKey{Namespace: schedule.Namespace, Name: schedule.Spec.Operation.TargetRef.Name}
	err := r.client.Get(ctx, key, &appsv1alpha1.ApplicationInstance{})
	if apierrors.IsNotFound(err) && isDue {
		err = r.live.Get(ctx, key, &appsv1alpha1.ApplicationInstance{})
	}
	return err == nil, client.IgnoreNotFound(err)
}
