package wakeup

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

var pods = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

func TestWaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		kinds := runtime.NewScheme()
		must(metav1.AddMetaToScheme(kinds))
		cluster, mapper := fake.NewSimpleMetadataClient(kinds), meta.NewDefaultRESTMapper(nil)
		mapper.Add(engines.PodKind, meta.RESTScopeNamespace)
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[reconcile.Request]())
		defer queue.ShutDown()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		waker := New(cluster, mapper)
		must(waker.Start(ctx, queue))

		set := func(name string, watches ...engines.Watch) {
			must(waker.Set(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}, watches))
		}
		create := func(namespace, name, app string) {
			pod := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": app}}}
			must(cluster.Tracker().Create(pods, pod, namespace))
		}
		wantWoken := func(after, want string) {
			t.Helper()
			// The bubble's clock moves only once every goroutine is blocked.
			<-time.After(time.Second)
			var woken []string
			for queue.Len() > 0 {
				request, _ := queue.Get()
				woken = append(woken, request.Name)
				queue.Done(request)
			}
			if slices.Sort(woken); strings.Join(woken, " ") != want {
				t.Errorf("after %s, woken: %q, want %q", after, woken, want)
			}
		}
		byLabel := engines.Watch{Kind: engines.PodKind, Namespace: "tenant", Labels: map[string]string{"app": "web"}}
		byName := engines.Watch{Kind: engines.PodKind, Namespace: "tenant", NamePrefix: "db-"}

		set("a", byLabel, engines.Watch{Kind: engines.ClaimKind, Namespace: "tenant"})
		wantWoken("a watch that starts, beside one of a kind that isn't served", "a")
		set("b", byName)
		wantWoken("joining a watch", "b")
		set("b", byName)
		wantWoken("waiting for the same again", "")
		create("tenant", "web-1", "web")
		wantWoken("a Pod with the label", "a")
		create("tenant", "db-0", "db")
		create("other", "web-1", "web")
		wantWoken("a Pod with the name, and one elsewhere", "b")
		must(cluster.Tracker().Delete(pods, "tenant", "web-1"))
		wantWoken("a deletion", "a")
		set("a")
		create("tenant", "db-1", "web")
		wantWoken("one has stopped waiting", "b")

		set("b")
		watches := 0
		for _, action := range cluster.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		if watches != 1 || len(waker.feeds) > 0 || len(waker.waiting) > 0 {
			t.Errorf("%d watches were opened, want one; %d still run, for %d waiters", watches, len(waker.feeds), len(waker.waiting))
		}
	})
}
