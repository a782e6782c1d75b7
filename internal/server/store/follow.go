package store

import (
	"context"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

// relistPause is the rest after a watch that could not go on.
const relistPause = 500 * time.Millisecond

// Observer is told of a kind's objects, and must not change them.
type Observer interface {
	// Replace gives all objects, at the start and after a gap.
	Replace([]runtime.Object)
	Set(runtime.Object)
	Remove(runtime.Object)
}

// Feed tells an Observer of every change of a kind. Unlike an informer, it keeps no copy of any object.
type Feed struct {
	kind     *REST
	observer Observer

	mutex sync.Mutex
	// told is the resource version that the Observer has reached, or zero before the first list.
	told uint64
	// moved is closed and replaced when told changes.
	moved chan struct{}
}

// NewFeed returns a Feed, which the caller runs.
func (r *REST) NewFeed(observer Observer) *Feed {
	return &Feed{kind: r, observer: observer, moved: make(chan struct{})}
}

// Run returns when the context ends.
func (f *Feed) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := f.follow(ctx); err != nil && ctx.Err() == nil {
			klog.InfoS("Listing again, to count what namespaces use", "resource", f.kind.DefaultQualifiedResource.Resource, "why", err)
		}
	}, relistPause)
}

// CatchUp returns once the Observer has been told of every write that this process has acknowledged.
func (f *Feed) CatchUp(ctx context.Context) error {
	wanted := max(f.kind.written.Load(), 1)
	for {
		told, moved := f.progress()
		if told >= wanted {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *Feed) follow(ctx context.Context) error {
	list, err := f.kind.Cached(ctx, metav1.NamespaceAll, nil)
	if err != nil {
		return err
	}
	objects, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	f.observer.Replace(objects)
	f.advance(list.(metav1.ListInterface).GetResourceVersion())
	// The watch cache ends a watch that has fallen behind, and the next goes on from there.
	for ctx.Err() == nil && err == nil {
		err = f.watch(ctx)
	}
	return err
}

func (f *Feed) watch(ctx context.Context) error {
	told, _ := f.progress()
	events, err := f.kind.WatchSince(ctx, metav1.NamespaceAll, nil, strconv.FormatUint(told, 10))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, events.Stop)()
	defer events.Stop()
	hasMoved := false
	for event := range events.ResultChan() {
		object := event.Object
		if shared, isShared := object.(sharedObject); isShared {
			object = shared.GetObject()
		}
		switch event.Type {
		case watch.Error:
			return apierrors.FromObject(object)
		case watch.Added, watch.Modified:
			f.observer.Set(object)
		case watch.Deleted:
			f.observer.Remove(object)
		}
		f.advance(object.(Object).GetResourceVersion())
		hasMoved = true
	}
	if !hasMoved {
		return apierrors.NewResourceExpired("the watch ended before its first event")
	}
	return nil
}

func (f *Feed) progress() (uint64, <-chan struct{}) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.told, f.moved
}

func (f *Feed) advance(resourceVersion string) {
	// The storage gives only numbers.
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	close(f.moved)
	f.told, f.moved = version, make(chan struct{})
}
