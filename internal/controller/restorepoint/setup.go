// Package restorepoint keeps RestorePoints in step with the backups that the engines hold, pins and deletes
// backups as their points ask, and names each instance's newest point in its status.
package restorepoint

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const workers = 4

// Options configures the controllers.
type Options struct {
	Archives archive.Set
	APIs     *apiwatch.Tracker
	// Namespace is the controller's own. It lists the points that belong to no other.
	Namespace string
}

// Add adds the controllers to a manager. They learn of changes to Secrets from the instance controller's watch.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	for name, index := range indexes(options.Archives) {
		if err := mgr.GetFieldIndexer().IndexField(ctx, &opsv1alpha1.RestorePoint{}, name, index); err != nil {
			return err
		}
	}
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: appsv1alpha1.ManagedByOperator,
	})
	if err != nil {
		return err
	}
	c := cluster{
		archives: options.Archives, cache: mgr.GetCache(), live: live, ownNamespace: options.Namespace, clock: clock.RealClock{},
		// Kubernetes deletes a kind's objects before its definition, and that is no news about the backups.
		served: func(kind schema.GroupVersionKind) bool {
			definition := options.APIs.Definition(kind)
			return definition != nil && definition.DeletionTimestamp == nil
		},
	}
	return errors.Join(addPoints(mgr, options.APIs, c), addNewest(mgr), addShelfSweeper(mgr, options.APIs, c))
}

func addPoints(mgr manager.Manager, apis *apiwatch.Tracker, c cluster) error {
	cached, route := caches{}, router{c.cache, c.archives}
	r := &reconciler{cluster: c, cached: cached}
	points := builder.ControllerManagedBy(mgr).Named("restorepoint").WithOptions(retrying(workers)).
		Watches(&opsv1alpha1.RestorePoint{}, handler.EnqueueRequestsFromMapFunc(route.point), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(e event.UpdateEvent) bool {
				return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID() ||
					e.ObjectNew.GetDeletionTimestamp() != nil
			},
		})).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(route.namespace)).
		WatchesRawSource(apis.Overhear(secretKind, r.secrets.groupsUsing)).
		WatchesRawSource(cached.watchDescriptions(apis, c.ownNamespace, route.shelf))
	for _, held := range c.archives {
		layout := held.Layout()
		all := func(ctx context.Context) []reconcile.Request {
			return route.by(ctx, engineIndex, string(layout.Engine))
		}
		points.WatchesRawSource(apis.Changes(all, layout.API))
		for _, watch := range layout.Watches {
			points.WatchesRawSource(cached.watch(apis, watch, func(ctx context.Context, object client.Object) []reconcile.Request {
				if watch.Group == nil {
					return all(ctx)
				}
				return []reconcile.Request{requestFor(layout.Engine, watch.Group(object))}
			}))
		}
	}
	return points.Complete(r)
}

// addShelfSweeper has a namespace's shelves looked at when one changes, a point goes, or a Backup ends.
func addShelfSweeper(mgr manager.Manager, apis *apiwatch.Tracker, c cluster) error {
	sweep := func(namespace func(client.Object) string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: namespace(object)}}}
		})
	}
	shelves := apis.Watch(apiwatch.Options{
		Object: metadataOf(secretKind), Namespace: c.ownNamespace, Handler: sweep(shelfNamespace),
		Selector: labels.SelectorFromSet(labels.Set{bundle.PurposeLabel: string(bundle.OfBackup)}),
		Indexes:  map[string]client.IndexerFunc{shelfIndex: func(secret client.Object) []string { return []string{shelfNamespace(secret)} }},
	})
	goes := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() },
	}
	ends := predicate.NewPredicateFuncs(func(object client.Object) bool {
		op, _ := object.(*opsv1alpha1.Operation)
		return op.Spec.Type == opsv1alpha1.TypeBackup && op.Status.Phase.Terminal()
	})
	return builder.ControllerManagedBy(mgr).Named("backup-shelves").WithOptions(retrying(1)).
		WatchesRawSource(shelves).
		Watches(&opsv1alpha1.RestorePoint{}, sweep(client.Object.GetNamespace), builder.WithPredicates(goes)).
		Watches(&opsv1alpha1.Operation{}, sweep(client.Object.GetNamespace), builder.WithPredicates(ends)).
		Complete(shelfSweeper{cluster: c, shelves: shelves})
}

func retrying(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, time.Minute),
	}
}
