package apiserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	genericserver "k8s.io/apiserver/pkg/server"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/storereader"
)

// cachePatience bounds the wait for a store that can't be read. The server then starts, to report that.
const cachePatience = 2 * time.Minute

// tenancy takes the objects of former namespaces out of the API: all before the server serves, and later as namespaces come and go.
type tenancy struct {
	kinds []*store.REST
	// outdatable are those kinds and the others whose objects a restored store must not act on again.
	outdatable []*store.REST
	namespaces cache.SharedIndexInformer
	// startCaches may be called again by the library.
	startCaches func(stop <-chan struct{})
	configMaps  corev1client.ConfigMapInterface
	// ownNamespace holds the report.
	ownNamespace string
	// queue holds names of namespaces.
	queue workqueue.TypedRateLimitingInterface[string]
}

func newTenancy(
	o *Options, config *genericserver.RecommendedConfig, host kubernetes.Interface, stores *storereader.Stores, etcd *embeddedetcd.Server,
) (*tenancy, error) {
	t := &tenancy{
		kinds:        namespacedKinds(stores),
		namespaces:   config.SharedInformerFactory.Core().V1().Namespaces().Informer(),
		startCaches:  config.SharedInformerFactory.Start,
		configMaps:   host.CoreV1().ConfigMaps(o.engines.KeptLogsNamespace),
		ownNamespace: o.engines.KeptLogsNamespace,
		queue:        workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
	t.outdatable = append(slices.Clone(t.kinds), stores.FleetOperations)
	rules := store.Tenancy{
		Namespaces: store.Namespaces{Cache: stores.NamespaceCache, Client: stores.NamespaceClient},
		CheckRoom:  func() error { return nil },
		Outdate:    outdate,
	}
	if etcd != nil {
		rules.CheckRoom = func() error { return etcd.CheckRoom(false) }
	}
	for _, kind := range t.kinds {
		if err := kind.TieToNamespaces(config.RESTOptionsGetter, rules); err != nil {
			return nil, err
		}
	}
	_, err := t.namespaces.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInInitialList bool) {
			if !isInInitialList && object.(*corev1.Namespace).Annotations[policy.InheritsAnnotation] != "" {
				t.enqueue(object)
			}
		},
		UpdateFunc: func(before, after any) {
			old, current := before.(*corev1.Namespace), after.(*corev1.Namespace)
			if old.UID != current.UID || old.Annotations[policy.InheritsAnnotation] != current.Annotations[policy.InheritsAnnotation] {
				t.enqueue(after)
			}
		},
		DeleteFunc: t.enqueue,
	})
	return t, err
}

func (t *tenancy) enqueue(namespace any) {
	if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(namespace); err == nil {
		t.queue.Add(name)
	}
}

// awaitCaches returns once the namespaces and the stored objects have been read, or can't be.
func (t *tenancy) awaitCaches(ctx context.Context) {
	t.startCaches(ctx.Done())
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, cachePatience, true, func(context.Context) (bool, error) {
		isLoading := func(kind *store.REST) bool { return kind.ReadinessCheck() != nil }
		return t.namespaces.HasSynced() && !slices.ContainsFunc(t.outdatable, isLoading), nil
	})
	if err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "The namespaces or the stored objects could not be read")
	}
}

// start sorts every object once before it returns. A store that takes no writes must still serve
// reads, so a failure is only tried again: requests in a namespace never see a former tenant's objects.
func (t *tenancy) start(ctx context.Context) {
	context.AfterFunc(ctx, t.queue.ShutDown)
	t.sort(ctx, metav1.NamespaceAll)
	go func() {
		for {
			name, isShutDown := t.queue.Get()
			if isShutDown {
				return
			}
			t.sort(ctx, name)
			t.queue.Done(name)
		}
	}()
}

func (t *tenancy) sort(ctx context.Context, namespace string) {
	var errs []error
	for _, kind := range t.kinds {
		errs = append(errs, kind.SortByNamespace(ctx, namespace))
		// A client's first list may come from the cache, which must have caught up by then.
		_, err := kind.Cached(ctx, namespace, nil)
		errs = append(errs, err)
	}
	if err := errors.Join(append(errs, t.report(ctx))...); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "The objects of former namespaces are not all set aside yet", "namespace", namespace)
		t.queue.AddRateLimited(namespace)
		return
	}
	t.queue.Forget(namespace)
}

// report tells administrators what is set aside.
func (t *tenancy) report(ctx context.Context) error {
	wanted := map[string]string{}
	for _, kind := range t.kinds {
		objects, err := kind.SetAside(ctx)
		if err != nil {
			return err
		}
		counts := map[string]int{}
		for _, object := range objects {
			counts[object.GetNamespace()+"."+policy.FormerNamespace(object)]++
		}
		for key, count := range counts {
			wanted[key] = strings.TrimPrefix(fmt.Sprintf("%s, %s: %d", wanted[key], kind.DefaultQualifiedResource.Resource, count), ", ")
		}
	}
	stored, err := t.configMaps.Get(ctx, policy.SetAsideConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = &corev1.ConfigMap{}, nil
	}
	if err != nil || maps.Equal(stored.Data, wanted) {
		return err
	}
	_, err = t.configMaps.Apply(ctx, corev1apply.ConfigMap(policy.SetAsideConfigMap, t.ownNamespace).WithData(wanted),
		metav1.ApplyOptions{FieldManager: "vworkspace-apiserver", Force: true})
	return err
}
