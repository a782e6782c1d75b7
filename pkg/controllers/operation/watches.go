package operation

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (r *reconciler) operationHandler() handler.EventHandler {
	enqueue := func(ctx context.Context, queue workQueue, before, after client.Object) {
		old, _ := before.(*opsv1alpha1.Operation)
		op, _ := after.(*opsv1alpha1.Operation)
		for _, request := range append(r.forBoard(ctx, old, op), r.forOperation(old, op)...) {
			queue.Add(request)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue workQueue) { enqueue(ctx, queue, nil, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue workQueue) {
			enqueue(ctx, queue, e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue workQueue) { enqueue(ctx, queue, e.Object, nil) },
	}
}

// forOperation returns who must look again when old becomes op. Either may be nil.
func (r *reconciler) forOperation(old, op *opsv1alpha1.Operation) []reconcile.Request {
	switch {
	case old == nil:
		if op.Spec.Engine != r.engine.Name() || !active(op) && op.Spec.TTLSecondsAfterFinished == nil && op.Status.ObservedGeneration == op.Generation {
			return nil
		}
		return []reconcile.Request{requestFor(op)}
	case op == nil:
		return slices.Concat(r.dependents(old), r.parentOf(old), []reconcile.Request{requestFor(old)})
	case old.UID != op.UID:
		// A watch that fell behind reports a deletion and a creation as one change.
		return append(r.forOperation(old, nil), r.forOperation(nil, op)...)
	}
	var requests []reconcile.Request
	before, after := summaryOf(old), summaryOf(op)
	// Our own reports on running work are no reason to ask the engine again.
	if op.Spec.Engine == r.engine.Name() && (before != after || after.phase != opsv1alpha1.PhaseRunning) {
		requests = append(requests, requestFor(op))
	}
	// No other Operation depends on one's first report of what it waits for, unless that costs it its place.
	if before.blocked == "" && !policy.WaitsForFleet(op) {
		after.blocked = ""
	}
	if before != after {
		requests = append(requests, r.dependents(old)...)
	}
	if before.phase != after.phase || awaitsTurn(old) != awaitsTurn(op) {
		requests = append(requests, r.parentOf(op)...)
	}
	return requests
}

// parentOf returns a child's parent, if that is unfinished and of this engine.
func (r *reconciler) parentOf(child *opsv1alpha1.Operation) []reconcile.Request {
	return r.requests(byUID, string(policy.ParentUID(child)), active)
}

// summary is the part of an Operation that others can depend on.
type summary struct {
	phase              opsv1alpha1.OperationPhase
	generation         int64
	blocked            string
	deleting, stopping bool
}

func summaryOf(op *opsv1alpha1.Operation) summary {
	return summary{op.Status.Phase, op.Generation, blockedMessage(op), op.DeletionTimestamp != nil, stopRequest(op) != nil}
}

// dependents returns an Operation's children, and those that may be queued behind it. One
// whose Blocked condition isn't in the cache yet looks again when it arrives.
func (r *reconciler) dependents(op *opsv1alpha1.Operation) []reconcile.Request {
	if op.Status.Phase.Terminal() {
		return nil
	}
	return r.requests(byNamespace, op.Namespace, func(other *opsv1alpha1.Operation) bool {
		isQueued := policy.BlockedReason(other) == opsv1alpha1.ReasonConflictingOperation
		return policy.ParentUID(other) == op.UID || isQueued && policy.Conflict(op, other)
	})
}

func (r *reconciler) forInstance(_ context.Context, instance client.Object) []reconcile.Request {
	return r.requests(byNamespace, instance.GetNamespace(), func(op *opsv1alpha1.Operation) bool { return op.Spec.TargetRef.Name == instance.GetName() })
}

func (r *reconciler) forNamespace(_ context.Context, namespace client.Object) []reconcile.Request {
	if namespace.GetDeletionTimestamp() != nil {
		r.board.ForgetNamespace(namespace.GetName())
	}
	return r.requests(byNamespace, namespace.GetName(), isWaiting)
}

func (r *reconciler) forCluster(context.Context, client.Object) []reconcile.Request {
	return r.requests(byEngine, string(r.engine.Name()), isWaiting)
}

func (r *reconciler) engineObjectHandler() handler.EventHandler {
	enqueue := func(queue workQueue, object client.Object, deleted bool) {
		uid := object.GetLabels()[opsv1alpha1.OperationLabel]
		for _, request := range r.requests(byUID, uid, active) {
			if deleted {
				r.memory.lostObject.Store(request.NamespacedName, types.UID(uid))
			}
			queue.Add(request)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue workQueue) { enqueue(queue, e.Object, false) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue workQueue) {
			enqueue(queue, e.ObjectOld, false)
			enqueue(queue, e.ObjectNew, false)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue workQueue) { enqueue(queue, e.Object, true) },
	}
}

func (r *reconciler) all(context.Context) []reconcile.Request {
	return r.requests(byEngine, string(r.engine.Name()), active)
}

func (r *reconciler) requests(index, value string, wanted func(*opsv1alpha1.Operation) bool) []reconcile.Request {
	var requests []reconcile.Request
	for _, op := range r.operations.lookUp(index, value) {
		if op.Spec.Engine == r.engine.Name() && wanted(op) {
			requests = append(requests, requestFor(op))
		}
	}
	return requests
}

func requestFor(op *opsv1alpha1.Operation) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(op)}
}
