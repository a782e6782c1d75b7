// Package retention deletes the restore points that the retention of an OperationSchedule or a FleetOperation doesn't keep.
//
// The cache only suggests that there is work. What is deleted is worked out again from live reads,
// and each point is deleted as a person would delete it, on the condition that it hasn't changed.
package retention

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	workers = 2

	pointsByInstance = "retention.instance"
	pointsByOwner    = "retention.owner"
	schedulesByUID   = "retention.uid"
	instancesByPoint = "retention.restoreFrom"
)

// Index is an index that the Reconciler needs of its cache.
type Index struct {
	Object client.Object
	Name   string
	Keys   client.IndexerFunc
}

// Indexes lists them all.
func Indexes() []Index {
	return []Index{
		index(&opsv1alpha1.RestorePoint{}, pointsByInstance, func(point *opsv1alpha1.RestorePoint) string {
			if ownerUIDOf(point) == "" {
				return ""
			}
			return point.Status.Source.Instance
		}),
		index(&opsv1alpha1.RestorePoint{}, pointsByOwner, func(point *opsv1alpha1.RestorePoint) string {
			return string(ownerUIDOf(point))
		}),
		index(&opsv1alpha1.OperationSchedule{}, schedulesByUID, func(s *opsv1alpha1.OperationSchedule) string { return string(s.UID) }),
		index(&appsv1alpha1.ApplicationInstance{}, instancesByPoint, func(instance *appsv1alpha1.ApplicationInstance) string {
			if instance.Spec.RestoreFrom == nil || !policy.AwaitsRestore(&instance.Status) {
				return ""
			}
			return policy.RestorePointOf(instance).String()
		}),
	}
}

// index leaves out the objects whose key is empty.
func index[T client.Object](object T, name string, keyOf func(T) string) Index {
	return Index{Object: object, Name: name, Keys: func(object client.Object) []string {
		if key := keyOf(object.(T)); key != "" {
			return []string{key}
		}
		return nil
	}}
}

// Add adds the controller to a manager that has not started.
func Add(ctx context.Context, mgr manager.Manager) error {
	for _, i := range Indexes() {
		if err := mgr.GetFieldIndexer().IndexField(ctx, i.Object, i.Name, i.Keys); err != nil {
			return fmt.Errorf("adding the index %s: %w", i.Name, err)
		}
	}
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	r := &Reconciler{Cache: mgr.GetCache(), Live: mgr.GetAPIReader(), Writer: mgr.GetClient(), Events: recorder, Clock: clock.RealClock{}}
	// At the start, each point has an event of its own.
	isEdited := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			was, is := e.ObjectOld, e.ObjectNew
			return was.GetGeneration() != is.GetGeneration() || !maps.Equal(was.GetAnnotations(), is.GetAnnotations())
		},
	})
	return builder.ControllerManagedBy(mgr).Named("retention").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 5*time.Minute),
		}).
		Watches(&opsv1alpha1.RestorePoint{}, handler.EnqueueRequestsFromMapFunc(instanceOfPoint)).
		Watches(&opsv1alpha1.OperationSchedule{}, handler.EnqueueRequestsFromMapFunc(r.instancesOfOwner), isEdited).
		Watches(&opsv1alpha1.FleetOperation{}, handler.EnqueueRequestsFromMapFunc(r.instancesOfOwner), isEdited).
		Watches(&opsv1alpha1.Operation{}, handler.EnqueueRequestsFromMapFunc(targetOfFinished)).
		Complete(r)
}

func requestFor(namespace, instance string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: instance}}
}

func instanceOfPoint(_ context.Context, object client.Object) []reconcile.Request {
	point, _ := object.(*opsv1alpha1.RestorePoint)
	if ownerUIDOf(point) == "" {
		return nil
	}
	return []reconcile.Request{requestFor(point.Namespace, point.Status.Source.Instance)}
}

// targetOfFinished answers the end of a Backup, whose point counts from then on, and of a Restore, whose point is free again.
func targetOfFinished(_ context.Context, object client.Object) []reconcile.Request {
	op, _ := object.(*opsv1alpha1.Operation)
	if !op.Status.Phase.Terminal() || op.Spec.Type != opsv1alpha1.TypeBackup && op.Spec.Type != opsv1alpha1.TypeRestore {
		return nil
	}
	return []reconcile.Request{requestFor(op.Namespace, op.Spec.TargetRef.Name)}
}

func (r *Reconciler) instancesOfOwner(ctx context.Context, owner client.Object) []reconcile.Request {
	var points opsv1alpha1.RestorePointList
	err := r.Cache.List(ctx, &points, client.MatchingFields{pointsByOwner: string(owner.GetUID())}, client.UnsafeDisableDeepCopy)
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not find the restore points that a retention concerns")
	}
	requests := sets.New[reconcile.Request]()
	for _, point := range policy.Pointers(points.Items) {
		requests.Insert(requestFor(point.Namespace, point.Status.Source.Instance))
	}
	return requests.UnsortedList()
}
