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
	"k8s.io/apimachinery/pkg/util/wait"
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

const (
	// syncTimeout bounds a read's wait for a new cache, which never syncs if the right to list is missing.
	syncTimeout = 30 * time.Second
	// syncPollInterval is how often a waiting read looks at the cache. That sends no request.
	syncPollInterval = 20 * time.Millisecond
)

// ErrNotServed is returned by a read of a kind that the cluster doesn't serve.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Options describes a watch.
type Options struct {
	// Object is an empty object of the kind: typed, or unstructured or
	// metadata-only with its kind set.
	Object client.Object
	// Handler turns the objects' events into requests.
	Handler handler.EventHandler
	// Namespace, if set, limits the watch to one namespace.
	Namespace string
	// Selector, if set, limits the watch to objects with these labels.
	Selector labels.Selector
	// Transform trims objects for the cache. By default managedFields are dropped.
	// It must be idempotent, as an object can pass through it twice.
	Transform toolscache.TransformFunc
	// Indexes serve client.MatchingFields in List.
	Indexes map[string]client.IndexerFunc
}

// Watch is a controller's source, and a cache, for a kind that may not be served.
// Pass it to the builder's WatchesRawSource.
type Watch struct {
	tracker *Tracker
	options Options

	// mutex guards the fields below. Start sets kind, controllerCtx and queue once.
	mutex sync.Mutex
	kind  schema.GroupVersionKind
	// controllerCtx is the context that caches run in. A read's own context would end them too soon.
	controllerCtx context.Context
	queue         requestQueue
	// current is nil while the kind is not served.
	current *kindCache
}

// kindCache holds the objects of a kind for as long as one CustomResourceDefinition serves it.
// A definition that is deleted and created again gets a new cache.
type kindCache struct {
	cache     cache.Cache
	hasSynced func() bool
	// definitionUID is empty for a built-in kind, which has no definition.
	definitionUID types.UID
	stop          context.CancelFunc
}

// isOutdated reports whether the cache's definition is gone. It takes the one that serves the kind now, or nil.
func (c *kindCache) isOutdated(present *apiextensionsv1.CustomResourceDefinition) bool {
	if c.definitionUID == "" {
		return false
	}
	return present == nil || present.UID != c.definitionUID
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

// Start implements source.Source. It succeeds whether or not the kind is served.
func (w *Watch) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	kind, err := apiutil.GVKForObject(w.options.Object, w.tracker.manager.GetScheme())
	if err != nil {
		return err
	}
	w.mutex.Lock()
	w.kind, w.controllerCtx, w.queue = kind, ctx, queue
	w.mutex.Unlock()
	onDefinitionChange := func(ctx context.Context) []reconcile.Request {
		if _, err := w.ensureCache(); err != nil && !errors.Is(err, ErrNotServed) {
			log.FromContext(ctx).Error(err, "Could not start a watch", "kind", kind.Kind)
		}
		return nil
	}
	onDefinitionChange(ctx)
	return w.tracker.Changes(onDefinitionChange, kind).Start(ctx, queue)
}

// Get reads from the cache, and waits for it to sync if it is new. It returns ErrNotServed while the kind is not served.
func (w *Watch) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return w.read(ctx, func(reader client.Reader) error { return reader.Get(ctx, key, object, options...) })
}

// List reads from the cache, and waits for it to sync if it is new. It returns ErrNotServed while the kind is not served.
func (w *Watch) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return w.read(ctx, func(reader client.Reader) error { return reader.List(ctx, list, options...) })
}

func (w *Watch) read(ctx context.Context, read func(client.Reader) error) error {
	current, err := w.ensureCache()
	if err != nil {
		return err
	}
	if !current.hasSynced() {
		if current, err = w.awaitSyncedCache(ctx); err != nil {
			return err
		}
	}
	return read(current.cache)
}

