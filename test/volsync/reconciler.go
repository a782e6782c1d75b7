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

// pace is the time between two looks at what isn't watched.
const pace = time.Second

// errWaiting means that a snapshot or the mover is not ready yet.
var errWaiting = errors.New("waiting")

type reconciler struct {
	client client.Client
	clock  clock.PassiveClock
	kind   string
	// sync moves the data once, and notes the mover's result in the status.
	sync func(context.Context, *replication) error
	// cleanUp deletes what only one sync needs.
	cleanUp func(context.Context, *replication) error
}

func (c *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	object := newObject(c.kind)
	// Like VolSync, it goes on with an object that is being deleted.
	if err := c.client.Get(ctx, req.NamespacedName, object); err != nil {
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
	}
	if err := c.cleanUp(ctx, r); err != nil {
		r.report(metav1.ConditionFalse, "Error", err.Error())
		return pace
	}
	if manual != "" && manual == r.Status.LastManualSync {
		r.report(metav1.ConditionFalse, "WaitingForManual", "Waiting for manual trigger")
		return 0
	}
	r.Status.LastSyncStartTime = &metav1.Time{Time: c.clock.Now()}
	r.report(metav1.ConditionTrue, "SyncInProgress", "Synchronization in-progress")
	return pace
}

func (c *reconciler) attempt(ctx context.Context, r *replication) time.Duration {
	switch err := c.sync(ctx, r); {
	case errors.Is(err, errWaiting):
		r.report(metav1.ConditionTrue, "SyncInProgress", "Synchronization in-progress")
		return pace
	case err != nil:
		r.report(metav1.ConditionFalse, "Error", err.Error())
		return 2 * pace
	}
	now := c.clock.Now()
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
