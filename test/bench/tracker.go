package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// patience is far beyond any wait that a working run has.
const patience = 5 * time.Minute

// tracker tells the moment that an object reaches a state.
type tracker[T any] struct {
	informer cache.SharedIndexInformer

	mu      sync.Mutex
	changed chan struct{}
}

// track runs an informer until the context ends.
func track[T any](ctx context.Context, informer cache.SharedIndexInformer) (*tracker[T], error) {
	t := &tracker[T]{informer: informer, changed: make(chan struct{})}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { t.wake() }, UpdateFunc: func(_, _ any) { t.wake() }, DeleteFunc: func(any) { t.wake() },
	})
	go informer.RunWithContext(ctx)
	return t, err
}

func (t *tracker[T]) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.changed)
	t.changed = make(chan struct{})
}

// get returns nil for an object that doesn't exist.
func (t *tracker[T]) get(key metav1.ObjectMeta) *T {
	item, _, _ := t.informer.GetStore().GetByKey(key.Namespace + "/" + key.Name)
	object, _ := item.(*T)
	return object
}

func (t *tracker[T]) await(ctx context.Context, key metav1.ObjectMeta, reached func(*T) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		t.mu.Lock()
		changed := t.changed
		t.mu.Unlock()
		if reached(t.get(key)) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s/%s: %w; it is %s", key.Namespace, key.Name, context.Cause(ctx), encode(t.get(key)))
		}
	}
}