// awaitSyncedCache looks the cache up at each try, since one whose definition is deleted meanwhile never syncs.
func (w *Watch) awaitSyncedCache(ctx context.Context) (current *kindCache, err error) {
	err = wait.PollUntilContextTimeout(ctx, syncPollInterval, syncTimeout, true, func(context.Context) (bool, error) {
		current, err = w.ensureCache()
		return err == nil && current.hasSynced(), err
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("the cache of %s has not filled; the controller needs the rights to list and watch it", w.kind.Kind)
	}
	return current, err
}

// ensureCache returns the cache of the kind's present definition, and starts it if need be.
// It stops the cache of a definition that is gone.
func (w *Watch) ensureCache() (*kindCache, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.controllerCtx == nil {
		return nil, errors.New("the watch has not started")
	}
	definition := w.tracker.servingDefinition(w.kind)
	if w.current != nil && w.current.isOutdated(definition) {
		w.current.stop()
		w.current = nil
	}
	if w.current == nil {
		if definition == nil && !isBuiltIn(w.kind) {
			return nil, fmt.Errorf("%s: %w", w.kind.GroupKind(), ErrNotServed)
		}
		started, err := w.startCache(definition)
		if err != nil {
			return nil, fmt.Errorf("watching %s: %w", w.kind.GroupKind(), err)
		}
		w.current = started
	}
	return w.current, nil
}

// startCache starts a cache and sends its events to the handler. The definition is nil for a built-in kind.
func (w *Watch) startCache(definition *apiextensionsv1.CustomResourceDefinition) (*kindCache, error) {
	mgr := w.tracker.manager
	started, mapper := &kindCache{}, mgr.GetRESTMapper()
	if definition != nil {
		started.definitionUID, mapper = definition.UID, mapperFromDefinition(w.kind, definition)
	}
	var namespaces map[string]cache.Config
	if w.options.Namespace != "" {
		namespaces = map[string]cache.Config{w.options.Namespace: {}}
	}
	var err error
	started.cache, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:                  mgr.GetHTTPClient(),
		Scheme:                      mgr.GetScheme(),
		Mapper:                      mapper,
		SyncPeriod:                  ptr.To(time.Duration(0)),
		ReaderFailOnMissingInformer: true,
		DefaultNamespaces:           namespaces,
		DefaultLabelSelector:        w.options.Selector,
		DefaultTransform:            w.options.Transform,
	})
	if err != nil {
		return nil, err
	}
	informer, err := started.cache.GetInformer(w.controllerCtx, w.options.Object)
	if err != nil {
		return nil, err
	}
	for name, index := range w.options.Indexes {
		if err := started.cache.IndexField(w.controllerCtx, w.options.Object, name, index); err != nil {
			return nil, err
		}
	}
	if w.options.Namespace == "" && w.options.Selector == nil {
		if _, err := informer.AddEventHandler(w.tracker.listeners.teller(w.kind)); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(w.controllerCtx)
	if err := (&source.Informer{Informer: informer, Handler: w.options.Handler}).Start(ctx, w.queue); err != nil {
		stop()
		return nil, err
	}
	started.stop, started.hasSynced = stop, informer.HasSynced
	go func() {
		if err := started.cache.Start(ctx); err != nil {
			log.FromContext(ctx).Error(err, "A watch ended", "kind", w.kind.Kind)
		}
	}()
	return started, nil
}

// mapperFromDefinition maps a kind to its resource without discovery, which lags behind a new definition.
func mapperFromDefinition(kind schema.GroupVersionKind, definition *apiextensionsv1.CustomResourceDefinition) meta.RESTMapper {
	scope := meta.RESTScopeNamespace
	if definition.Spec.Scope == apiextensionsv1.ClusterScoped {
		scope = meta.RESTScopeRoot
	}
	version, names := kind.GroupVersion(), definition.Spec.Names
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	mapper.AddSpecific(kind, version.WithResource(names.Plural), version.WithResource(names.Singular), scope)
	// A cache of one namespace asks for the scope of the list that it is to fill.
	mapper.Add(version.WithKind(kind.Kind+"List"), scope)
	return mapper
}
