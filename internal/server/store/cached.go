package store

import (
	"context"
	"strconv"
	"sync/atomic"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// The reads in this file are for the server itself, so they conceal nothing.

// Cached lists from the watch cache, once that holds every write which this process has
// acknowledged. So a request sees what the one before it did, without a trip to etcd.
// The items share memory with the cache: don't change them.
func (r *REST) Cached(ctx context.Context, namespace string, selector fields.Selector) (runtime.Object, error) {
	return r.Store.List(scoped(ctx, namespace), &metainternalversion.ListOptions{
		FieldSelector:   selector,
		ResourceVersion: strconv.FormatUint(r.written.Load(), 10),
	})
}

// Live reads one object from etcd.
func (r *REST) Live(ctx context.Context, namespace, name string) (runtime.Object, error) {
	return r.Store.Get(scoped(ctx, namespace), name, &metav1.GetOptions{})
}

// LiveList lists with every write that any replica has acknowledged. The items may share memory with the cache.
func (r *REST) LiveList(ctx context.Context, namespace string, selector fields.Selector) (runtime.Object, error) {
	return r.Store.List(scoped(ctx, namespace), &metainternalversion.ListOptions{FieldSelector: selector})
}

// WatchSince reports the changes after the list with a resource version.
func (r *REST) WatchSince(ctx context.Context, namespace string, selector fields.Selector, version string) (watch.Interface, error) {
	return r.Store.Watch(scoped(ctx, namespace), &metainternalversion.ListOptions{FieldSelector: selector, ResourceVersion: version})
}

// scoped detaches a read from the request that it serves, whose resource errors would otherwise name.
func scoped(ctx context.Context, namespace string) context.Context {
	return request.WithRequestInfo(request.WithNamespace(ctx, namespace), &request.RequestInfo{})
}

// highWater is the newest resource version that this process has written to a kind.
type highWater struct {
	atomic.Uint64
}

func (h *highWater) raise(object runtime.Object) {
	accessor, ok := object.(metav1.Object)
	if !ok {
		return
	}
	// A dry run's new object has no version.
	version, _ := strconv.ParseUint(accessor.GetResourceVersion(), 10, 64)
	for {
		if seen := h.Load(); version <= seen || h.CompareAndSwap(seen, version) {
			return
		}
	}
}
