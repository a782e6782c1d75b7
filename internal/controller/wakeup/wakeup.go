// Package wakeup reconciles a waiting Operation when an object that it waits for changes.
//
// Watching every Pod, claim and workload in the cluster would cost memory all the time. These
// watches cover one namespace, keep only names and labels, and run only while something waits.
package wakeup

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// settleTime lets a burst of changes cause one reconcile.
const settleTime = 100 * time.Millisecond

// Waker is a controller's source. Pass it to the builder's WatchesRawSource.
type Waker struct {
	client metadata.Interface
	mapper meta.RESTMapper

	mutex sync.Mutex
	// lifetime is the controller's context.
	lifetime context.Context
	queue    workqueue.TypedRateLimitingInterface[reconcile.Request]
	waiting  map[reconcile.Request]map[scope][]engines.Watch
	feeds    map[scope]*feed
}

// scope is what one request to the cluster watches.
type scope struct {
	resource                 schema.GroupVersionResource
	namespace, fieldSelector string
}

// feed is the informer of one scope, shared by all who wait on it.
type feed struct {
	stop      context.CancelFunc
	hasSynced bool
	waiters   map[reconcile.Request][]engines.Watch
}

// New returns a Waker that has not started.
func New(client metadata.Interface, mapper meta.RESTMapper) *Waker {
	return &Waker{client: client, mapper: mapper, waiting: map[reconcile.Request]map[scope][]engines.Watch{}, feeds: map[scope]*feed{}}
}

// String names the source in the controller's log.
func (*Waker) String() string {
	return "objects that Operations wait for"
}

// Start implements source.Source.
func (w *Waker) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.lifetime, w.queue = ctx, queue
	return nil
}

// Set replaces what a request waits for. A new watch also wakes the request once as soon as it is in
// place, since the objects may have changed just before. A kind that isn't served is left out.
func (w *Waker) Set(request reconcile.Request, watches []engines.Watch) error {
	wanted := map[scope][]engines.Watch{}
	for _, watch := range watches {
		mapping, err := w.mapper.RESTMapping(watch.Kind.GroupKind(), watch.Kind.Version)
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("watching %s: %w", watch.Kind.Kind, err)
		}
		key := scope{mapping.Resource, watch.Namespace, watch.FieldSelector}
		wanted[key] = append(wanted[key], watch)
	}

	w.mutex.Lock()
	defer w.mutex.Unlock()
	for key := range w.waiting[request] {
		if wanted[key] == nil {
			w.leave(key, request)
		}
	}
	for key, watches := range wanted {
		w.join(key, request, watches)
	}
	if w.waiting[request] = wanted; len(wanted) == 0 {
		delete(w.waiting, request)
	}
	return nil
}

func (w *Waker) join(key scope, request reconcile.Request, watches []engines.Watch) {
	f := w.feeds[key]
	if f == nil {
		f = w.startFeed(key)
		w.feeds[key] = f
	}
	if isNew := !reflect.DeepEqual(f.waiters[request], watches); isNew && f.hasSynced {
		w.queue.AddAfter(request, settleTime)
	}
	f.waiters[request] = watches
}

func (w *Waker) leave(key scope, request reconcile.Request) {
	f := w.feeds[key]
	if delete(f.waiters, request); len(f.waiters) == 0 {
		f.stop()
		delete(w.feeds, key)
	}
}

func (w *Waker) startFeed(key scope) *feed {
	ctx, stop := context.WithCancel(w.lifetime)
	f := &feed{stop: stop, waiters: map[reconcile.Request][]engines.Watch{}}
	informer := metadatainformer.NewFilteredMetadataInformer(w.client, key.resource, key.namespace, 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = key.fieldSelector }).Informer()
	// Both fail only on an informer that has started.
	_ = informer.SetTransform(keepNameAndLabels)
	_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { w.changed(f, object) },
		UpdateFunc: func(old, object any) { w.changed(f, old); w.changed(f, object) },
		DeleteFunc: func(object any) { w.changed(f, object) },
	})
	go informer.RunWithContext(ctx)
	go func() {
		select {
		case <-informer.HasSyncedChecker().Done():
			w.synced(f)
		case <-ctx.Done():
		}
	}()
	return f
}

func (w *Waker) synced(f *feed) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	f.hasSynced = true
	for request := range f.waiters {
		w.queue.AddAfter(request, settleTime)
	}
}

func (w *Waker) changed(f *feed, changed any) {
	if missed, isMissed := changed.(toolscache.DeletedFinalStateUnknown); isMissed {
		changed = missed.Obj
	}
	object, isKnown := changed.(metav1.Object)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for request, watches := range f.waiters {
		if !isKnown || slices.ContainsFunc(watches, func(watch engines.Watch) bool { return watch.Matches(object) }) {
			w.queue.AddAfter(request, settleTime)
		}
	}
}

func keepNameAndLabels(object any) (any, error) {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		partial.ManagedFields, partial.Annotations, partial.OwnerReferences, partial.Finalizers = nil, nil, nil, nil
	}
	return object, nil
}
