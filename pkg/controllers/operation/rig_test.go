package operation

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = opsv1alpha1.Operation

// scripted is an engine whose work runs until a test says otherwise.
type scripted struct {
	engines.Engine
	// answers replace the default answer of a method, by its name.
	answers map[string]func(engines.Run) engines.Result
	// errs are returned in place of an answer, by the method's name.
	errs         map[string]error
	safeToRepeat bool
	calls        map[string]int
}

func (*scripted) Name() opsv1alpha1.OperationEngine { return "scripted" }

func (*scripted) APIs() []engines.API {
	return []engines.API{{GroupVersionKind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Work"}}}
}

func (e *scripted) SafeToRepeat() bool { return e.safeToRepeat }

func (e *scripted) answer(method string, run engines.Run) (engines.Result, error) {
	e.calls[method]++
	if err := e.errs[method]; err != nil {
		return engines.Result{}, err
	}
	if answer := e.answers[method]; answer != nil {
		return answer(run), nil
	}
	return engines.Result{Outcome: engines.Running, Reason: "Working", EngineRef: &opsv1alpha1.ObjectReference{Kind: "Work", Name: "w"}}, nil
}

func (e *scripted) says(method string, outcome engines.Outcome, reason string) {
	e.answers[method] = func(engines.Run) engines.Result { return engines.Report(outcome, reason, "so it is") }
}

func (e *scripted) Prepare(_ context.Context, run engines.Run) (engines.Result, error) {
	return e.answer("Prepare", run)
}

func (e *scripted) Start(_ context.Context, run engines.Run) (engines.Result, error) {
	return e.answer("Start", run)
}

func (e *scripted) Observe(_ context.Context, run engines.Run) (engines.Result, error) {
	return e.answer("Observe", run)
}

func (e *scripted) Stop(_ context.Context, run engines.Run) (engines.Result, error) {
	return e.answer("Stop", run)
}

func (e *scripted) Cleanup(_ context.Context, run engines.Run) (engines.Result, error) {
	return e.answer("Cleanup", run)
}

// rig is a namespace with a Ready instance, and a controller whose cache moves only when told to.
type rig struct {
	*testing.T
	store  client.WithWatch
	engine *scripted
	clock  *clocktesting.FakePassiveClock
	events *events.FakeRecorder
	r      *reconciler
	served bool
	// shortfall is how the engine's project is too old, if it is.
	shortfall string
	// onWrite, if set, stands in for each status write.
	onWrite       func(write func() error) error
	reads, writes int
	// dropsExecution has each status write lose status.execution.
	dropsExecution bool
	// watched is what the reconciler last asked to be woken by.
	watched []engines.Watch
	// backupsAtOnce limits the engine of each process that is made after it is set.
	backupsAtOnce int
	// woken holds those that the board has called for.
	woken []reconcile.Request
}

func newRig(t *testing.T) *rig {
	b := &rig{
		T: t, served: true, events: events.NewFakeRecorder(1000), clock: clocktesting.NewFakePassiveClock(time.Now().Truncate(time.Second)),
		engine: &scripted{answers: map[string]func(engines.Run) engines.Result{}, errs: map[string]error{}, calls: map[string]int{}},
	}
	kinds := runtime.NewScheme()
	b.must(errors.Join(corev1.AddToScheme(kinds), coordinationv1.AddToScheme(kinds),
		appsv1alpha1.AddToScheme(kinds), opsv1alpha1.AddToScheme(kinds)))
	// The default tracker keeps managed fields, which takes most of a test's time.
	tracker := clienttesting.NewObjectTracker(kinds, serializer.NewCodecFactory(kinds).UniversalDecoder())
	b.store = fake.NewClientBuilder().WithScheme(kinds).WithObjectTracker(tracker).WithStatusSubresource(&operation{}).
		WithIndex(&operation{}, "status.phase", func(o client.Object) []string { return []string{string(o.(*operation).Status.Phase)} }).
		WithIndex(&operation{}, "spec.engine", func(o client.Object) []string { return []string{string(o.(*operation).Spec.Engine)} }).
		WithIndex(&operation{}, "status.admitted.exclusive", func(o client.Object) []string {
			admitted := o.(*operation).Status.Admitted
			return []string{strconv.FormatBool(admitted != nil && admitted.Exclusive)}
		}).
		WithObjects(readyInstance(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: "tenant", Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}, Finalizers: []string{"example.com/hold"},
		}}).Build()
	b.r = b.newProcess("first")
	return b
}

func readyInstance() *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "app", UID: "app-uid"},
		Status:     appsv1alpha1.ApplicationInstanceStatus{Conditions: []metav1.Condition{{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionTrue}}},
	}
}

