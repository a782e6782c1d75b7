package limits

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	admitted     = "admitted"
	tooMany      = "403 LimitExceeded|unfinishedOperations"
	tooLarge     = "403 LimitExceeded|storedBytes"
	tooFast      = "429|storedBytes|try again in"
	controller   = "controller"
	kibi, mebi   = 1 << 10, 1 << 20
	paddingLabel = "padding"
)

type (
	operation = opsv1alpha1.Operation
	request   = admissiontest.Write
)

type rig struct {
	*testing.T
	clock  *clocktesting.FakePassiveClock
	ledger *Ledger
	book   Book
	plugin admission.Interface
}

// newRig has no Cluster if the limits are nil.
func newRig(t *testing.T, limits *opsv1alpha1.NamespaceLimits) *rig {
	world := admissiontest.NewWorld(nil)
	if limits != nil {
		world.Add(&opsv1alpha1.Cluster{Spec: opsv1alpha1.ClusterSpec{NamespacePolicies: []opsv1alpha1.NamespacePolicy{{Limits: limits}}}})
	}
	b := &rig{T: t, clock: clocktesting.NewFakePassiveClock(time.Now())}
	b.ledger = NewLedger(b.clock)
	b.book, b.plugin = b.ledger.Book("operations"), Plugin(b.ledger, world.Reader(), world.Checker())
	return b
}

func limitsOf(operations int32, bytes string) *opsv1alpha1.NamespaceLimits {
	return &opsv1alpha1.NamespaceLimits{UnfinishedOperations: &operations, StoredBytes: new(resource.MustParse(bytes))}
}

func newOperation(name string, padding int, edits ...func(*operation)) *operation {
	op := &operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: admissiontest.Namespace, Name: name, UID: types.UID(name)},
		Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeUpgrade},
	}
	return edited(op, append(edits, padded(padding))...)
}

func edited(old *operation, edits ...func(*operation)) *operation {
	op := old.DeepCopy()
	for _, edit := range edits {
		edit(op)
	}
	return op
}

func padded(size int) func(*operation) {
	return func(op *operation) {
		metav1.SetMetaDataAnnotation(&op.ObjectMeta, paddingLabel, strings.Repeat("x", size))
	}
}

func backup(op *operation)   { op.Spec.Type = opsv1alpha1.TypeBackup }
func finished(op *operation) { op.Status.Phase = opsv1alpha1.PhaseFailed }
func child(op *operation)    { op.Labels = map[string]string{opsv1alpha1.ParentOperationLabel: "parent"} }
func ofFleet(op *operation) {
	op.Status.Admitted = &opsv1alpha1.Admitted{Fleet: &opsv1alpha1.AdmittedFleet{}}
}

// cancelled also adds the entry that the field manager would.
func cancelled(op *operation) {
	op.Spec.Cancel, op.ManagedFields = new(true), append(op.ManagedFields, metav1.ManagedFieldsEntry{Manager: "kubectl-patch"})
}

// try sends a write that is never stored.
func (b *rig) try(w request, want string) {
	b.Helper()
	ctx, end := context.WithCancel(b.Context())
	defer end()
	admissiontest.Want(b.T, w.Send(ctx, b.plugin), want)
}

// store sends a write, and stores it if it is admitted.
func (b *rig) store(w request) string {
	ctx, end := context.WithCancel(b.Context())
	defer end()
	outcome := w.Send(ctx, b.plugin)
	if outcome == admitted {
		b.book.Set(w.Object)
	}
	return outcome
}

func TestDefaultsHoldWithoutACluster(t *testing.T) {
	b := newRig(t, nil)
	var stored []runtime.Object
	for i := range 1999 {
		stored = append(stored, newOperation(fmt.Sprint(i), 7*kibi))
	}
	b.book.Replace(stored)
	b.try(request{Object: newOperation("huge", 65*mebi)}, tooLarge+"|hold 0 bytes|is 64 MiB|raise limits.storedBytes")
	admissiontest.Want(t, b.store(request{Object: newOperation("last", 63*mebi)}), admitted)
	b.try(request{Object: newOperation("more", 0)}, tooMany+"|has 2000|is 2000|raise limits.unfinishedOperations")
	b.book.Replace(stored[1:])
	b.try(request{Object: newOperation("more", 0)}, admitted)
}

