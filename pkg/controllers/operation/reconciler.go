package operation

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// callTimeout bounds one call of an engine.
	callTimeout = 30 * time.Second
	// recheck is the longest wait between two looks at what no watch is sure to report.
	recheck = time.Minute
	// atOnce is the shortest wait; zero would mean never.
	atOnce = time.Nanosecond
	never  = time.Duration(0)
)

// process is what the reconcilers of all engines share.
type process struct {
	// identity tells this process from an earlier or another leader.
	identity   string
	operations index
	cache      client.Reader
	live       client.Client
	config     *rest.Config
	served     func(schema.GroupVersionKind) bool
	events     events.EventRecorder
	clock      clock.PassiveClock
	// namespaces lets one Operation of a namespace at a time move to Running.
	namespaces keymutex.KeyMutex
}

// reconciler runs the Operations of one engine. Its steps return how soon to look again.
type reconciler struct {
	*process
	engine engines.Engine
	starts starts
}

// Reconcile takes an Operation one step further.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached := r.operations.get(request.NamespacedName)
	if cached == nil || cached.Spec.Engine != r.engine.Name() {
		r.starts.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	after, err := r.step(ctx, cached)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// step trusts the cache only to say that there is nothing to do.
func (r *reconciler) step(ctx context.Context, cached *opsv1alpha1.Operation) (time.Duration, error) {
	if after, resting := r.resting(ctx, cached); resting {
		return after, nil
	}
	readAt := time.Now()
	op := &opsv1alpha1.Operation{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cached), op); err != nil || op.UID != cached.UID {
		return never, client.IgnoreNotFound(err)
	}
	switch {
	case op.Status.Phase.Terminal():
		r.starts.forget(client.ObjectKeyFromObject(op))
		return r.finished(ctx, op)
	case op.Status.Phase == opsv1alpha1.PhaseRunning:
		return r.running(ctx, op, readAt)
	}
	return r.pending(ctx, op)
}

func (r *reconciler) resting(ctx context.Context, cached *opsv1alpha1.Operation) (time.Duration, bool) {
	switch {
	case cached.Status.ObservedGeneration != cached.Generation || cached.DeletionTimestamp != nil:
		return never, false
	case cached.Status.Phase.Terminal():
		r.starts.forget(client.ObjectKeyFromObject(cached))
		after, expired := r.untilExpiry(cached)
		return after, !expired
	case pending(cached):
		return r.stillWaiting(ctx, cached)
	}
	return never, false
}

// call runs one method of the engine. The requester hears of an error through an Event.
func (r *reconciler) call(ctx context.Context, method func(context.Context, engines.Run) (engines.Result, error), run engines.Run) (engines.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	op := run.Operation
	run.Operation = op.DeepCopy()
	result, err := method(ctx, run)
	if err == nil && result.Outcome == "" {
		err = errors.New("no outcome was reported")
	}
	if err != nil {
		if !apierrors.IsConflict(err) && !errors.Is(err, context.Canceled) {
			r.event(op, corev1.EventTypeWarning, reasonEngineError, fmt.Sprintf("Engine %s will try again: %v", r.engine.Name(), err))
		}
		return engines.Result{}, fmt.Errorf("engine %s: %w", r.engine.Name(), err)
	}
	return result, nil
}

// newRun describes an Operation to its engine. Instance is whichever now has the target's name.
func (r *reconciler) newRun(ctx context.Context, op *opsv1alpha1.Operation, instance *appsv1alpha1.ApplicationInstance) (engines.Run, error) {
	run := engines.Run{Operation: op, Client: r.live, Config: r.config, Clock: r.clock}
	if instance != nil && instance.UID == op.Status.Admitted.TargetUID {
		run.Target = instance
	}
	cluster, err := readCluster(ctx, r.cache)
	if cluster != nil {
		run.ClusterID = cluster.Spec.ClusterID
	}
	return run, err
}

func (r *reconciler) until(t time.Time) time.Duration {
	return max(t.Sub(r.clock.Now()), atOnce)
}

// sooner returns the shorter of two waits, either of which may be never.
func sooner(a, b time.Duration) time.Duration {
	if a <= never || b > never && b < a {
		return b
	}
	return a
}
