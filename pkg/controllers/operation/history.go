package operation

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const reasonHistoryKept = "HistoryKept"

// expiry says what its TTL and its namespace's history ask for a finished Operation.
type expiry struct {
	// isDue is set if it is to be deleted now. Otherwise recheckAfter says when to ask again.
	isDue        bool
	recheckAfter time.Duration
	// keepsBackup is set if keepAtMost ends it, which is no wish of the tenant's to delete data.
	keepsBackup bool
}

// untilExpiry says from the cache whether an Operation may have expired, or else how long it has left.
func (r *reconciler) untilExpiry(ctx context.Context, cached *opsv1alpha1.Operation) (after time.Duration, expired bool) {
	end, err := r.expiryOf(ctx, r.cache, cached)
	return end.recheckAfter, end.isDue || err != nil
}

func (r *reconciler) expiryOf(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (expiry, error) {
	// A child stays until its parent has finished, which may still need it.
	if r.unfinishedParent(op) != nil {
		return expiry{}, nil
	}
	history, err := readHistory(ctx, reader, op.Namespace)
	if err != nil {
		return expiry{}, err
	}
	var lifetime time.Duration
	hasTTL := op.Spec.TTLSecondsAfterFinished != nil && op.Status.FinishedAt != nil
	if hasTTL {
		lifetime = max(time.Duration(*op.Spec.TTLSecondsAfterFinished)*time.Second, history.KeepAtLeast)
	}
	// The cache lacks what shows most GitOps tools, so a live read has the last word.
	isCutShort := history.KeepAtMost > 0 && (!hasTTL || history.KeepAtMost < lifetime) && !policy.IsKeptByGitOps(&op.ObjectMeta)
	if isCutShort {
		lifetime = history.KeepAtMost
	} else if !hasTTL {
		return expiry{}, nil
	}
	if end := policy.FinishTime(op).Add(lifetime); r.clock.Now().Before(end) {
		return expiry{recheckAfter: r.until(end)}, nil
	}
	if isNeeded, err := isNeededByFleet(ctx, reader, op); isNeeded || err != nil {
		return expiry{recheckAfter: resync}, err
	}
	return expiry{isDue: true, keepsBackup: isCutShort}, nil
}

func readHistory(ctx context.Context, reader client.Reader, name string) (policy.History, error) {
	cluster, err := readCluster(ctx, reader)
	if cluster == nil {
		return policy.History{}, err
	}
	namespace, err := read[corev1.Namespace](ctx, reader, "", name)
	if namespace == nil {
		return policy.History{}, err
	}
	return policy.ForNamespace(cluster, namespace).History(), nil
}

func isNeededByFleet(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (bool, error) {
	if op.Status.Admitted == nil || op.Status.Admitted.Fleet == nil {
		return false, nil
	}
	owner, err := read[opsv1alpha1.FleetOperation](ctx, reader, "", op.Status.Admitted.Fleet.Name)
	return fleet.Needs(owner, op), err
}

// watchHistory has finished Operations looked at when the controller starts, and when their namespace's bounds may have changed.
func (r *reconciler) watchHistory(b *builder.Builder) *builder.Builder {
	onlyUpdates := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
	return b.
		Watches(&opsv1alpha1.Operation{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, queue workQueue) {
				if op := e.Object.(*opsv1alpha1.Operation); r.hasFinished(op) && r.hasKeepAtMost(ctx, op.Namespace) {
					queue.Add(requestFor(op))
				}
			},
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue workQueue) {
				old, op := e.ObjectOld.(*opsv1alpha1.Operation), e.ObjectNew.(*opsv1alpha1.Operation)
				// Its children have waited for this.
				if op.Status.Phase.Terminal() && !old.Status.Phase.Terminal() && r.hasKeepAtMost(ctx, op.Namespace) {
					isChild := func(other *opsv1alpha1.Operation) bool { return policy.ParentUID(other) == op.UID }
					for _, request := range r.requests(toolscache.NamespaceIndex, op.Namespace, isChild) {
						queue.Add(request)
					}
				}
			},
		}).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.forNamespacesHistory), builder.WithPredicates(onlyUpdates)).
		Watches(&opsv1alpha1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.forClustersHistory),
			builder.WithPredicates(predicate.GenerationChangedPredicate{}))
}

func (r *reconciler) hasFinished(op *opsv1alpha1.Operation) bool {
	return op.Spec.Engine == r.engine.Name() && op.Status.Phase.Terminal()
}

// hasKeepAtMost says yes in doubt.
func (r *reconciler) hasKeepAtMost(ctx context.Context, namespace string) bool {
	history, err := readHistory(ctx, r.cache, namespace)
	return err != nil || history.KeepAtMost > 0
}

func (r *reconciler) forNamespacesHistory(ctx context.Context, namespace client.Object) []reconcile.Request {
	return r.boundedIn(ctx, namespace.GetName())
}

func (r *reconciler) forClustersHistory(ctx context.Context, _ client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, namespace := range r.operations.ListIndexFuncValues(toolscache.NamespaceIndex) {
		requests = append(requests, r.boundedIn(ctx, namespace)...)
	}
	return requests
}

// boundedIn returns the finished Operations of a namespace whose end depends on its history.
func (r *reconciler) boundedIn(ctx context.Context, namespace string) []reconcile.Request {
	hasKeepAtMost := r.hasKeepAtMost(ctx, namespace)
	return r.requests(toolscache.NamespaceIndex, namespace, func(op *opsv1alpha1.Operation) bool {
		return r.hasFinished(op) && (hasKeepAtMost || op.DeletionTimestamp != nil || op.Spec.TTLSecondsAfterFinished != nil)
	})
}
