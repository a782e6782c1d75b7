package operationschedule

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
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
	if err := r.advance(ctx, schedule, history.Items, now); err != nil {
		return retry(err)
	}
	schedule.Status.ObservedGeneration = schedule.Generation
	if !equality.Semantic.DeepEqual(schedule.Status, stored.Status) {
		// The history is trimmed on the next turn, when the record of its ticks is safe.
		if err := r.client.Status().Update(ctx, schedule); err != nil {
			return retry(err)
		}
	} else if err := r.trim(ctx, schedule, history.Items); err != nil {
		return retry(err)
	}
	sleep := recheck
	if next := schedule.Status.NextScheduleTime; next != nil && next.After(now) {
		sleep = min(sleep, next.Sub(now))
	}
	return reconcile.Result{RequeueAfter: sleep}, nil
}

// retry is quiet about a conflict, which only means that the cache is behind.
func retry(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return reconcile.Result{}, err
}

// advance runs the tick that is due, if one is, and works out the status.
func (r *reconciler) advance(ctx context.Context, schedule *opsv1alpha1.OperationSchedule, history []opsv1alpha1.Operation, now time.Time) error {
	spec, status := &schedule.Spec, &schedule.Status
	if spec.Suspend {
		status.NextScheduleTime = nil
		r.report(schedule, opsv1alpha1.ReasonSuspended, "No Operation is created until spec.suspend is false")
		return nil
	}
	tick := dueTick(schedule, now)
	next := new(metav1.NewTime(policy.NextTick(spec.Schedule, spec.TimeZone, now)))

	err := r.client.Get(ctx, client.ObjectKey{Namespace: schedule.Namespace, Name: spec.Operation.TargetRef.Name}, &appsv1alpha1.ApplicationInstance{})
	switch {
	case apierrors.IsNotFound(err):
		r.report(schedule, opsv1alpha1.ReasonTargetNotFound, "ApplicationInstance %s is gone; create it again, or delete this schedule", spec.Operation.TargetRef.Name)
	case err != nil:
		return err
	case tick.IsZero():
		// What went wrong at a tick stays on show until the next one, or until someone acts on it.
		ready := meta.FindStatusCondition(status.Conditions, opsv1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != schedule.Generation || ready.Reason == opsv1alpha1.ReasonTargetNotFound {
			r.report(schedule, opsv1alpha1.ReasonScheduled, "Waiting for the next tick")
		}
	default:
		waits, err := r.run(ctx, schedule, history, tick, now)
		if err != nil {
			return err
		}
		if waits {
			next = &metav1.Time{Time: tick}
		}
	}
	status.NextScheduleTime = next
	return nil
}

func (r *reconciler) report(schedule *opsv1alpha1.OperationSchedule, reason, format string, args ...any) {
	const maxMessage = 1024
	condition := metav1.Condition{
		Type: opsv1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: oneline.Of(fmt.Sprintf(format, args...), maxMessage),
		ObservedGeneration: schedule.Generation, LastTransitionTime: metav1.NewTime(r.clock.Now()),
	}
	kind := corev1.EventTypeWarning
	if reason == opsv1alpha1.ReasonScheduled || reason == opsv1alpha1.ReasonSuspended {
		condition.Status, kind = metav1.ConditionTrue, corev1.EventTypeNormal
	}
	if meta.SetStatusCondition(&schedule.Status.Conditions, condition) {
		r.events.Eventf(schedule, nil, kind, reason, "Schedule", "%s", condition.Message)
	}
}
