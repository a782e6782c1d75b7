package plans

import (
	"context"
	"errors"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var errObstacle = errors.New("the Upgrade is stale")

// rig has the instance "app" in namespace "team", which each Upgrade takes to version 2.0.0.
type rig struct {
	*cluster
	t    *testing.T
	time *clocktesting.FakePassiveClock
	// change is what an Upgrade does besides, and changeErr what keeps it from that.
	change    func(*appsv1alpha1.ApplicationInstance)
	changeErr error
	// result is what the renderer answers, after it has called whileRendering.
	result         chartplan.Result
	whileRendering func() error
	renders        []chartplan.Request
	watches        []engines.Watch
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}
}

func inline(values string) *appsv1alpha1.ValuesSpec {
	return &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte(values)}}
}

func newRig(t *testing.T, objects ...client.Object) *rig {
	r := &rig{t: t, time: clocktesting.NewFakePassiveClock(time.Unix(1000, 0))}
	r.change, r.whileRendering = func(*appsv1alpha1.ApplicationInstance) {}, func() error { return nil }
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: named("app")}
	instance.Spec.Chart = &appsv1alpha1.ChartSpec{URL: "oci://registry.invalid", Name: "blog", Version: "1.0.0"}
	instance.Spec.Release, instance.Spec.Values = &appsv1alpha1.ReleaseSpec{Name: "app"}, inline(`{"title":"old"}`)
	release := &helmv2.HelmRelease{ObjectMeta: named("app")}
	release.Labels = map[string]string{appsv1alpha1.InstanceLabel: "app"}
	stamp := func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
		object.SetCreationTimestamp(metav1.NewTime(r.time.Now()))
		return c.Create(ctx, object, options...)
	}
	host := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(append(objects, instance, release)...).
		WithIndex(&opsv1alpha1.Operation{}, wantedIndex, indexWanted).WithInterceptorFuncs(interceptor.Funcs{Create: stamp}).Build()
	r.cluster = &cluster{cache: host, live: host, clock: r.time, Options: Options{
		Namespace: "system", IsObstacle: func(err error) bool { return errors.Is(err, errObstacle) },
		Change: func(_ context.Context, run engines.Run) (*appsv1alpha1.ApplicationInstance, []string, error) {
			wanted := run.Target.DeepCopy()
			wanted.Spec.Chart.Version = "2.0.0"
			r.change(wanted)
			return wanted, []string{"1.5.0"}, r.changeErr
		},
	}}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// edit changes the object of a name, which it reads first.
func (r *rig) edit(name string, object client.Object, change func()) {
	r.t.Helper()
	r.must(r.live.Get(r.t.Context(), client.ObjectKey{Namespace: "team", Name: name}, object))
	change()
	r.must(r.live.Update(r.t.Context(), object))
}

func (r *rig) editInstance(change func(*appsv1alpha1.ApplicationInstance)) {
	r.t.Helper()
	instance := &appsv1alpha1.ApplicationInstance{}
	r.edit("app", instance, func() { change(instance) })
}

// upgrade creates one that waits for approval or, with any facts, a running one that is planOnly.
func (r *rig) upgrade(name string, facts ...string) *opsv1alpha1.Operation {
	r.t.Helper()
	op := &opsv1alpha1.Operation{ObjectMeta: named(name)}
	op.Spec.Type, op.Spec.TargetRef.Name = opsv1alpha1.TypeUpgrade, "app"
	op.Status.Phase = opsv1alpha1.PhasePending
	op.Status.Admitted = &opsv1alpha1.Admitted{TargetUID: "app", RequiresApproval: true, Facts: map[string]string{}}
	for _, fact := range facts {
		op.Status.Phase, op.Status.Admitted.Facts[policy.FactPlanOnly], op.Status.Admitted.Facts[fact] = opsv1alpha1.PhaseRunning, "true", "true"
	}
	r.must(r.live.Create(r.t.Context(), op))
	return op
}

// turn gives the namespace one turn of the planner.
func (r *rig) turn() error {
	compute := func(_ context.Context, request chartplan.Request) (chartplan.Result, error) {
		r.renders = append(r.renders, request)
		result := r.result
		result.Plan = *result.Plan.DeepCopy()
		return result, r.whileRendering()
	}
	p := &planner{cluster: r.cluster, kept: r.live, compute: compute}
	_, err := p.Reconcile(r.t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: "team"}})
	return err
}

// check runs the checker, and returns when that wants to look again.
func (r *rig) check(op *opsv1alpha1.Operation) time.Duration {
	r.t.Helper()
	c := &checker{cluster: r.cluster, kept: r.live, wakeOn: func(_ reconcile.Request, watches []engines.Watch) error {
		r.watches = watches
		return nil
	}}
	result, err := c.Reconcile(r.t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(op)})
	r.must(err)
	return result.RequeueAfter
}

func (r *rig) planOf(op *opsv1alpha1.Operation) *keptplan.Plan {
	r.t.Helper()
	plan, err := keptplan.Read(r.t.Context(), r.live, "system", op)
	r.must(err)
	return plan
}

// planned creates an Upgrade, and returns its plan after one turn.
func (r *rig) planned(facts ...string) *keptplan.Plan {
	r.t.Helper()
	op := r.upgrade("up", facts...)
	r.must(r.turn())
	return r.planOf(op)
}