func TestUnfinishedOperations(t *testing.T) {
	b := newRig(t, limitsOf(1, "1Mi"))
	b.book.Set(newOperation("platform", 2*mebi, ofFleet))
	first := newOperation("first", 0)
	// Neither a dry run, nor a write that something else refuses, uses anything up.
	b.try(request{Object: newOperation("dry", 0), DryRun: true}, admitted)
	b.try(request{Object: newOperation("refused", 0)}, admitted)
	admissiontest.Want(t, b.store(request{Object: first}), admitted)

	b.try(request{Object: newOperation("a", 0), DryRun: true}, tooMany)
	b.try(request{Object: newOperation("a", 0, backup)}, tooMany)
	b.try(request{Object: newOperation("a", 0), Caller: controller}, tooMany)
	b.try(request{Object: newOperation("a", 0, finished)}, admitted)
	b.try(request{Object: newOperation("a", 2*mebi, ofFleet)}, admitted)
	b.try(request{Object: edited(first, padded(20*kibi)), Old: first}, admitted)

	admissiontest.Want(t, b.store(request{Object: newOperation("step", 0, child)}), admitted)
	b.try(request{Object: newOperation("a", 0, child)}, tooMany)
	b.try(request{Object: newOperation("a", 0, child), Caller: controller}, admitted)

	b.book.Set(edited(first, finished))
	b.book.Remove(newOperation("step", 0))
	b.try(request{Object: newOperation("a", 0)}, admitted)
}

func TestPastStoredBytes(t *testing.T) {
	b := newRig(t, limitsOf(100, "64Ki"))
	old := newOperation("large", 100*kibi)
	b.book.Set(old)
	meta := newOperation("other", 9*kibi).ObjectMeta
	asController := &metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator}
	grown := edited(old, padded(100*kibi+1))
	manyLabels := newOperation("a", 0, func(op *operation) {
		for i := range 200 {
			metav1.SetMetaDataLabel(&op.ObjectMeta, fmt.Sprint(i), "")
		}
	})
	fleetPoint := &opsv1alpha1.RestorePoint{ObjectMeta: meta}
	fleetPoint.Status.Source.FleetOperationUID = "fleet"
	for name, c := range map[string]struct {
		write request
		want  string
	}{
		"a small object":            {request{Object: newOperation("a", 7*kibi)}, admitted},
		"a larger one":              {request{Object: newOperation("a", 9*kibi)}, tooLarge + "|hold 92.|adds 1.|is 64 KiB"},
		"many tiny labels":          {request{Object: manyLabels}, tooLarge},
		"an instance":               {request{Object: &appsv1alpha1.ApplicationInstance{ObjectMeta: meta}}, tooLarge},
		"a schedule":                {request{Object: &opsv1alpha1.OperationSchedule{ObjectMeta: meta}}, tooLarge},
		"the controller's point":    {request{Object: &opsv1alpha1.RestorePoint{ObjectMeta: meta}, Caller: controller}, admitted},
		"a fleet's point":           {request{Object: fleetPoint}, admitted},
		"an ordinary Backup":        {request{Object: newOperation("a", 15*kibi, backup)}, admitted},
		"a large Backup":            {request{Object: newOperation("a", 17*kibi, backup)}, tooLarge},
		"one byte more":             {request{Object: grown, Old: old}, tooLarge},
		"from an administrator":     {request{Object: grown, Old: old, Caller: controller}, tooLarge},
		"from the controller":       {request{Object: grown, Old: old, Caller: controller, Options: asController}, admitted},
		"under its manager's name":  {request{Object: grown, Old: old, Options: asController}, tooLarge},
		"one byte less":             {request{Object: old, Old: grown}, admitted},
		"a cancellation":            {request{Object: edited(old, cancelled), Old: old}, admitted},
		"a cancellation with cargo": {request{Object: edited(old, cancelled, padded(110*kibi)), Old: old}, tooLarge},
		"a finalizer":               {request{Object: edited(old, func(op *operation) { op.Finalizers = []string{"a"} }), Old: old}, admitted},
	} {
		t.Run(name, func(t *testing.T) {
			own := *b
			own.T = t
			own.try(c.write, c.want)
		})
	}
}

// ofStatus makes a write one of the status.
type ofStatus struct{ admission.Attributes }

func (ofStatus) GetSubresource() string { return "status" }

func TestOnlyTheControllersStatusGrowsPastTheLimit(t *testing.T) {
	b := newRig(t, limitsOf(1, "0"))
	old := newOperation("a", 9*kibi)
	for caller, want := range map[string]string{controller: admitted, "ann": tooLarge} {
		a := ofStatus{request{Object: edited(old, finished), Old: old, Caller: caller}.Attributes()}
		admissiontest.Want(t, admissiontest.Outcome(b.plugin.(*plugin).Validate(t.Context(), a, nil), nil), want)
	}
}

func TestSteeringIsNoWayToGrow(t *testing.T) {
	b := newRig(t, limitsOf(1, "0"))
	op := newOperation("a", 20*kibi)
	b.book.Set(op)
	for i := range int32(50) {
		next := edited(op, padded(len(op.Annotations[paddingLabel])+kibi), func(op *operation) { op.Spec.TTLSecondsAfterFinished = &i })
		if b.store(request{Object: next, Old: op}) == admitted {
			op = next
		}
	}
	if size := len(op.Annotations[paddingLabel]); size <= 20*kibi || size > 20*kibi+steeringBytes {
		t.Errorf("the annotation has grown to %d bytes", size)
	}
}

