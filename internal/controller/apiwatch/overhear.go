package apiwatch

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// listeners are those who overhear the watches of other controllers.
type listeners struct {
	mutex  sync.RWMutex
	byKind map[schema.GroupVersionKind][]func(client.ObjectKey)
}

// Overhear returns a source that is told the name of each object of a kind that changes, from its start on.
// It opens no watch: some controller must have a Watch of that kind with neither Namespace nor Selector.
func (t *Tracker) Overhear(kind schema.GroupVersionKind, requests func(client.ObjectKey) []reconcile.Request) source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		t.listeners.mutex.Lock()
		defer t.listeners.mutex.Unlock()
		if t.listeners.byKind == nil {
			t.listeners.byKind = map[schema.GroupVersionKind][]func(client.ObjectKey){}
		}
		t.listeners.byKind[kind] = append(t.listeners.byKind[kind], func(key client.ObjectKey) {
			for _, request := range requests(key) {
				queue.Add(request)
			}
		})
		return nil
	})
}

// teller returns the handler that passes a watch's events on to the listeners.
func (l *listeners) teller(kind schema.GroupVersionKind) toolscache.ResourceEventHandler {
	tell := func(object any) {
		name, err := toolscache.DeletionHandlingObjectToName(object)
		if err != nil {
			return
		}
		l.mutex.RLock()
		defer l.mutex.RUnlock()
		for _, listener := range l.byKind[kind] {
			listener(name.AsNamespacedName())
		}
	}
	return toolscache.ResourceEventHandlerFuncs{AddFunc: tell, UpdateFunc: func(_, object any) { tell(object) }, DeleteFunc: tell}
}
