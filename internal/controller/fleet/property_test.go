package fleet

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	stormTenants  = 9
	stormCanaries = 2
)

// storm is a roll-out in which any write may be the process's last, the caches lag, and people edit.
type storm struct {
	*world
	random *rand.Rand
	isDead bool
	// acted holds each run's and tenant's Operation, and each Upgrade's rollback.
	acted map[string]bool
	// edits counts those of the target version.
	edits int
}

func TestARunKeepsItsPromisesThroughCrashesLagAndEdits(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &storm{random: rand.New(rand.NewPCG(seed, 0)), acted: map[string]bool{}}
			s.world = newWorld(t, stormTenants, fmt.Sprintf(
				"%smaxParallel: %d\nstages: [{name: canary, count: %d, soak: 20s}, {name: batch, percent: 40}]",
				upgrade, 1+s.random.IntN(3), stormCanaries))
			if s.chance(3) {
				s.refusals[s.tenant()] = forbidden(opsv1alpha1.CauseTypeNotAllowed)
			}
			s.catchUp()
			s.intercept = s.faultyWrite
			for range 400 {
				s.act()
			}
			s.intercept = s.checkedWrite
			s.finish()
		})
	}
}

func (s *storm) chance(oneIn int) bool { return s.random.IntN(oneIn) == 0 }
func (s *storm) tenant() string        { return fmt.Sprintf("t%02d", s.random.IntN(stormTenants)) }

func (s *storm) act() {
	switch roll := s.random.IntN(100); {
	case roll < 35:
		// Some passes come too soon for a survey.
		s.step(time.Duration(s.random.IntN(2)*s.random.IntN(4000)) * time.Millisecond)
		_, _ = s.reconciler.Reconcile(s.t.Context(), s.id)
		if s.isDead || s.chance(40) {
			s.isDead = false
			s.restart()
		}
	case roll < 60:
		caches := []toolscache.Indexer{s.cached.Fleets, s.cached.Operations, s.cached.Instances}
		s.deliver(caches[s.random.IntN(len(caches))], s.random.IntN(8))
	case roll < 90:
		s.moveAnOperation()
	case roll < 95:
		healths := []appsv1alpha1.Health{"Healthy", "Healthy", "Healthy", "Healthy", "Progressing", "Down"}
		s.setHealth(s.tenant(), healths[s.random.IntN(len(healths))])
	case roll < 97:
		s.edit(fmt.Sprintf("suspend: %t", s.chance(3)))
	case roll < 99:
		s.edit(fmt.Sprintf("maxFailures: %d", s.fleet().Status.Counts.Failed+s.limit()))
	case s.chance(3):
		s.edits++
		s.edit(fmt.Sprintf("operation: {parameters: {targetVersion: 2.0.%d}}", s.edits))
	}
}

func (s *storm) limit() int32 {
	if limit := s.fleet().Spec.MaxFailures; limit != nil {
		return *limit
	}
	return 0
}

func (s *storm) moveAnOperation() {
	ops := s.operations("Pending", "Running")
	if len(ops) == 0 {
		return
	}
	switch op := ops[s.random.IntN(len(ops))]; {
	case op.Spec.CancelRequested():
		s.end(op, opsv1alpha1.PhaseCancelled, "CancelRequested")
	case isPending(op) && s.chance(3):
		s.block(op, opsv1alpha1.ReasonOutsideMaintenanceWindow)
	case isPending(op):
		s.start(op)
		s.setHealth(op.Namespace, appsv1alpha1.HealthProgressing)
	case s.chance(8):
		s.fail(op)
	default:
		s.succeed(op)
		s.setHealth(op.Namespace, appsv1alpha1.HealthHealthy)
	}
}

// faultyWrite loses a request or its answer, and sometimes the process with it.
func (s *storm) faultyWrite(verb string, object client.Object, write func() error) error {
	if s.isDead {
		return errOutage
	}
	if !s.chance(6) {
		return s.checkedWrite(verb, object, write)
	}
	if s.isDead = s.chance(2); s.chance(2) {
		_ = s.checkedWrite(verb, object, write)
	}
	return errOutage
}

