package api

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/retention"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestRetentionNeedsTheRightToDeleteAndMarksItsTicks(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	maker := n.user("maker", allow(opsv1alpha1.GroupName, "operations operations/backup operationschedules", "create get patch update"))
	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"annotations":{"ops.vworkspace.io/backup":"velero"}}}`))
	schedule := n.schedule("s", opsv1alpha1.TypeBackup)
	schedule.Spec.Operation.Engine = opsv1alpha1.EngineVelero
	maker.Create(t, schedule)
	before := tick(schedule, 1)
	controller.Create(t, before)

	const daily = `{"spec":{"retention":{"daily":7}}}`
	wantRefusal(t, n.patch(maker, schedule, daily), 403, "a retention needs", "operations/backup")
	wantRefusal(t, n.patch(n.User, schedule, `{"spec":{"retention":{}}}`), 422, "spec.retention", "at least one")
	harness.Must(t, n.patch(n.User, schedule, daily))
	wantRefusal(t, n.patch(n.User, schedule, `{"spec":{"operation":{"parameters":{"ttl":"30d"}}}}`), 422, "spec.operation.parameters.ttl")
	wantRefusal(t, n.patch(n.User, schedule, `{"spec":{"operation":{"deletionPolicy":"Delete"}}}`), 422, "spec.operation.deletionPolicy")

	after, byHand := tick(schedule, 2), n.operation("by-hand", opsv1alpha1.TypeBackup)
	controller.Create(t, after)
	byHand.Spec.Engine, byHand.Status.Admitted = opsv1alpha1.EngineVelero, &opsv1alpha1.Admitted{Retained: true}
	n.Create(t, byHand)
	retained := []bool{before.Status.Admitted.Retained, after.Status.Admitted.Retained, byHand.Status.Admitted.Retained}
	wantEqual(t, "admitted.retained before the retention, under it, and by hand", retained, []bool{false, true, false})
}

// newPruner returns the retention's reconciler, with the controller's own rights and a cache of the tenant's namespace.
func (n *tenant) newPruner() *retention.Reconciler {
	t, controller := n.t, n.ServiceAccount(n.t, "vworkspace-system", "vworkspace-controller")
	cached, err := cache.New(controller.Config, cache.Options{
		Scheme: n.Client.Scheme(), DefaultNamespaces: map[string]cache.Config{n.namespace: {}},
	})
	harness.Must(t, err)
	for _, i := range retention.Indexes() {
		harness.Must(t, cached.IndexField(t.Context(), i.Object, i.Name, i.Keys))
	}
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go func() { _ = cached.Start(ctx) }()
	cached.WaitForCacheSync(ctx)
	return &retention.Reconciler{
		Cache: cached, Live: controller.Client, Writer: controller.Client, Events: &events.FakeRecorder{}, Clock: clock.RealClock{},
	}
}

func TestRetentionAsksTheServerToDeleteData(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	schedule := n.schedule("s", opsv1alpha1.TypeBackup)
	schedule.Spec.Retention = &opsv1alpha1.Retention{Last: 1}
	n.Create(t, schedule)
	var points []*opsv1alpha1.RestorePoint
	for i, name := range []string{"pinned", "surplus", "newest"} {
		point := n.restorePoint(name, "")
		point.Spec.Pinned, point.Status.TakenAt = name == "pinned", new(metav1.NewTime(time.Now().AddDate(0, 0, i-3)))
		point.Status.Conditions = []metav1.Condition{
			{Type: opsv1alpha1.ConditionRestorable, Status: metav1.ConditionTrue, Reason: "Available", LastTransitionTime: metav1.Now()},
		}
		source := &point.Status.Source
		source.NamespaceUID, source.InstanceUID, source.ScheduleUID = schedule.Status.NamespaceUID, "app-1", schedule.UID
		n.Create(t, point)
		points = append(points, point)
	}
	restore := n.stored("back", opsv1alpha1.TypeRestore)

	pruner := n.newPruner()
	wantDeleted := func(want string) {
		t.Helper()
		_, err := pruner.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Namespace: n.namespace, Name: "app"}})
		harness.Must(t, err)
		var got string
		for _, point := range points {
			if harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(point), point)); point.DeletionTimestamp != nil {
				got += fmt.Sprint(point.Name, " ", point.Spec.DeletionPolicy, " ", point.Finalizers)
			}
		}
		wantEqual(t, "what is being deleted", got, want)
	}
	wantDeleted("")
	harness.Must(t, n.patchStatus(restore, `{"status":{"phase":"Cancelled"}}`))
	wantDeleted("surplus Delete [" + opsv1alpha1.Finalizer + "]")
	// No controller of restore points runs here.
	harness.Must(t, n.patch(n.User, points[1], `{"spec":{"deletionPolicy":"Retain"}}`))
}
