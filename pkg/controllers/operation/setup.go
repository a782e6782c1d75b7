package operation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/wakeup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podexec"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	workersPerEngine = 4
	// maxBackoff is also how late a deadline can be noticed while calls fail.
	maxBackoff = 15 * time.Second
)

// Options configures the controller.
type Options struct {
	// Engines do the work.
	Engines []engines.Engine
	// APIs says which of the engines' APIs are served.
	APIs *apiwatch.Tracker
	// IsPinned reports whether the backup that an Operation made is pinned. If it is nil, only its RestorePoint is asked.
	IsPinned func(context.Context, client.Client, *opsv1alpha1.Operation) (bool, error)
	// BackupsAtOnce is how many Backups an engine is handed at a time. One that is not listed gets any number.
	BackupsAtOnce map[opsv1alpha1.OperationEngine]int
	// Namespace is the controller's own.
	Namespace string
	// KeepLog keeps the log of a Pod that an engine is about to remove. If it is nil, none is kept.
	KeepLog func(context.Context, *opsv1alpha1.Operation, *corev1.Pod) error
}

// Add adds the controller to a manager that has not started. Each engine gets a queue
// and workers of its own, so that one engine's hanging calls stall no other.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	informer, err := mgr.GetCache().GetInformer(ctx, &opsv1alpha1.Operation{})
	if err != nil {
		return fmt.Errorf("watching Operations: %w", err)
	}
	indexed, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return fmt.Errorf("the informer of Operations is a %T, which has no indexer", informer)
	}
	if err := indexed.SetTransform(trim); err != nil {
		return err
	}
	if err := indexed.AddIndexers(indexers()); err != nil {
		return err
	}
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: appsv1alpha1.ManagedByOperator,
	})
	if err != nil {
		return err
	}
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	common := &process{
		identity:   rand.String(10),
		operations: index{indexed.GetIndexer()},
		cache:      mgr.GetCache(),
		live:       live,
		config:     mgr.GetConfig(),
		served:     options.APIs.Served,
		shortfall: func(engine opsv1alpha1.OperationEngine) string {
			return policy.MinimumOf(engine).Shortfall(options.APIs.Definition)
		},
		isPinned:     options.IsPinned,
		events:       recorder,
		keepLog:      options.KeepLog,
		exec:         podexec.New(mgr.GetConfig()).Exec,
		ownNamespace: cmp.Or(options.Namespace, engines.DefaultKeptLogsNamespace),
		clock:        clock.RealClock{},
		namespaces:   keymutex.NewHashed(256),
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	for _, engine := range options.Engines {
		waker := wakeup.New(metadataClient, mgr.GetRESTMapper())
		board := startgate.NewBoard(startgate.Turns{Engine: engine.Name(), AtOnce: options.BackupsAtOnce[engine.Name()]})
		if err := add(mgr, &reconciler{process: common, engine: engine, wakeOn: waker.Set, board: board}, options.APIs, waker); err != nil {
			return fmt.Errorf("adding the controller of engine %s: %w", engine.Name(), err)
		}
	}
	return nil
}

func add(mgr manager.Manager, r *reconciler, apis *apiwatch.Tracker, waker *wakeup.Waker) error {
	labelled, err := labels.Parse(opsv1alpha1.OperationLabel)
	if err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).
		Named("operation-"+string(r.engine.Name())).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workersPerEngine,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, maxBackoff),
			NewQueue:                newFairQueue,
			ReconciliationTimeout:   3 * callTimeout,
		}).
		WatchesRawSource(waker).
		WatchesRawSource(source.Func(func(_ context.Context, queue workQueue) error {
			r.enqueue = queue.Add
			return nil
		})).
		Watches(&opsv1alpha1.FleetOperation{}, handler.EnqueueRequestsFromMapFunc(r.forFleet), builder.WithPredicates(fleetChanged())).
		Watches(&opsv1alpha1.Operation{}, r.operationHandler()).
		Watches(&appsv1alpha1.ApplicationInstance{}, handler.EnqueueRequestsFromMapFunc(r.forInstance)).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.forNamespace)).
		Watches(&opsv1alpha1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.forCluster), builder.WithPredicates(predicate.GenerationChangedPredicate{}))

	kinds := policy.MinimumOf(r.engine.Name()).Kinds()
	for _, api := range r.engine.APIs() {
		kinds = append(kinds, api.GroupVersionKind)
		if api.Watch {
			object := &metav1.PartialObjectMetadata{}
			object.SetGroupVersionKind(api.GroupVersionKind)
			b = b.WatchesRawSource(apis.Watch(apiwatch.Options{
				Object: object, Selector: labelled, Handler: r.engineObjectHandler(),
			}))
		}
	}
	return r.watchHistory(b).WatchesRawSource(apis.Changes(r.all, kinds...)).Complete(r)
}
