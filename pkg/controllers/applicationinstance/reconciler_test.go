package applicationinstance

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// bench is a reconciler with a fake cluster and clock, for what depends on time or on a lost race.
type bench struct {
	*reconciler
	t        *testing.T
	time     *clocktesting.FakePassiveClock
	recorder *events.FakeRecorder
}

func newBench(t *testing.T, objects ...client.Object) *bench {
	store := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).
		WithStatusSubresource(&appsv1alpha1.ApplicationInstance{}).
		WithIndex(&appsv1alpha1.ApplicationInstance{}, usesIndex, uses).
		WithIndex(&opsv1alpha1.Operation{}, unfinishedIndex, unfinishedTarget).Build()
	b := &bench{t: t, time: clocktesting.NewFakePassiveClock(start), recorder: events.NewFakeRecorder(100)}
	b.reconciler = &reconciler{
		client: store, live: store, clock: b.time, events: b.recorder,
		served:     func(schema.GroupVersionKind) bool { return true },
		definition: func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition { return nil },
		caches:     newCaches(router{}, false, func(apiwatch.Options) client.Reader { return unlisted{store} }),
	}
	return b
}

// unlisted is a cache in which every index is empty.
type unlisted struct{ client.Reader }

func (unlisted) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

// at reconciles an instance some time after the start. It returns a condition, or "gone".
func (b *bench) at(elapsed time.Duration, name, conditionType string) (string, time.Duration) {
	b.t.Helper()
	b.time.SetTime(start.Add(elapsed))
	key := client.ObjectKey{Namespace: "team", Name: name}
	result, err := b.Reconcile(b.t.Context(), reconcile.Request{NamespacedName: key})
	if err != nil {
		b.t.Fatal(err)
	}
	var instance appsv1alpha1.ApplicationInstance
	if err := b.client.Get(b.t.Context(), key, &instance); apierrors.IsNotFound(err) {
		return "gone", 0
	}
	condition := ptr.Deref(meta.FindStatusCondition(instance.Status.Conditions, conditionType), metav1.Condition{})
	return condition.Reason + ": " + condition.Message, result.RequeueAfter
}

func (b *bench) expect(elapsed time.Duration, name, conditionType, want string, wake time.Duration) {
	b.t.Helper()
	if got, after := b.at(elapsed, name, conditionType); !strings.Contains(got, want) || after != wake {
		b.t.Errorf("after %s: %q and another pass in %s, want %q and %s", elapsed, got, after, want, wake)
	}
}

func gatedNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}}}
}

func newInstance(name string) *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), Generation: 1, CreationTimestamp: metav1.NewTime(start)},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			Chart:   &appsv1alpha1.ChartSpec{SourceType: appsv1alpha1.ChartSourceOCI, URL: "oci://registry.example", Name: "demo", Version: "1.0.0"},
			Release: &appsv1alpha1.ReleaseSpec{Name: "web", Namespace: "team"},
		},
	}
}

func inputOf(instance *appsv1alpha1.ApplicationInstance) flux.Input {
	return flux.Input{Instance: instance, Labels: (&pass{instance: instance}).labels()}
}

func deleted[T client.Object](object T, finalizer string) T {
	object.SetDeletionTimestamp(ptr.To(metav1.NewTime(start)))
	object.SetFinalizers([]string{finalizer})
	return object
}

func TestSaysWhenFluxDoesNothing(t *testing.T) {
	instance := newInstance("blog")
	release := flux.Release(inputOf(instance), nil)
	(&pass{stored: instance}).recordOrigin(&release.ObjectMeta)
	b := newBench(t, gatedNamespace(), instance, flux.Source(inputOf(instance), nil), release)
	b.expect(0, "blog", "Reconciling", "ChartSourceSyncing", time.Minute)
	b.expect(59*time.Second, "blog", "Reconciling", "ChartSourceSyncing", time.Second)
	b.expect(time.Minute, "blog", "Ready", "has not picked the release up", 0)
	b.memory.forget(client.ObjectKeyFromObject(instance))
	b.expect(2*time.Minute, "blog", "Reconciling", "Stable", 0)
}

