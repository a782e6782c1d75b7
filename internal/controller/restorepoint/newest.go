package restorepoint

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// newest keeps what an instance's status says of its points: lastRestorePoint, lastVerifiedTime and the condition Protected.
type newest struct {
	client client.Client
	events events.EventRecorder
	clock  clock.PassiveClock
}

func addNewest(mgr manager.Manager) error {
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	n := newest{client: mgr.GetClient(), events: recorder, clock: clock.RealClock{}}
	instanceOf := func(_ context.Context, object client.Object) []reconcile.Request {
		point, _ := object.(*opsv1alpha1.RestorePoint)
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: point.Namespace, Name: point.Status.Source.Instance}}}
	}
	all := func(ctx context.Context, _ client.Object) []reconcile.Request {
		return n.instancesIn(ctx, metav1.NamespaceAll)
	}
	residents := func(ctx context.Context, namespace client.Object) []reconcile.Request {
		return n.instancesIn(ctx, namespace.GetName())
	}
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	// A namespace's labels choose its policy.
	relabelled := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
	}}
	return builder.ControllerManagedBy(mgr).Named("last-restore-point").WithOptions(retrying(workers)).
		For(&appsv1alpha1.ApplicationInstance{}).
		Watches(&opsv1alpha1.RestorePoint{}, handler.EnqueueRequestsFromMapFunc(instanceOf)).
		Watches(&opsv1alpha1.Cluster{}, handler.EnqueueRequestsFromMapFunc(all), specChanged).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(residents), builder.WithPredicates(relabelled)).
		Complete(n)
}

func (n newest) instancesIn(ctx context.Context, namespace string) []reconcile.Request {
	var instances appsv1alpha1.ApplicationInstanceList
	if err := n.client.List(ctx, &instances, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Could not find the instances that a change of policy concerns")
	}
	requests := make([]reconcile.Request, len(instances.Items))
	for i := range instances.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&instances.Items[i])
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (n newest) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var instance appsv1alpha1.ApplicationInstance
	if err := n.client.Get(ctx, request.NamespacedName, &instance, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var points opsv1alpha1.RestorePointList
	var clusters opsv1alpha1.ClusterList
	var namespace corev1.Namespace
	if err := errors.Join(
		n.client.List(ctx, &points, client.InNamespace(instance.Namespace), client.MatchingFields{instanceIndex: instance.Name},
			client.UnsafeDisableDeepCopy),
		n.client.List(ctx, &clusters, client.UnsafeDisableDeepCopy),
		client.IgnoreNotFound(n.client.Get(ctx, client.ObjectKey{Name: instance.Namespace}, &namespace, client.UnsafeDisableDeepCopy)),
	); err != nil {
		return reconcile.Result{}, err
	}
	status := instance.Status.DeepCopy()
	status.LastRestorePoint, status.LastVerifiedTime = newestOf(points.Items), lastVerified(points.Items, status.LastVerifiedTime)
	var result reconcile.Result
	// The instance's own controller gives it the condition with its first status. A namespace that the cache lacks brings an event.
	if status.ObservedGeneration > 0 && namespace.Name != "" {
		rules := policy.ForNamespace(policy.Oldest(policy.Pointers(clusters.Items)), &namespace)
		result.RequeueAfter = rules.SetProtected(status, instance.CreationTimestamp, n.clock.Now())
	}
	if equality.Semantic.DeepEqual(status, &instance.Status) {
		return result, nil
	}
	changed := instance.DeepCopy()
	changed.Status = *status
	if err := n.client.Status().Update(ctx, changed); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	} else if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	n.announce(changed, instance.Status.Conditions)
	return result, nil
}

// announce sends an Event for a change of Protected. That the condition comes or goes is news of the policy, and not of the instance.
func (n newest) announce(instance *appsv1alpha1.ApplicationInstance, before []metav1.Condition) {
	old := meta.FindStatusCondition(before, appsv1alpha1.ConditionProtected)
	condition := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionProtected)
	if old == nil || condition == nil || old.Reason == condition.Reason {
		return
	}
	eventType := corev1.EventTypeWarning
	if condition.Status == metav1.ConditionTrue {
		eventType = corev1.EventTypeNormal
	}
	n.events.Eventf(instance, nil, eventType, condition.Reason, condition.Type, "%s", condition.Message)
}

// lastVerified returns when a restore last proved one of the points. A known time stands, as its point may have gone since.
func lastVerified(points []opsv1alpha1.RestorePoint, known *metav1.Time) *metav1.Time {
	for i := range points {
		verified := meta.FindStatusCondition(points[i].Status.Conditions, opsv1alpha1.ConditionVerified)
		if verified != nil && verified.Status == metav1.ConditionTrue && (known == nil || known.Before(&verified.LastTransitionTime)) {
			known = verified.LastTransitionTime.DeepCopy()
		}
	}
	return known
}

func newestOf(points []opsv1alpha1.RestorePoint) *appsv1alpha1.LastRestorePoint {
	var last *appsv1alpha1.LastRestorePoint
	for i := range points {
		point, taken := &points[i], points[i].Status.TakenAt
		isRestorable := meta.IsStatusConditionTrue(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
		if taken == nil || point.DeletionTimestamp != nil || !isRestorable {
			continue
		}
		// The cache lists in any order, so a tie needs an answer that is always the same.
		if last == nil || last.TakenAt.Before(taken) || last.TakenAt.Equal(taken) && last.Name < point.Name {
			last = &appsv1alpha1.LastRestorePoint{Name: point.Name, TakenAt: *taken}
		}
	}
	return last
}
