// Package leftovers removes what finished Operations leave behind: a Pod that holds up the
// deletion of a claim, the kept logs and plans that belong to no Operation or have no room, whatever
// is still staged, and the replaced volumes and Secrets whose retention has ended.
package leftovers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	podWorkers = 4
	maxBackoff = 15 * time.Second
)

// Options configures the controllers.
type Options struct {
	APIs *apiwatch.Tracker
	// Logs stores its Secrets in LogsNamespace, the controller's own, which has the Shelves too.
	Logs          *keptlog.Keeper
	LogsNamespace string
}

// Add adds the controllers to a manager that has not started.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	return errors.Join(
		addPodRemover(mgr, options),
		addKeptSweeper(mgr, options, "kept-logs", &keptSweeper{label: keptlog.Label}),
		// A plan that is still wanted would only be computed again.
		addKeptSweeper(mgr, options, "kept-plans", &keptSweeper{label: keptplan.Label, isNeeded: policy.WantsPlan}),
		addVolumeSweepers(ctx, mgr, options),
	)
}

// addPodRemover has a namespace looked at when one of its claims is being deleted, and when one of its Operations finishes.
func addPodRemover(mgr manager.Manager, options Options) error {
	namespaceOf := func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{requestNamed(object.GetNamespace())}
	}
	claims := options.APIs.Watch(apiwatch.Options{
		Object: metadataOf("PersistentVolumeClaim"), Transform: trimClaim,
		Handler: handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, claim client.Object) []reconcile.Request {
			if claim.GetDeletionTimestamp() == nil {
				return nil
			}
			return namespaceOf(ctx, claim)
		}),
	})
	finishes := predicate.NewPredicateFuncs(func(op client.Object) bool { return op.(*opsv1alpha1.Operation).Status.Phase.Terminal() })
	return builder.ControllerManagedBy(mgr).Named("leftover-pods").WithOptions(retrying(podWorkers)).
		WatchesRawSource(claims).
		Watches(&opsv1alpha1.Operation{}, handler.EnqueueRequestsFromMapFunc(namespaceOf), builder.WithPredicates(finishes)).
		Complete(&podRemover{
			claims: claims, client: mgr.GetClient(), live: mgr.GetAPIReader(), keepLog: options.Logs.Keep, clock: clock.RealClock{},
		})
}

// addKeptSweeper has all of a sweeper's Secrets looked at when one changes, and when an Operation goes.
func addKeptSweeper(mgr manager.Manager, options Options, name string, sweeper *keptSweeper) error {
	labelled, err := labels.Parse(sweeper.label)
	if err != nil {
		return err
	}
	sweep := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{requestNamed(options.LogsNamespace)}
	})
	secrets := options.APIs.Watch(apiwatch.Options{Object: metadataOf("Secret"), Namespace: options.LogsNamespace, Selector: labelled, Handler: sweep})
	goes := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		// A watch that fell behind reports a deletion and a creation as one change.
		UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() },
	}
	sweeper.secrets, sweeper.client, sweeper.live = secrets, mgr.GetClient(), mgr.GetAPIReader()
	return builder.ControllerManagedBy(mgr).Named(name).WithOptions(retrying(1)).
		WatchesRawSource(secrets).
		Watches(&opsv1alpha1.Operation{}, sweep, builder.WithPredicates(goes)).
		Complete(sweeper)
}

func retrying(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, maxBackoff),
	}
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	return object
}

func metadataListOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

func requestNamed(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// listMetadata lists objects of a core kind from a cache. The caller must not change them.
func listMetadata(ctx context.Context, cache client.Reader, kind, namespace string) ([]metav1.PartialObjectMetadata, error) {
	list := metadataListOf(corev1.SchemeGroupVersion.WithKind(kind))
	err := cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// trimClaim keeps what tells that a claim is being deleted.
func trimClaim(object any) (any, error) {
	if claim, isClaim := object.(*metav1.PartialObjectMetadata); isClaim {
		claim.Labels, claim.Annotations, claim.ManagedFields, claim.OwnerReferences, claim.Finalizers = nil, nil, nil, nil, nil
	}
	return object, nil
}