func (b *rig) newProcess(identity string) *reconciler {
	live := interceptor.NewClient(b.store, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
			b.reads++
			return c.Get(ctx, key, o, options...)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			b.writes++
			if b.dropsExecution {
				o.(*operation).Status.Execution = nil
			}
			write := func() error { return c.Status().Update(ctx, o) }
			if b.onWrite != nil {
				return b.onWrite(write)
			}
			return write()
		},
	})
	wakeOn := func(_ reconcile.Request, watches []engines.Watch) error {
		b.watched = watches
		return nil
	}
	// The manager's informers come with this index.
	indexes := indexers()
	indexes[toolscache.NamespaceIndex] = toolscache.MetaNamespaceIndexFunc
	board := startgate.NewBoard(startgate.Turns{Engine: b.engine.Name(), AtOnce: b.backupsAtOnce})
	enqueue := func(request reconcile.Request) { b.woken = append(b.woken, request) }
	return &reconciler{engine: b.engine, wakeOn: wakeOn, board: board, enqueue: enqueue, process: &process{
		ownNamespace: "system", identity: identity, operations: index{toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexes)},
		cache: b.store, live: live, events: b.events, clock: b.clock, namespaces: keymutex.NewHashed(1),
		served:    func(schema.GroupVersionKind) bool { return b.served },
		shortfall: func(opsv1alpha1.OperationEngine) string { return b.shortfall },
	}}
}

func (b *rig) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// create stores an Operation as the server would.
func (b *rig) create(name string, kind opsv1alpha1.OperationType, edits ...func(*operation)) {
	op := &operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: keyOf(name).Namespace, Name: keyOf(name).Name, UID: policy.NewOperationUID(), Generation: 1,
			CreationTimestamp: metav1.NewTime(b.clock.Now()), Finalizers: []string{opsv1alpha1.Finalizer},
		},
		Spec:   opsv1alpha1.OperationSpec{TargetRef: opsv1alpha1.TargetReference{Name: "app"}, Type: kind, Engine: b.engine.Name()},
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{TargetUID: "app-uid", Timeout: "1h"}},
	}
	for _, edit := range edits {
		edit(op)
	}
	b.must(b.store.Create(b.Context(), op))
}

// keyOf takes "namespace/name", or the name of one in namespace tenant.
func keyOf(name string) client.ObjectKey {
	if namespace, name, hasNamespace := strings.Cut(name, "/"); hasNamespace {
		return client.ObjectKey{Namespace: namespace, Name: name}
	}
	return client.ObjectKey{Namespace: "tenant", Name: name}
}

func (b *rig) get(name string) *operation {
	op, err := read[operation](b.Context(), b.store, keyOf(name).Namespace, keyOf(name).Name)
	b.must(err)
	return op
}

func (b *rig) edit(name string, edit func(*operation)) {
	op := b.get(name)
	edit(op)
	op.Generation++
	b.must(b.store.Update(b.Context(), op))
}

func cancel(op *operation) { op.Spec.Cancel = new(true) }

func (b *rig) pass(d time.Duration) { b.clock.SetTime(b.clock.Now().Add(d)) }

// sync brings a process's cache up to date.
func (b *rig) sync(r *reconciler) {
	var list opsv1alpha1.OperationList
	b.must(b.store.List(b.Context(), &list))
	var objects []any
	for i := range list.Items {
		trimmed, err := trim(&list.Items[i])
		b.must(err)
		objects = append(objects, trimmed)
		op := &list.Items[i]
		if old := r.operations.get(client.ObjectKeyFromObject(op)); old == nil || old.ResourceVersion != op.ResourceVersion {
			b.woken = append(b.woken, r.forBoard(b.Context(), old, op)...)
		}
	}
	b.must(r.operations.Replace(objects, ""))
}

// once reconciles on the cache as it is.
func (b *rig) once(r *reconciler, name string) (time.Duration, error) {
	result, err := r.Reconcile(b.Context(), reconcile.Request{NamespacedName: keyOf(name)})
	return result.RequeueAfter, err
}

// run reconciles Operations in the given order, each until it has come to rest, and returns the last wait.
func (b *rig) run(names ...string) (after time.Duration) {
	b.Helper()
	for _, name := range names {
		for range 3 {
			b.sync(b.r)
			var err error
			after, err = b.once(b.r, name)
			b.must(err)
		}
	}
	return after
}

// want checks a phase and the reason that goes with it, as in "Pending/AwaitingApproval".
func (b *rig) want(name, want string) {
	b.Helper()
	got := "gone"
	if op := b.get(name); op != nil {
		got = string(op.Status.Phase) + "/" + policy.BlockedReason(op)
		if condition := meta.FindStatusCondition(op.Status.Conditions, string(op.Status.Phase)); condition != nil && condition.Status == metav1.ConditionTrue {
			got += condition.Reason
		}
	}
	if got != want {
		b.Fatalf("%s is %s, want %s", name, got, want)
	}
}

func (b *rig) wantCalls(method string, want int) {
	b.Helper()
	if got := b.engine.calls[method]; got != want {
		b.Fatalf("%s was called %d times, want %d", method, got, want)
	}
}

func (b *rig) told() string {
	var told []string
	for len(b.events.Events) > 0 {
		told = append(told, <-b.events.Events)
	}
	return strings.Join(told, "\n")
}
