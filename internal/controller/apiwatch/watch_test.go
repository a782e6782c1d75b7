package apiwatch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// startWatch starts a watch that enqueues each object's own name. By default it watches widgets.
func (c *fakeCluster) startWatch(ctx context.Context, options Options) (*Watch, requestQueue) {
	if options.Object == nil {
		options.Object = emptyObject(widgetKind)
	}
	options.Handler = &handler.EnqueueRequestForObject{}
	watch, queue := c.Watch(options), c.newQueue()
	must(c.t, watch.Start(ctx, queue))
	return watch, queue
}

func listWidgets(ctx context.Context, watch *Watch, options ...client.ListOption) ([]string, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(widgetKind.GroupVersion().WithKind("WidgetList"))
	err := watch.List(ctx, list, options...)
	var names []string
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	slices.Sort(names)
	return names, err
}

func (c *fakeCluster) awaitWidgets(watch *Watch, want ...string) {
	c.t.Helper()
	c.await(func() error {
		if got, err := listWidgets(c.t.Context(), watch); err != nil || !slices.Equal(got, want) {
			return errors.Join(fmt.Errorf("listed %v, want %v", got, want), err)
		}
		return nil
	})
}

func wantNotServed(t *testing.T, watch *Watch) {
	t.Helper()
	_, listErr := listWidgets(t.Context(), watch)
	getErr := watch.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "a"}, emptyObject(widgetKind))
	if !errors.Is(listErr, ErrNotServed) || !errors.Is(getErr, ErrNotServed) {
		t.Fatalf("List gave %v and Get %v, want ErrNotServed", listErr, getErr)
	}
}

// No read comes before a check of the open watches, since a read would itself start or stop the cache.
func TestWatchRunsOnlyWhileItsKindIsServed(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	watch, queue := c.startWatch(t.Context(), Options{})
	wantNotServed(t, watch)

	for _, name := range []string{"first", "second"} {
		c.put(widgets, widget(name, nil))
		c.put(definitions, widgetDefinition(types.UID(name)))
		c.wantRequest(queue, name)
		c.put(widgets, widget("later", nil))
		c.wantRequest(queue, "later")
		c.awaitOpenWatches(widgets, 1)
		c.awaitWidgets(watch, slices.Sorted(slices.Values([]string{name, "later"}))...)

		c.remove(definitions, widgetDefinitionName)
		c.awaitOpenWatches(widgets, 0)
		wantNotServed(t, watch)
		c.remove(widgets, name)
		c.remove(widgets, "later")
	}
}

// An informer that lists again reports a definition that was deleted and created as one update.
func TestReplacedDefinitionGetsANewCache(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	c.put(widgets, widget("old", nil))
	c.put(definitions, widgetDefinition("first"))
	watch, _ := c.startWatch(t.Context(), Options{})
	c.awaitWidgets(watch, "old")

	// The old cache hears nothing of this.
	c.locked(func() { clear(c.objects[widgets]) })
	c.put(definitions, widgetDefinition("second"))
	c.awaitWidgets(watch)
	c.awaitOpenWatches(widgets, 1)
}

func TestBuiltInKindIsWatchedUntilTheControllerEnds(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	settings := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "settings", ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}},
		Data:       map[string]string{"colour": "blue"},
	}
	c.put(configMaps, settings)
	ctx, endController := context.WithCancel(t.Context())
	defer endController()
	watch, queue := c.startWatch(ctx, Options{Object: &corev1.ConfigMap{}})
	c.wantRequest(queue, "settings")

	var got corev1.ConfigMap
	must(t, watch.Get(t.Context(), client.ObjectKeyFromObject(settings), &got))
	if got.Data["colour"] != "blue" || got.ManagedFields != nil {
		t.Errorf("got %+v, want its data without managedFields", got)
	}
	c.awaitOpenWatches(configMaps, 1)
	endController()
	c.awaitOpenWatches(configMaps, 0)
}

