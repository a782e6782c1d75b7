package operation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// leader is a process whose cache lags, and which reconciles only what its watches and timers ask for.
type leader struct {
	*reconciler
	// seen is how many of the store's changes its cache has.
	seen          int
	queue, timers sets.Set[string]
	isAtWork      bool
}

// simulation runs the real reconciler under a random schedule, and checks each state that is stored.
type simulation struct {
	gateRig
	random      *rand.Rand
	maxParallel int
	// hasFaults adds crashes, second leaders, and writes that are lost, late or unanswered.
	hasFaults  bool
	leaders    []*leader
	changes    []*operation
	stored     map[string]*operation
	lateWrites []func()
	// passedBy holds, for each namespace in the engine's line, the namespaces that have taken the last free turn meanwhile.
	passedBy map[string]sets.Set[string]
}

func (s *simulation) oneIn(n int) bool {
	return s.random.IntN(n) == 0
}

func (s *simulation) pick(keys sets.Set[string]) string {
	return sets.List(keys)[s.random.IntN(len(keys))]
}

func (s *simulation) matching(test func(*operation) bool) sets.Set[string] {
	keys := sets.New[string]()
	for key, op := range s.stored {
		if test(op) {
			keys.Insert(key)
		}
	}
	return keys
}

func isRunning(op *operation) bool    { return op.Status.Phase == opsv1alpha1.PhaseRunning }
func isUnfinished(op *operation) bool { return !op.Status.Phase.Terminal() }
func holdsTurn(op *operation) bool    { return isRunning(op) && op.Spec.Type == backup }

func (s *simulation) record(op *operation) {
	key := client.ObjectKeyFromObject(op).String()
	old := s.stored[key]
	s.stored[key], s.changes = op.DeepCopy(), append(s.changes, op.DeepCopy())
	slots := s.matching(func(op *operation) bool { return isRunning(op) && op.Labels[opsv1alpha1.FleetOperationLabel] != "" })
	turns := s.matching(holdsTurn)
	if len(slots) > s.maxParallel || len(turns) > s.backupsAtOnce {
		s.Fatalf("%v have the %d slots, and %v the %d turns", sets.List(slots), s.maxParallel, sets.List(turns), s.backupsAtOnce)
	}
	tookLastTurn := old != nil && awaitsTurn(old) && isRunning(op) && len(turns) == s.backupsAtOnce
	for _, namespace := range []string{"a", "b", "c", "d"} {
		count := func(test func(*operation) bool) int {
			return len(s.matching(func(op *operation) bool { return op.Namespace == namespace && test(op) }))
		}
		switch {
		case count(holdsTurn) > 1:
			s.Fatalf("namespace %s has two turns", namespace)
		case count(awaitsTurn) == 0 || count(holdsTurn) > 0:
			delete(s.passedBy, namespace)
		case tookLastTurn && s.passedBy[namespace].Has(op.Namespace):
			s.Fatalf("namespace %s has had two turns while %s waited", op.Namespace, namespace)
		case tookLastTurn:
			s.passedBy[namespace] = s.passedBy[namespace].Union(sets.New(op.Namespace))
		}
	}
}

func (s *simulation) write(
	ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption,
) error {
	store := func(op *operation) error {
		err := c.Status().Update(ctx, op)
		if err == nil {
			s.record(op)
		}
		return err
	}
	op := object.(*operation)
	s.interleave()
	if !s.hasFaults || !s.oneIn(8) {
		return store(op)
	}
	// Others may pass an Operation that can't be written.
	delete(s.passedBy, op.Namespace)
	sent := op.DeepCopy()
	switch s.random.IntN(3) {
	case 0:
		s.lateWrites = append(s.lateWrites, func() { _ = store(sent) })
	case 1:
		_ = store(sent)
	}
	return errLost
}

// interleave has another leader work in the middle of this one's reconcile.
func (s *simulation) interleave() {
	for _, l := range s.leaders {
		if !l.isAtWork && len(l.queue) > 0 {
			s.work(l)
		}
	}
}

// elect starts a process, whose cache is filled from a list.
func (s *simulation) elect() *leader {
	l := &leader{
		reconciler: s.newProcess(fmt.Sprint(s.random.Int())), seen: len(s.changes), queue: sets.New[string](), timers: sets.New[string](),
	}
	l.events, l.enqueue = &events.FakeRecorder{}, func(request reconcile.Request) { l.queue.Insert(request.String()) }
	l.live = interceptor.NewClient(s.store, interceptor.Funcs{
		SubResourceUpdate: s.write,
		Update: func(ctx context.Context, c client.WithWatch, lease client.Object, _ ...client.UpdateOption) error {
			s.interleave()
			return c.Update(ctx, lease)
		},
	})
	for _, key := range slices.Sorted(maps.Keys(s.stored)) {
		s.show(l, s.stored[key])
	}
	return l
}