func TestABulkyDocumentWaitsItsTurnWithoutAWorker(t *testing.T) {
	instance := newInstance("blog")
	instance.Spec.Values = &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceSecret, SecretRef: &appsv1alpha1.KeyReference{Name: "values", Key: "values.yaml"}}
	b := newBench(t, gatedNamespace(), instance, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "values"}, Data: map[string][]byte{"values.yaml": []byte(badinput.Dense(10_000) + "]")},
	})
	leave, err := b.bulky.Acquire(t.Context(), "team")
	if err != nil {
		t.Fatal(err)
	}
	live := b.live
	for range 2 {
		if got, after := b.at(0, "blog", "Ready"); got != ": " || after == 0 {
			t.Errorf("while another document is parsed: %q, and another pass in %s", got, after)
		}
		// The Secret must not be read again until it can be parsed.
		b.live = nil
	}
	leave()
	b.live = live
	b.expect(0, "blog", "Ready", "not valid YAML", 0)
}

func TestOldestInstanceGetsTheReleaseName(t *testing.T) {
	younger, oldest := newInstance("a"), newInstance("b")
	younger.CreationTimestamp.Time = start.Add(time.Second)
	b := newBench(t, gatedNamespace(), younger, oldest)
	b.expect(0, "a", "Blocked", "ReleaseConflict: ApplicationInstance b", 0)
	b.expect(0, "b", "Blocked", "Unblocked", 0)

	// Not even adoption takes a release from an instance that has it.
	oldest = newInstance("b")
	oldest.Annotations = map[string]string{appsv1alpha1.AdoptAnnotation: "true"}
	b = newBench(t, gatedNamespace(), newInstance("c"), oldest, flux.Release(inputOf(newInstance("c")), nil))
	b.expect(0, "b", "Blocked", "ReleaseConflict: ApplicationInstance c", 0)
}

func TestDeletionWaitsAreBounded(t *testing.T) {
	operation := func(target types.UID, phase opsv1alpha1.OperationPhase) client.Object {
		return &opsv1alpha1.Operation{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "restore"},
			Status:     opsv1alpha1.OperationStatus{Phase: phase, Admitted: &opsv1alpha1.Admitted{TargetUID: target}},
		}
	}
	release := func() client.Object { return deleted(flux.Release(inputOf(newInstance("blog")), nil), "flux") }
	for _, tc := range []struct {
		name           string
		namespace      *corev1.Namespace
		obstacle       client.Object
		waiting, event string
		patience       time.Duration
	}{
		{"Operation", gatedNamespace(), operation("blog", opsv1alpha1.PhaseRunning), "WaitingForChildResources", "Operation restore", operationPatience},
		{"Operation in a deleted namespace", deleted(gatedNamespace(), "kubernetes"), operation("blog", opsv1alpha1.PhaseRunning), "WaitingForChildResources", "Operation restore", namespacePatience},
		{"release in a deleted namespace", deleted(gatedNamespace(), "kubernetes"), release(), "Uninstalling", "HelmRelease web", namespacePatience},
		{"source", gatedNamespace(), deleted(flux.Source(inputOf(newInstance("blog")), nil), "flux"), "WaitingForChildResources", "OCIRepository web-source", sourcePatience},
		{"finished Operation", gatedNamespace(), operation("blog", opsv1alpha1.PhaseCancelled), "", "", 0},
		{"Operation on a namesake", gatedNamespace(), operation("earlier", opsv1alpha1.PhaseRunning), "", "", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := newBench(t, tc.namespace, tc.obstacle, deleted(newInstance("blog"), appsv1alpha1.Finalizer))
			if tc.waiting != "" {
				b.expect(0, "blog", "Deleting", tc.waiting, tc.patience)
			}
			b.expect(tc.patience, "blog", "Deleting", "gone", 0)
			last := ""
			for len(b.recorder.Events) > 0 {
				last = <-b.recorder.Events
			}
			if !strings.Contains(last, tc.event) || strings.Contains(last, "LeftBehind") != (tc.event != "") {
				t.Errorf("last Event %q, want one that names %q", last, tc.event)
			}
		})
	}

	b := newBench(t, gatedNamespace(), release(), deleted(newInstance("blog"), appsv1alpha1.Finalizer))
	b.expect(24*time.Hour, "blog", "Deleting", "set spec.deletionPolicy to Orphan", 0)
}

func TestWaitsForTheCacheToShowAWrite(t *testing.T) {
	for _, tc := range []struct {
		cached  string
		elapsed time.Duration
		want    bool
	}{{"", 0, true}, {"99", 0, true}, {"100", 0, false}, {"1000", 0, false}, {"", cachePatience, false}} {
		var n note
		n.wrote("Kind", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "100"}}, start)
		if got := n.behind("Kind", "a", tc.cached, start.Add(tc.elapsed)); got != tc.want {
			t.Errorf("cached version %q after %s: behind is %t", tc.cached, tc.elapsed, got)
		}
	}
}
