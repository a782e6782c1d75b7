// Package operationschedule creates the Operations of schedules, and trims their history.
package operationschedule

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The cache's indexes.
const (
	schedulesByUID       = "schedule-uid"
	schedulesByTarget    = "schedule-target"
	operationsBySchedule = "schedule"
	restoresUnfinished   = "unfinished-restore"
)

const (
	workers = 4
	// maxBackoff keeps a tick that met an outage from running much later than need be.
	maxBackoff = 15 * time.Second
)

type index struct {
	object client.Object
	name   string
	key    func(client.Object) string
}

var indexes = []index{
	{&opsv1alpha1.OperationSchedule{}, schedulesByUID, func(o client.Object) string { return string(o.GetUID()) }},
	{&opsv1alpha1.OperationSchedule{}, schedulesByTarget, func(o client.Object) string {
		return o.(*opsv1alpha1.OperationSchedule).Spec.Operation.TargetRef.Name
	}},
	{&opsv1alpha1.Operation{}, operationsBySchedule, scheduleUID},
	{&opsv1alpha1.Operation{}, restoresUnfinished, func(o client.Object) string {
		if op := o.(*opsv1alpha1.Operation); op.Spec.Type == opsv1alpha1.TypeRestore && !op.Status.Phase.Terminal() {
			return "true"
		}
		return ""
	}},
}

func (i index) keys(object client.Object) []string {
	if key := i.key(object); key != "" {
		return []string{key}
	}
	return nil
}

func scheduleUID(op client.Object) string {
	return op.GetLabels()[opsv1alpha1.ScheduleLabel]
}

// Add adds the controller to a manager that has not started.
func Add(ctx context.Context, mgr manager.Manager) error {
	for _, i := range indexes {
		if err := mgr.GetFieldIndexer().IndexField(ctx, i.object, i.name, i.keys); err != nil {
			return fmt.Errorf("adding the index %s: %w", i.name, err)
		}
	}
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: recorder, clock: clock.RealClock{}}
	return builder.ControllerManagedBy(mgr).
		Named("operationschedule").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, maxBackoff),
		}).
		For(&opsv1alpha1.OperationSchedule{}).
		Watches(&opsv1alpha1.Operation{}, r.schedulesBy(schedulesByUID, scheduleUID)).
		Watches(&appsv1alpha1.ApplicationInstance{}, r.schedulesBy(schedulesByTarget, client.Object.GetName)).
		Complete(r)
}

func (r *reconciler) schedulesBy(index string, key func(client.Object) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		var list opsv1alpha1.OperationScheduleList
		if err := r.client.List(ctx, &list, client.InNamespace(object.GetNamespace()), client.MatchingFields{index: key(object)}); err != nil {
			klog.FromContext(ctx).Error(err, "Finding the schedules of an object", "object", klog.KObj(object))
		}
		requests := make([]reconcile.Request, len(list.Items))
		for i := range list.Items {
			requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
		}
		return requests
	})
}