func (s *simulation) show(l *leader, stored *operation) {
	op, old := stored.DeepCopy(), l.operations.get(client.ObjectKeyFromObject(stored))
	_, err := trim(op)
	s.must(err)
	s.must(l.operations.Update(op))
	for _, request := range append(l.forBoard(s.Context(), old, op), l.forOperation(old, op)...) {
		l.enqueue(request)
	}
}

func (s *simulation) work(l *leader) {
	key := s.pick(l.queue)
	l.queue.Delete(key)
	l.isAtWork = true
	after, err := s.once(l.reconciler, key)
	l.isAtWork = false
	switch {
	case err != nil || after > never && after < time.Second:
		l.queue.Insert(key)
	case after > never:
		l.timers.Insert(key)
	}
}

func (s *simulation) submit(key string, kind opsv1alpha1.OperationType, edits ...func(*operation)) {
	s.create(key, kind, append(edits, func(op *operation) { op.Status.Admitted.Timeout = "1000h" })...)
	s.record(s.get(key))
}

func (s *simulation) submitAny() {
	// Namespace a floods.
	key := fmt.Sprintf("%c/op-%d", "aaabcd"[s.random.IntN(6)], len(s.stored))
	switch s.random.IntN(8) {
	case 0, 1:
		s.submit(key, upgrade, ofFleet)
	case 2, 3:
		s.submit(key, backup, ofFleet)
	case 4:
		s.submit(key, opsv1alpha1.TypeRestore)
	default:
		s.submit(key, backup)
	}
}

// progress moves one Operation's work on, and reports whether any could move. An Upgrade first waits for a child Backup.
func (s *simulation) progress() bool {
	movable := s.matching(func(op *operation) bool {
		key := client.ObjectKeyFromObject(op)
		child := s.stored[key.String()+"-child"]
		return classify(&op.Status) == stateWorking && s.outcomes[key] == "" && (child == nil || !isUnfinished(child))
	})
	if len(movable) == 0 {
		return false
	}
	key := s.pick(movable)
	if op := s.stored[key]; op.Spec.Type == upgrade && s.stored[key+"-child"] == nil {
		s.submit(key+"-child", backup, ofFleet, childOf(op), func(child *operation) { child.OwnerReferences = nil })
		return true
	}
	s.outcomes[keyOf(key)] = engines.Succeeded
	for _, l := range s.leaders {
		l.queue.Insert(key)
	}
	return true
}

func (s *simulation) landLateWrites() {
	for _, write := range s.lateWrites {
		write()
	}
	s.lateWrites = nil
}

func (s *simulation) step(number int) {
	s.pass(time.Second)
	if number%20 == 0 {
		s.landLateWrites()
	}
	l := s.leaders[s.random.IntN(len(s.leaders))]
	switch isBehind := l.seen < len(s.changes); {
	case s.hasFaults && s.oneIn(60):
		s.leaders = []*leader{s.elect()}
	case s.hasFaults && s.oneIn(30):
		// The former leader has yet to notice.
		s.leaders = []*leader{l, s.elect()}
	case isBehind && (len(l.queue) == 0 || s.oneIn(2)):
		l.seen++
		s.show(l, s.changes[l.seen-1])
	case len(l.queue) > 0 && !s.oneIn(10):
		s.work(l)
	case s.progress() || len(l.queue) > 0:
	case s.hasFaults || len(s.leaders) > 1:
		s.landLateWrites()
		s.leaders = []*leader{l}
		s.pass(takeoverWait)
		l.queue, l.timers = l.timers, sets.New[string]()
	case len(s.matching(isUnfinished)) > 0:
		// Without faults no timer is needed.
		for key := range s.matching(isUnfinished) {
			s.Errorf("nothing wakes %s, which is %s/%s", key, s.stored[key].Status.Phase, policy.BlockedReason(s.stored[key]))
		}
		s.FailNow()
	}
}

func TestGateProperties(t *testing.T) {
	const seeds, operations, maxSteps = 24, 14, 5000
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			maxParallel := 1 + random.IntN(2)
			s := &simulation{
				gateRig: newGateRig(t, int32(maxParallel), 1+random.IntN(2)), random: random, maxParallel: maxParallel,
				hasFaults: seed%3 != 0, stored: map[string]*operation{}, passedBy: map[string]sets.Set[string]{},
			}
			s.leaders = []*leader{s.elect()}
			for number, submitted := 0, 0; submitted < operations || len(s.matching(isUnfinished)) > 0; number++ {
				if number == maxSteps {
					t.Fatalf("%v never finish", sets.List(s.matching(isUnfinished)))
				}
				if submitted < operations && s.oneIn(3) {
					s.submitAny()
					submitted++
				}
				s.step(number)
			}
			if writes := len(s.changes); !s.hasFaults && writes > 10*len(s.stored) {
				t.Errorf("%d Operations took %d writes", len(s.stored), writes)
			}
		})
	}
}
