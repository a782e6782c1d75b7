package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// pace is the time between steps, so that a watcher sees a sync in progress.
const pace = time.Second

// errWaiting means that a claim or a snapshot is not ready yet.
var errWaiting = errors.New("waiting for storage")

// moverError is a failure of the mover's Pod, as opposed to one of the controller.
type moverError struct{ error }

// syncFunc moves the data once and returns the mover's log.
type syncFunc func(context.Context, *replication) (string, error)

type reconciler struct {
	client client.Client
	clock  clock.PassiveClock
	kind   string
	sync   syncFunc
}

func (c *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	object := newObject(c.kind)
	if err := c.client.Get(ctx, req.NamespacedName, object); err != nil || object.GetDeletionTimestamp() != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var r replication
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r); err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	wait := c.step(ctx, &r)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&r.Status)
	if err != nil {
		return reconcile.Result{}, err
	}
	updated := object.DeepCopy()
	updated.Object["status"] = fields
	if err := c.client.Status().Patch(ctx, updated, client.MergeFrom(object)); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// step advances r.Status and returns the time until the next step, or 0 if none is due.
func (c *reconciler) step(ctx context.Context, r *replication) time.Duration {
	manual := r.Spec.Trigger.Manual
	switch {
	case r.Spec.Restic == nil:
		r.report(metav1.ConditionFalse, "Error", "the stand-in has only the restic mover")
		return 0
	case manual == "" && r.Spec.Trigger.Schedule != "":
		r.report(metav1.ConditionFalse, "Error", "the stand-in does not run schedules")
		return 0
	case r.Status.LastSyncStartTime != nil:
		return c.attempt(ctx, r)
	case manual != "" && manual == r.Status.LastManualSync:
		r.report(metav1.ConditionFalse, "WaitingForManual", "Waiting for manual trigger")
		return 0
	}
	r.Status.LastSyncStartTime = &metav1.Time{Time: c.clock.Now()}
	r.report(metav1.ConditionTrue, "SyncInProgress", "Synchronization in-progress")
	return pace
}

func (c *reconciler) attempt(ctx context.Context, r *replication) time.Duration {
	r.report(metav1.ConditionTrue, "SyncInProgress", "Synchronization in-progress")
	if r.Spec.Paused {
		return 0
	}
	logs, err := c.sync(ctx, r)
	switch {
	case errors.Is(err, errWaiting):
		return pace
	case errors.As(err, &moverError{}):
		r.Status.LatestMoverStatus = &moverStatus{Result: "Failed", Logs: "Fatal: " + err.Error()}
		return 2 * pace
	case err != nil:
		r.report(metav1.ConditionFalse, "Error", err.Error())
		return 2 * pace
	}
	now := c.clock.Now()
	r.Status.LatestMoverStatus = &moverStatus{Result: "Successful", Logs: logs}
	r.Status.LastSyncTime = &metav1.Time{Time: now}
	r.Status.LastSyncDuration = &metav1.Duration{Duration: now.Sub(r.Status.LastSyncStartTime.Time)}
	r.Status.LastSyncStartTime = nil
	// The tag of this moment gets the credit, even if another started the sync.
	r.Status.LastManualSync = r.Spec.Trigger.Manual
	r.report(metav1.ConditionFalse, "CleaningUp", "Cleaning up")
	return pace
}

func (r *replication) report(value metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&r.Status.Conditions, metav1.Condition{Type: "Synchronizing", Status: value, Reason: reason, Message: message})
}
