package apiwatch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const definitions, widgets, configMaps = "customresourcedefinitions", "widgets", "configmaps"

var (
	definitionKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	configMapKind  = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	widgetKind     = schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Widget"}
	kindOf         = map[string]schema.GroupVersionKind{definitions: definitionKind, widgets: widgetKind, configMaps: configMapKind}
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// fakeCluster is an API server that serves only streaming lists, with a Tracker that watches it.
// It has no discovery, so a watch that depended on that would fail.
type fakeCluster struct {
	*Tracker
	t *testing.T

	mutex   sync.Mutex
	version int
	// objects holds each resource's objects by name.
	objects map[string]map[string]client.Object
	watches map[*openWatch]bool
	// stalled names a resource whose watches send nothing, so that its caches never sync.
	stalled string
}

type openWatch struct {
	resource string
	selector labels.Selector
	events   chan watchEvent
}

type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object client.Object   `json:"object"`
}

func newFakeCluster(t *testing.T) *fakeCluster {
	c := &fakeCluster{
		t: t, watches: map[*openWatch]bool{},
		objects: map[string]map[string]client.Object{definitions: {}, widgets: {}, configMaps: {}},
	}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)

	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	must(t, corev1.AddToScheme(scheme))
	mapper.Add(definitionKind, meta.RESTScopeRoot)
	mapper.Add(configMapKind, meta.RESTScopeNamespace)
	mgr, err := manager.New(&rest.Config{Host: server.URL, QPS: -1}, manager.Options{
		Scheme:         scheme,
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil },
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Cache:          cache.Options{DefaultTransform: TrimDefinition},
	})
	must(t, err)
	c.Tracker, err = New(t.Context(), mgr)
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	<-mgr.Elected()
	return c
}

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil || r.URL.Query().Get("sendInitialEvents") != "true" {
		http.Error(w, "only streaming lists are served", http.StatusBadRequest)
		return
	}
	// The buffer holds all the events of any test, so that a write never waits for a reader.
	opened := &openWatch{path.Base(r.URL.Path), selector, make(chan watchEvent, 1000)}
	c.locked(func() {
		c.watches[opened] = true
		if c.stalled == opened.resource {
			return
		}
		for _, object := range c.objects[opened.resource] {
			opened.send(watch.Added, object)
		}
		end := emptyObject(kindOf[opened.resource])
		end.SetResourceVersion(strconv.Itoa(c.version + 1))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		opened.events <- watchEvent{watch.Bookmark, end}
	})
	defer c.locked(func() { delete(c.watches, opened) })

	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case event := <-opened.events:
			if json.NewEncoder(w).Encode(event) != nil {
				return
			}
		}
	}
}

func (w *openWatch) send(change watch.EventType, object client.Object) {
	if w.selector.Matches(labels.Set(object.GetLabels())) {
		w.events <- watchEvent{change, object}
	}
}

func (c *fakeCluster) locked(do func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	do()
}

// put creates or replaces an object.
func (c *fakeCluster) put(resource string, object client.Object) {
	c.locked(func() {
		change := watch.Added
		if c.objects[resource][object.GetName()] != nil {
			change = watch.Modified
		}
		c.objects[resource][object.GetName()] = c.publish(resource, change, object)
	})
}

func (c *fakeCluster) remove(resource, name string) {
	c.locked(func() {
		c.publish(resource, watch.Deleted, c.objects[resource][name])
		delete(c.objects[resource], name)
	})
}

// publish sends a copy of the object to the open watches, and returns it. The caller holds the mutex.
func (c *fakeCluster) publish(resource string, change watch.EventType, object client.Object) client.Object {
	c.version++
	object = object.DeepCopyObject().(client.Object)
	object.GetObjectKind().SetGroupVersionKind(kindOf[resource])
	object.SetResourceVersion(strconv.Itoa(c.version + 1))
	for opened := range c.watches {
		if opened.resource == resource {
			opened.send(change, object)
		}
	}
	return object
}

// await waits until check returns nil.
func (c *fakeCluster) await(check func() error) {
	c.t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(c.t.Context(), 5*time.Millisecond, wait.ForeverTestTimeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		c.t.Fatal(last)
	}
}

func (c *fakeCluster) awaitServed(kind schema.GroupVersionKind, want bool) {
	c.t.Helper()
	c.await(func() error {
		if c.Served(kind) != want {
			return fmt.Errorf("%s: served is %t, want %t", kind, !want, want)
		}
		return nil
	})
}

func (c *fakeCluster) awaitOpenWatches(resource string, want int) {
	c.t.Helper()
	c.await(func() error {
		count := 0
		c.locked(func() {
			for opened := range c.watches {
				if opened.resource == resource {
					count++
				}
			}
		})
		if count != want {
			return fmt.Errorf("%d watches of %s are open, want %d", count, resource, want)
		}
		return nil
	})
}

func (c *fakeCluster) newQueue() requestQueue {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	c.t.Cleanup(queue.ShutDown)
	return queue
}

// wantRequest takes the next request from a queue, and checks its name.
func (c *fakeCluster) wantRequest(queue requestQueue, name string) {
	c.t.Helper()
	c.await(func() error {
		if queue.Len() == 0 {
			return fmt.Errorf("no request was enqueued, want %s", name)
		}
		return nil
	})
	request, _ := queue.Get()
	queue.Done(request)
	if request.Name != name {
		c.t.Fatalf("got a request for %s, want %s", request.Name, name)
	}
}

const widgetDefinitionName = "widgets.example.test"

// widgetDefinition returns an established definition that serves v1, and has an unserved v2.
func widgetDefinition(uid types.UID) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: widgetDefinitionName, UID: uid},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: widgetKind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names:    apiextensionsv1.CustomResourceDefinitionNames{Kind: widgetKind.Kind, Plural: widgets, Singular: "widget"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true}, {Name: "v2"}},
		},
		Status: apiextensionsv1.CustomResourceDefinitionStatus{Conditions: []apiextensionsv1.CustomResourceDefinitionCondition{
			{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue},
		}},
	}
}

func emptyObject(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

func widget(name string, objectLabels labels.Set) *unstructured.Unstructured {
	object := emptyObject(widgetKind)
	object.SetNamespace("team")
	object.SetName(name)
	object.SetLabels(objectLabels)
	return object
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