func TestConcurrentWritesDoNotOvershoot(t *testing.T) {
	b := newRig(t, limitsOf(10, "1Mi"))
	var count atomic.Int32
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			// No request ends, and nothing is stored, before all have been answered.
			if (request{Object: newOperation(fmt.Sprint(i), 0)}).Send(t.Context(), b.plugin) == admitted {
				count.Add(1)
			}
		})
	}
	if all.Wait(); count.Load() != 10 {
		t.Errorf("%d were admitted", count.Load())
	}
}

func TestRewritesArePaced(t *testing.T) {
	b := newRig(t, limitsOf(100, "4Mi"))
	old := newOperation("a", mebi)
	b.book.Set(old)
	rewrite := request{Object: old, Old: old}
	for range 20 {
		b.try(rewrite, admitted)
	}
	count := 0
	for count < 100 && b.store(rewrite) == admitted {
		count++
	}
	// They fill the three free MiB and the allowance, and the last goes beyond.
	if count != 8 {
		t.Errorf("%d rewrites were admitted", count)
	}
	b.try(rewrite, tooFast)
	b.try(request{Object: newOperation("b", 20*kibi)}, tooFast)
	b.try(request{Object: newOperation("b", 0)}, admitted)
	b.try(request{Object: newOperation("b", 12*kibi, backup)}, admitted)
	b.try(request{Object: old, Old: old, DryRun: true}, admitted)
	b.try(request{Object: edited(old, cancelled), Old: old}, admitted)
	b.clock.SetTime(b.clock.Now().Add(20 * time.Second))
	b.try(rewrite, admitted)
}

func TestCreatingAndDeletingIsPaced(t *testing.T) {
	b := newRig(t, limitsOf(100, "4Mi"))
	op := newOperation("a", mebi)
	for i := 0; i < 100 && b.store(request{Object: op}) == admitted; i++ {
		b.book.Remove(op)
	}
	b.try(request{Object: op}, tooFast)
	if err := b.ledger.settle(t.Context(), op.Namespace); err != nil {
		t.Fatal(err)
	}
	b.clock.SetTime(b.clock.Now().Add(time.Hour))
	b.ledger.Tidy()
	b.ledger.edit("another", func(*account) {
		if b.ledger.accounts[op.Namespace] != nil {
			t.Error("an account without objects is kept")
		}
	})
}

type brokenFeed struct{}

func (brokenFeed) CatchUp(context.Context) error { return errors.New("not loaded") }

func TestNothingIsAddedBeforeTheStoreIsCounted(t *testing.T) {
	b := newRig(t, nil)
	b.ledger.AddFeed(brokenFeed{})
	op := newOperation("a", 0)
	b.try(request{Object: op}, "503 CheckUnavailable")
	b.try(request{Object: edited(op, cancelled), Old: op}, admitted)
}

func TestTheTotalIsTheSumOfTheObjects(t *testing.T) {
	b, random, stored := newRig(t, nil), rand.New(rand.NewPCG(1, 2)), map[int]*operation{}
	for range 2000 {
		i := random.IntN(20)
		op := newOperation(fmt.Sprint(i), random.IntN(16*kibi), []func(*operation){backup, finished, ofFleet}[random.IntN(3)])
		if random.IntN(4) == 0 {
			delete(stored, i)
			b.book.Remove(op)
		} else {
			stored[i] = op
			b.book.Set(op)
		}
		var want weight
		for _, op := range stored {
			want = want.plus(weigh(op))
		}
		b.ledger.edit(op.Namespace, func(a *account) {
			if a.use("") != want {
				t.Fatalf("the ledger has %+v, want %+v", a.use(""), want)
			}
		})
		if got := b.ledger.LargeBytes(); got != want.bytes {
			t.Fatalf("all namespaces hold %d bytes, want %d", got, want.bytes)
		}
	}
}

func TestNeedsRoom(t *testing.T) {
	old := newOperation("a", 0)
	for name, c := range map[string]struct {
		write request
		want  bool
	}{
		"an Upgrade":     {request{Object: old}, true},
		"a Backup":       {request{Object: edited(old, backup)}, false},
		"its point":      {request{Object: &opsv1alpha1.RestorePoint{}}, false},
		"a large Backup": {request{Object: edited(old, backup, padded(17*kibi))}, true},
		"an import":      {request{Object: edited(old, backup, finished)}, true},
		"growth":         {request{Object: edited(old, padded(2*kibi)), Old: old}, true},
		"a small edit":   {request{Object: edited(old, padded(10)), Old: old}, false},
		"a cancellation": {request{Object: edited(old, cancelled, padded(2*kibi)), Old: old}, false},
		"a deletion":     {request{Old: old}, false},
	} {
		if got := NeedsRoom(c.write.Attributes()); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
