package operation

import (
	"context"
	"sync"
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
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// resync is the longest wait between two looks at a running Operation, in case a watch is broken.
	resync = time.Minute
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
	// shortfall says that what an engine drives is too old, or nothing.
	shortfall func(opsv1alpha1.OperationEngine) string
	events    events.EventRecorder
	clock     clock.PassiveClock
	keepLog   func(context.Context, *opsv1alpha1.Operation, *corev1.Pod) error
	exec      engines.Exec
	// ownNamespace is the controller's.
	ownNamespace string
	isPinned     func(context.Context, client.Client, *opsv1alpha1.Operation) (bool, error)
	// namespaces lets one Operation of a namespace at a time move to Running.
	namespaces keymutex.KeyMutex
	// gate lets one Operation at a time take a slot or a turn. It is locked after namespaces.
	gate sync.Mutex
}

// reconciler runs the Operations of one engine. Its methods return how soon to look again.
type reconciler struct {
	*process
	engine engines.Engine
	memory memories
	// wakeOn replaces the objects whose changes bring an Operation back.
	wakeOn func(reconcile.Request, []engines.Watch) error
	// board says who is next for a slot or a turn.
	board *startgate.Board
	// enqueue has an Operation reconciled.
	enqueue func(reconcile.Request)
}

// Reconcile does what an Operation's state calls for.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached := r.operations.get(request.NamespacedName)
	isOurs := cached != nil && cached.Spec.Engine == r.engine.Name()
	if !isOurs || !active(cached) {
		r.memory.forget(request.NamespacedName)
		if err := r.wakeOn(request, nil); err != nil || !isOurs {
			return reconcile.Result{}, err
		}
	}
	r.board.Rejoin(cached.UID)
	after, err := r.advance(ctx, cached)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
	}
	if err != nil {
		r.board.StepAside(cached.UID)
	}
	// No event tells of one that has stepped aside, or whose turn has run out.
	if err != nil || cached.Status.Phase == opsv1alpha1.PhaseRunning {
		for _, next := range r.nextInLine(ctx, cached) {
			r.enqueue(next)
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// advance trusts the cache only to say that there is nothing to do.
func (r *reconciler) advance(ctx context.Context, cached *opsv1alpha1.Operation) (time.Duration, error) {
	if after, resting := r.resting(ctx, cached); resting {
		return after, nil
	}
	readAt := time.Now()
	op := &opsv1alpha1.Operation{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cached), op); err != nil || op.UID != cached.UID {
		return never, client.IgnoreNotFound(err)
	}
	if mustDetach(op) {
		if err := r.detach(ctx, op); err != nil {
			return never, err
		}
	}
	switch classify(&op.Status) {
	case stateWaiting:
		return r.pending(ctx, op)
	case stateFinished:
		return r.finished(ctx, op)
	}
	return r.running(ctx, op, readAt)
}

// resting reports whether the cache shows that there is nothing to do, and for how long.
func (r *reconciler) resting(ctx context.Context, cached *opsv1alpha1.Operation) (time.Duration, bool) {
	switch {
	case cached.Status.ObservedGeneration != cached.Generation || cached.DeletionTimestamp != nil || mustDetach(cached):
		return never, false
	case cached.Status.Phase.Terminal():
		after, expired := r.untilExpiry(ctx, cached)
		return after, !expired
	case isWaiting(cached):
		return r.stillWaiting(ctx, cached)
	}
	return never, false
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