func (s *storm) checkedWrite(verb string, object client.Object, write func() error) error {
	before, others := s.fleet(), s.operations()
	if err := write(); err != nil {
		return err
	}
	switch verb {
	case "create":
		s.checkCreation(object.(*opsv1alpha1.Operation), before, others)
	case "status":
		s.checkStatus(before.Status, s.fleet().Status)
	}
	return nil
}

func (s *storm) checkCreation(op *opsv1alpha1.Operation, fleet *opsv1alpha1.FleetOperation, others []*opsv1alpha1.Operation) {
	run, stages := fleetpolicy.RunOf(op), fleetpolicy.Stages(&fleet.Spec)
	stageOf := func(op *opsv1alpha1.Operation) int {
		return fleetpolicy.StageIndex(stages, op.Annotations[opsv1alpha1.FleetStageAnnotation])
	}
	key := fmt.Sprint(run, op.Namespace, fleetpolicy.IsRollback(op))
	if s.acted[key] || fleet.Status.Run == nil || fleet.Status.Run.Number != run {
		s.t.Fatalf("%s is acted on twice, or outside the stored run: %s", op.Namespace, s.summary())
	}
	if s.acted[key] = true; fleetpolicy.IsRollback(op) {
		return
	}
	var failed, canaries int32
	for _, other := range others {
		if fleetpolicy.RunOf(other) != run || fleetpolicy.IsRollback(other) {
			continue
		}
		if stageOf(other) > stageOf(op) || stageOf(other) < stageOf(op) && !other.Status.Phase.Terminal() {
			s.t.Fatalf("%s is created out of order, beside that of %s", op.Namespace, other.Namespace)
		}
		if stageOf(other) == 0 && other.Status.Phase != opsv1alpha1.PhaseCancelled {
			canaries++
		}
		// The gate answers for a failure that the cache has yet to show. One of an earlier stage must have been seen.
		cached := find[opsv1alpha1.Operation](s.cached.Operations, client.ObjectKeyFromObject(other).String())
		if cached != nil && fleetpolicy.CountsAsFailure(cached) || stageOf(other) < stageOf(op) && fleetpolicy.CountsAsFailure(other) {
			failed++
		}
	}
	if stageOf(op) == 0 && canaries >= stormCanaries {
		s.t.Fatalf("%s is one canary too many", op.Namespace)
	}
	if fleet.Status.Phase != opsv1alpha1.FleetRunning || fleetpolicy.Halts(&fleet.Spec, failed) {
		s.t.Fatalf("%s is created past a halt, with %d failures: %s", op.Namespace, failed, s.summary())
	}
}

func (s *storm) checkStatus(before, after opsv1alpha1.FleetOperationStatus) {
	if after.Run == nil {
		return
	}
	c := after.Counts
	if c.Total != stormTenants || c.Waiting+c.Running+c.Succeeded+c.Failed+c.Skipped != c.Total || len(after.Failures) != int(c.Failed) {
		s.t.Fatalf("the counts don't add up: %+v, with the failures %+v", c, after.Failures)
	}
	if before.Run != nil && before.Run.Number == after.Run.Number && c.Failed < before.Counts.Failed {
		s.t.Fatalf("the failures fell from %d to %d", before.Counts.Failed, c.Failed)
	}
}

// finish lets the run end in calm, and holds its counts against what was done.
func (s *storm) finish() {
	s.edit("{suspend: false, maxFailures: 100}")
	for i := range stormTenants {
		s.setHealth(fmt.Sprintf("t%02d", i), appsv1alpha1.HealthHealthy)
	}
	for range 3 {
		s.drain()
		s.wait(30 * time.Second)
	}
	status := s.fleet().Status
	var succeeded, failed int32
	for _, op := range s.operations() {
		switch {
		case fleetpolicy.RunOf(op) != status.Run.Number || fleetpolicy.IsRollback(op):
		case fleetpolicy.CountsAsFailure(op):
			failed++
		case op.Status.Phase == opsv1alpha1.PhaseSucceeded:
			succeeded++
		}
	}
	c := status.Counts
	if status.Phase.Unfinished() || c.Waiting+c.Running > 0 || c.Succeeded != succeeded || c.Failed != failed+int32(len(s.refusals)) {
		s.t.Fatalf("the run ends as %q, but %d have succeeded, %d failed and %d were refused", s.summary(), succeeded, failed, len(s.refusals))
	}
}
