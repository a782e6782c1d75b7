package restorepoint

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// newest keeps an instance's status.lastRestorePoint.
type newest struct {
	client client.Client
}

// Reconcile implements reconcile.Reconciler.
func (n newest) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var instance appsv1alpha1.ApplicationInstance
	if err := n.client.Get(ctx, request.NamespacedName, &instance, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var points opsv1alpha1.RestorePointList
	err := n.client.List(ctx, &points, client.InNamespace(instance.Namespace), client.MatchingFields{instanceIndex: instance.Name},
		client.UnsafeDisableDeepCopy)
	last := newestOf(points.Items)
	if err != nil || equality.Semantic.DeepEqual(last, instance.Status.LastRestorePoint) {
		return reconcile.Result{}, err
	}
	changed := instance.DeepCopy()
	changed.Status.LastRestorePoint = last
	if err = n.client.Status().Update(ctx, changed); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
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
