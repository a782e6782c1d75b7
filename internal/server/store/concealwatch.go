package store

import (
	"context"
	"io"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// watchBuffer lets events queue up, since the server flushes its response whenever none is waiting.
const watchBuffer = 64

// newConcealingWatch passes a watch's events on, with each object concealed.
func newConcealingWatch(ctx context.Context, source watch.Interface, conceal concealer) watch.Interface {
	return relay(ctx, source, func(event watch.Event) (watch.Event, bool) {
		event.Object = conceal.event(event.Object)
		return event, true
	})
}

// relay is watch.Filter with a buffer, and without the goroutine that it leaves behind when nobody reads the last event.
func relay(ctx context.Context, source watch.Interface, filter watch.FilterFunc) watch.Interface {
	events := make(chan watch.Event, watchBuffer)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				event, passes := filter(event)
				if !passes {
					continue
				}
				select {
				case events <- event:
				case <-proxy.StopChan():
					return
				case <-ctx.Done():
					return
				}
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}

func (c concealer) event(object runtime.Object) runtime.Object {
	if shared, ok := object.(sharedObject); ok {
		return concealedObject{shared, c}
	}
	return c(object)
}

// sharedObject is what the watch cache sends for a change. It is encoded once, for all watchers.
type sharedObject interface {
	Object
	runtime.CacheableObject
}

// concealedObject conceals a sharedObject as it is encoded, so watchers still share one encoding.
type concealedObject struct {
	sharedObject
	conceal concealer
}

func (o concealedObject) CacheEncode(id runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	return o.sharedObject.CacheEncode(id, func(object runtime.Object, w io.Writer) error { return encode(o.conceal(object), w) }, w)
}

func (o concealedObject) GetObject() runtime.Object {
	return o.conceal(o.sharedObject.GetObject())
}

func (o concealedObject) DeepCopyObject() runtime.Object {
	return o.GetObject()
}
