package apiwatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// syncTimeout bounds a read's wait for a new cache, which never fills if the right to list is missing.
const syncTimeout = 30 * time.Second

// ErrNotServed is returned by a read of a kind that the cluster doesn't serve.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Options describes a watch.
type Options struct {
	// Object is an empty object of the kind: typed, or unstructured or
	// metadata-only with its kind set.
	Object client.Object
	// Handler turns the objects' events into requests.
	Handler handler.EventHandler
	// Selector, if set, limits the watch to objects with these labels.
	Selector labels.Selector
	// Transform trims objects for the cache. By default managedFields are dropped.
	// It may be given its own result again.
	Transform toolscache.TransformFunc
	// Indexes serve client.MatchingFields in List.
	Indexes map[string]client.IndexerFunc
}

// Watch is a controller's source, and a cache, for a kind that may not be served.
// Pass it to the builder's WatchesRawSource.
type Watch struct {
	tracker *Tracker
	options Options

	mutex sync.Mutex
	kind  schema.GroupVersionKind
	// lifetime is the controller's context, which outlives any one read.
	lifetime context.Context
	queue    workqueue.TypedRateLimitingInterface[reconcile.Request]
	current  *running
}

// running is the cache for one incarnation of a definition.
type running struct {
	cache      cache.Cache
	filled     func() bool
	definition types.UID
	stop       context.CancelFunc
}

// Watch returns a watch that runs whenever its kind is served.
func (t *Tracker) Watch(options Options) *Watch {
	if options.Transform == nil {
		options.Transform = cache.TransformStripManagedFields()
	}
	return &Watch{tracker: t, options: options}
}

// String names the watch in the controller's log.
func (w *Watch) String() string {
	kind, _ := apiutil.GVKForObject(w.options.Object, w.tracker.manager.GetScheme())
	return "optional kind: " + kind.GroupKind().String()
}

// Start implements source.Source.
func (w *Watch) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	kind, err := apiutil.GVKForObject(w.options.Object, w.tracker.manager.GetScheme())
	if err != nil {
		return err
	}
	w.mutex.Lock()
	w.kind, w.lifetime, w.queue = kind, ctx, queue
	w.mutex.Unlock()
	follow := func(ctx context.Context) []reconcile.Request {
		if _, err := w.follow(); err != nil && !errors.Is(err, ErrNotServed) {
			log.FromContext(ctx).Error(err, "Could not start a watch", "kind", kind.Kind)
		}
		return nil
	}
	follow(ctx)
	return w.tracker.Changes(follow, kind).Start(ctx, queue)
}

// Get reads from the cache, once it has filled.
func (w *Watch) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return w.read(ctx, func(reader client.Reader) error { return reader.Get(ctx, key, object, options...) })
}

// List reads from the cache, once it has filled.
func (w *Watch) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return w.read(ctx, func(reader client.Reader) error { return reader.List(ctx, list, options...) })
}

func (w *Watch) read(ctx context.Context, read func(client.Reader) error) error {
	current, err := w.follow()
	if err != nil {
		return err
	}
	if !current.filled() {
		wait, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		if !current.cache.WaitForCacheSync(wait) {
			return fmt.Errorf("the cache of %s has not filled; the controller needs the rights to list and watch it", w.kind.Kind)
		}
	}
	return read(current.cache)
}

// follow starts or stops the cache to match the cluster, and returns it.
func (w *Watch) follow() (*running, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.lifetime == nil {
		return nil, errors.New("the watch has not started")
	}
	definition := w.tracker.definition(w.kind)
	if w.current != nil && w.current.definition != "" && (definition == nil || definition.UID != w.current.definition) {
		w.current.stop()
		w.current = nil
	}
	if w.current == nil {
		if definition == nil && !builtIn(w.kind) {
			return nil, fmt.Errorf("%s: %w", w.kind.GroupKind(), ErrNotServed)
		}
		started, err := w.start(definition)
		if err != nil {
			return nil, fmt.Errorf("watching %s: %w", w.kind.GroupKind(), err)
		}
		w.current = started
	}
	return w.current, nil
}

func (w *Watch) start(definition *apiextensionsv1.CustomResourceDefinition) (*running, error) {
	mgr := w.tracker.manager
	started, mapper := &running{}, mgr.GetRESTMapper()
	if definition != nil {
		started.definition, mapper = definition.UID, mapperOf(w.kind, definition)
	}
	var err error
	started.cache, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:                  mgr.GetHTTPClient(),
		Scheme:                      mgr.GetScheme(),
		Mapper:                      mapper,
		SyncPeriod:                  ptr.To(time.Duration(0)),
		ReaderFailOnMissingInformer: true,
		DefaultLabelSelector:        w.options.Selector,
		DefaultTransform:            w.options.Transform,
	})
	if err != nil {
		return nil, err
	}
	informer, err := started.cache.GetInformer(w.lifetime, w.options.Object)
	if err != nil {
		return nil, err
	}
	for name, index := range w.options.Indexes {
		if err := started.cache.IndexField(w.lifetime, w.options.Object, name, index); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(w.lifetime)
	if err := (&source.Informer{Informer: informer, Handler: w.options.Handler}).Start(ctx, w.queue); err != nil {
		stop()
		return nil, err
	}
	started.stop, started.filled = stop, informer.HasSynced
	go func() {
		if err := started.cache.Start(ctx); err != nil {
			log.FromContext(ctx).Error(err, "A watch ended", "kind", w.kind.Kind)
		}
	}()
	return started, nil
}

// mapperOf spares the watch a wait for discovery, which lags behind a new definition.
func mapperOf(kind schema.GroupVersionKind, definition *apiextensionsv1.CustomResourceDefinition) meta.RESTMapper {
	scope := meta.RESTScopeNamespace
	if definition.Spec.Scope == apiextensionsv1.ClusterScoped {
		scope = meta.RESTScopeRoot
	}
	version, names := kind.GroupVersion(), definition.Spec.Names
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	mapper.AddSpecific(kind, version.WithResource(names.Plural), version.WithResource(names.Singular), scope)
	return mapper
}
