// Package plans computes the plans of Upgrades, and keeps them for the server's plan subresource.
//
// It has two controllers, so that a slow chart delays neither other work nor the removal of an old plan.
// The planner computes the plans that are wanted and not kept. The checker deletes those that are out of date.
package plans

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/wakeup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	checkerWorkers = 4
	// wantedIndex finds the Operations that want a plan.
	wantedIndex = "wants-plan"
)

// Options configures the controllers.
type Options struct {
	APIs *apiwatch.Tracker
	// Namespace is the controller's own, in which the plans are kept.
	Namespace string
	// Change returns what an Upgrade would make of its target now, and the stops on the way.
	Change func(context.Context, engines.Run) (*appsv1alpha1.ApplicationInstance, []string, error)
	// IsObstacle tells an error of Change that says why the Upgrade can't be done from one that will pass.
	IsObstacle func(error) bool
}

// cluster is what the two controllers share.
type cluster struct {
	Options
	// cache holds our own kinds. Its Operations lack their parameters.
	cache client.Reader
	live  client.Client
	clock clock.PassiveClock
}

// Add adds the controllers to a manager that has not started.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &opsv1alpha1.Operation{}, wantedIndex, indexWanted); err != nil {
		return err
	}
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: appsv1alpha1.ManagedByOperator,
	})
	if err != nil {
		return err
	}
	c := &cluster{Options: options, cache: mgr.GetCache(), live: live, clock: clock.RealClock{}}
	return errors.Join(addPlanner(mgr, c), addChecker(mgr, c))
}

// addPlanner queues namespaces, not Operations. The queue then gives a namespace one worker at most, and serves all in turn.
func addPlanner(mgr manager.Manager, c *cluster) error {
	kept, err := c.watchKept(func(op client.ObjectKey) client.ObjectKey { return client.ObjectKey{Name: op.Namespace} })
	if err != nil {
		return err
	}
	namespaceOf := func(_ context.Context, op client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: op.GetNamespace()}}}
	}
	return builder.ControllerManagedBy(mgr).Named("plans").WithOptions(retrying(chartplan.AtOnce)).
		WatchesRawSource(kept).
		Watches(&opsv1alpha1.Operation{}, handler.EnqueueRequestsFromMapFunc(namespaceOf), builder.WithPredicates(upgrades)).
		Complete(&planner{cluster: c, kept: kept, config: mgr.GetConfig(), compute: chartplan.Compute})
}

func addChecker(mgr manager.Manager, c *cluster) error {
	kept, err := c.watchKept(func(op client.ObjectKey) client.ObjectKey { return op })
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	waker := wakeup.New(metadataClient, mgr.GetRESTMapper())
	wanting := handler.EnqueueRequestsFromMapFunc(c.dependents)
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).Named("plan-checks").WithOptions(retrying(checkerWorkers)).
		For(&opsv1alpha1.Operation{}, builder.WithPredicates(upgrades)).
		WatchesRawSource(kept).
		WatchesRawSource(waker).
		Watches(&appsv1alpha1.ApplicationInstance{}, wanting).
		Watches(&appsv1alpha1.CatalogEntry{}, wanting, specChanged).
		Watches(&opsv1alpha1.Cluster{}, wanting, specChanged).
		Complete(&checker{cluster: c, kept: kept, wakeOn: waker.Set})
}

var upgrades = predicate.NewPredicateFuncs(func(op client.Object) bool {
	return op.(*opsv1alpha1.Operation).Spec.Type == opsv1alpha1.TypeUpgrade
})

// watchKept watches the metadata of the kept plans. RequestFor turns the name of a plan's Operation into that of a request.
func (c *cluster) watchKept(requestFor func(client.ObjectKey) client.ObjectKey) (*apiwatch.Watch, error) {
	labelled, err := labels.Parse(keptplan.Label)
	if err != nil {
		return nil, err
	}
	return c.APIs.Watch(apiwatch.Options{
		Object: secretMetadata(), Namespace: c.Namespace, Selector: labelled,
		Handler: handler.EnqueueRequestsFromMapFunc(func(_ context.Context, secret client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: requestFor(keptlog.DescribeAs(keptplan.Label, secret).Operation)}}
		}),
	}), nil
}

// dependents returns the Operations whose plan depends on an instance, or on an object of the whole cluster.
func (c *cluster) dependents(ctx context.Context, object client.Object) []reconcile.Request {
	// A cache that has started has no error to give.
	wanting, _ := c.wanting(ctx, object.GetNamespace())
	var requests []reconcile.Request
	for _, op := range wanting {
		if object.GetNamespace() == "" || op.Spec.TargetRef.Name == object.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(op)})
		}
	}
	return requests
}

// wanting returns the Operations that want a plan, in one namespace or all. They must not be changed.
func (c *cluster) wanting(ctx context.Context, namespace string) ([]*opsv1alpha1.Operation, error) {
	var list opsv1alpha1.OperationList
	err := c.cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{wantedIndex: "true"}, client.UnsafeDisableDeepCopy)
	return policy.Pointers(list.Items), err
}

func indexWanted(op client.Object) []string {
	if policy.WantsPlan(op.(*opsv1alpha1.Operation)) {
		return []string{"true"}
	}
	return nil
}

// keptFor returns the metadata of the Secret that keeps an Operation's plan, or nil.
func (c *cluster) keptFor(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (*metav1.PartialObjectMetadata, error) {
	secret := secretMetadata()
	if err := reader.Get(ctx, keptplan.Key(c.Namespace, op.UID), secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

func secretMetadata() *metav1.PartialObjectMetadata {
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	return secret
}

func retrying(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, 30*time.Second),
	}
}
