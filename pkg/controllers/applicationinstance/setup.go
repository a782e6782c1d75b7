// Package applicationinstance keeps a Flux HelmRelease and its source in step with
// each ApplicationInstance, and reports their state in the instance's status.
package applicationinstance

import (
	"context"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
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

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/deployer"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/metrics"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const workers = 16

var (
	helmReleaseKind    = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
	ociRepositoryKind  = sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind)
	helmRepositoryKind = sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind)
	helmChartKind      = sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind)
	certificateKind    = schema.GroupVersionKind{Group: "cert-manager.io", Kind: "Certificate"}
	externalSecretKind = schema.GroupVersionKind{Group: "external-secrets.io", Kind: "ExternalSecret"}
	httpRouteKind      = schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "HTTPRoute"}
)

// Options configures the controller.
type Options struct {
	// APIs tells which optional APIs the cluster serves.
	APIs *apiwatch.Tracker
	// TrackInventory keeps a ConfigMap for each instance that lists its release's objects.
	TrackInventory bool
	// Logs keeps the log of a Pod that fails during an Upgrade. If it is nil, none is kept.
	Logs LogKeeper
}

// LogKeeper keeps the end of a Pod's log for an Operation's log subresource.
type LogKeeper interface {
	// Keep needs the Pod's metadata and its containers' statuses. A later call for a Pod replaces what an earlier one kept.
	Keep(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod) error
}

// Add adds the controller to a manager.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	indexer := mgr.GetFieldIndexer()
	if err := errors.Join(
		indexer.IndexField(ctx, &appsv1alpha1.ApplicationInstance{}, usesIndex, uses),
		indexer.IndexField(ctx, &opsv1alpha1.Operation{}, unfinishedIndex, unfinishedTarget),
	); err != nil {
		return err
	}
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	r := &reconciler{
		client:         mgr.GetClient(),
		live:           mgr.GetAPIReader(),
		served:         options.APIs.Served,
		definition:     options.APIs.Definition,
		events:         recorder,
		clock:          clock.RealClock{},
		trackInventory: options.TrackInventory,
		logs:           options.Logs,
		deployer: func(namespace string) (client.Client, error) {
			return deployer.Client(mgr.GetConfig(), mgr.GetClient(), namespace)
		},
	}
	route := router{instances: mgr.GetCache()}
	everything := func(ctx context.Context) []reconcile.Request { return route.list(ctx) }
	policyChanged := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request { return everything(ctx) })
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})

	controllerBuilder := builder.ControllerManagedBy(mgr).
		For(&appsv1alpha1.ApplicationInstance{}).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, time.Minute),
		}).
		Watches(&appsv1alpha1.ApplicationInstance{}, handler.EnqueueRequestsFromMapFunc(route.rivals), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(event.UpdateEvent) bool { return false },
		})).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(route.namespace), builder.WithPredicates(predicate.Funcs{UpdateFunc: namespaceChanged})).
		Watches(&opsv1alpha1.Operation{}, handler.EnqueueRequestsFromMapFunc(route.waitingTarget)).
		Watches(&opsv1alpha1.Cluster{}, policyChanged, specChanged).
		Watches(&appsv1alpha1.CatalogEntry{}, policyChanged, specChanged).
		Watches(&appsv1alpha1.CatalogEntry{}, handler.EnqueueRequestsFromMapFunc(route.ofChart), builder.WithPredicates(listedVersionsChanged)).
		WatchesRawSource(recorder.Yield()).
		WatchesRawSource(options.APIs.Changes(everything,
			helmReleaseKind, ociRepositoryKind, helmRepositoryKind, helmChartKind, certificateKind, externalSecretKind))
	r.caches = newCaches(route, options.TrackInventory, func(watched apiwatch.Options) client.Reader {
		watched.Handler = activityWatcher{watched.Handler, &r.fluxActivity, r.clock}
		watch := options.APIs.Watch(watched)
		controllerBuilder.WatchesRawSource(watch)
		return watch
	})
	return errors.Join(controllerBuilder.Complete(r), metrics.AddReleases(mgr, r.caches.releases))
}

func namespaceChanged(e event.UpdateEvent) bool {
	old, _ := e.ObjectOld.(*corev1.Namespace)
	namespace, _ := e.ObjectNew.(*corev1.Namespace)
	return policy.Gated(old) != policy.Gated(namespace) || old.DeletionTimestamp.IsZero() != namespace.DeletionTimestamp.IsZero() ||
		old.Labels[flux.ShardLabel] != namespace.Labels[flux.ShardLabel]
}