func TestSelectorTransformAndIndexesApply(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	c.put(widgets, widget("a", labels.Set{"ours": "true"}))
	c.put(widgets, widget("b", labels.Set{"ours": "true"}))
	c.put(widgets, widget("foreign", nil))
	c.put(definitions, widgetDefinition("first"))
	watch, _ := c.startWatch(t.Context(), Options{
		Selector: labels.SelectorFromSet(labels.Set{"ours": "true"}),
		Transform: func(object any) (any, error) {
			cached := object.(client.Object)
			cached.SetGenerateName(strings.ToUpper(cached.GetName()))
			return cached, nil
		},
		Indexes: map[string]client.IndexerFunc{"capital": func(object client.Object) []string { return []string{object.GetGenerateName()} }},
	})
	c.awaitWidgets(watch, "a", "b")
	if got, err := listWidgets(t.Context(), watch, client.MatchingFields{"capital": "B"}); err != nil || !slices.Equal(got, []string{"b"}) {
		t.Errorf("the index gave %v, %v, want b", got, err)
	}
}

func TestReadBeforeStartFails(t *testing.T) {
	t.Parallel()
	watch := newFakeCluster(t).Watch(Options{Object: emptyObject(widgetKind)})
	// Callers take ErrNotServed to mean that no such object exists.
	if _, err := listWidgets(t.Context(), watch); err == nil || errors.Is(err, ErrNotServed) {
		t.Errorf("got %v, want an error other than ErrNotServed", err)
	}
}

// notifyingContext calls waiting when a read asks for its Done channel, which a read does only to wait.
type notifyingContext struct {
	context.Context
	waiting func()
}

func (c notifyingContext) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}

func TestReadOfACacheThatNeverSyncs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		interrupt func(c *fakeCluster, cancelRead context.CancelFunc)
		want      string
	}{
		"names the missing rights when it gives up": {
			func(_ *fakeCluster, cancelRead context.CancelFunc) { cancelRead() }, "rights to list and watch",
		},
		"ends when the definition is deleted": {
			func(c *fakeCluster, _ context.CancelFunc) { c.remove(definitions, widgetDefinitionName) }, ErrNotServed.Error(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFakeCluster(t)
			c.locked(func() { c.stalled = widgets })
			c.put(definitions, widgetDefinition("first"))
			c.awaitServed(widgetKind, true)
			watch, _ := c.startWatch(t.Context(), Options{})

			ctx, cancelRead := context.WithCancel(t.Context())
			defer cancelRead()
			_, err := listWidgets(notifyingContext{ctx, sync.OnceFunc(func() { test.interrupt(c, cancelRead) })}, watch)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestReadsWhileTheDefinitionComesAndGoes(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	c.put(widgets, widget("a", nil))
	watch, _ := c.startWatch(t.Context(), Options{})

	reading, stopReading := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stopReading()
	for range 4 {
		readers.Go(func() {
			for reading.Err() == nil {
				// An empty list would tell a controller that its objects are gone.
				got, err := listWidgets(t.Context(), watch)
				if found := err == nil && slices.Equal(got, []string{"a"}); !found && !errors.Is(err, ErrNotServed) {
					t.Errorf("got %v, %v, want the widget or ErrNotServed", got, err)
					return
				}
				runtime.Gosched()
			}
		})
	}
	for i := range 20 {
		c.put(definitions, widgetDefinition(types.UID(strconv.Itoa(i))))
		c.awaitServed(widgetKind, true)
		// Every other definition goes without time for its cache to sync.
		if i%2 == 0 {
			c.awaitWidgets(watch, "a")
		}
		c.remove(definitions, widgetDefinitionName)
		c.awaitServed(widgetKind, false)
	}
	c.awaitOpenWatches(widgets, 0)
}

func TestWatchOfOneNamespaceCanBeListed(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	c.put(widgets, widget("a", nil))
	c.put(definitions, widgetDefinition("first"))
	watch, _ := c.startWatch(t.Context(), Options{Namespace: "team"})
	c.awaitWidgets(watch, "a")
}
