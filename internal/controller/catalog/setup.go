// Package catalog reads the repository of each CatalogEntry's chart, and lists its versions in the entry's status.
package catalog

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Options configures the controller.
type Options struct {
	// Interval is the time between two reads of one entry's repository. With 0, none is ever read.
	Interval time.Duration
	// Namespace holds the Secrets that entries name.
	Namespace string
}

// Add adds the controller to a manager.
func Add(mgr manager.Manager, options Options) error {
	if options.Interval == 0 {
		return nil
	}
	r := &reconciler{
		client: mgr.GetClient(), clock: clock.RealClock{}, interval: options.Interval, entries: map[string]*tracked{},
		reader: reader{secrets: mgr.GetAPIReader(), namespace: options.Namespace, timeLimit: readTimeLimit},
	}
	readsEnded := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		r.lifetime, r.enqueue = ctx, queue.Add
		return nil
	})
	return builder.ControllerManagedBy(mgr).
		For(&appsv1alpha1.CatalogEntry{}).
		Watches(&opsv1alpha1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.allEntries),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(readsEnded).
		Complete(r)
}

// allEntries is for a change of the Cluster, which says where plain HTTP is allowed.
func (r *reconciler) allEntries(ctx context.Context, _ client.Object) []reconcile.Request {
	var entries appsv1alpha1.CatalogEntryList
	if err := r.client.List(ctx, &entries, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Could not list the catalog")
	}
	var requests []reconcile.Request
	for i := range entries.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&entries.Items[i])})
	}
	return requests
}
