package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// runMemory is the part of a memory that holds for one run.
type runMemory struct {
	number int64
	census census
	// instances counts those that the last plan was chosen from.
	instances int
	failures  failures
	// refusals holds the instances that are left out because the server has refused their Operation, or because they have failed.
	refusals map[types.NamespacedName]*policy.Refusal
	// troubled holds the instances whose Operation met an error that may pass, and lastTrouble the last such error.
	troubled    sets.Set[types.NamespacedName]
	lastTrouble string
	// noRollback says, by an Upgrade's UID, why it can't be rolled back.
	noRollback map[types.UID]string
	// unprunable and unapprovable hold the Operations that the server has refused to delete, and to approve.
	unprunable, unapprovable sets.Set[types.UID]
	soak                     soak
	// soakedAt is when a soak was last under way.
	soakedAt time.Time
}

// recallRun makes the memory that of the status's run.
func (s *survey) recallRun() {
	if s.status.Run == nil || s.run.number == s.status.Run.Number {
		return
	}
	*s.run = runMemory{
		number: s.status.Run.Number, refusals: map[types.NamespacedName]*policy.Refusal{}, troubled: sets.New[types.NamespacedName](),
		noRollback: map[types.UID]string{}, unprunable: sets.New[types.UID](), unapprovable: sets.New[types.UID](),
	}
	for _, failure := range s.status.Failures {
		s.run.fail(failure)
	}
}

// beginIfDue begins the one run of a FleetOperation without a schedule, or that of a tick.
func (s *survey) beginIfDue(ctx context.Context) error {
	spec, status := &s.fleet.Spec, s.status
	if spec.Schedule == "" || s.isPaused() {
		status.NextScheduleTime = nil
		if status.Phase != opsv1alpha1.FleetPending || s.isPaused() {
			return nil
		}
		return s.begin(ctx)
	}
	tick := policy.Ticks{
		Expression: spec.Schedule, TimeZone: spec.TimeZone, CreatedAt: s.fleet.CreationTimestamp.Time,
		IsNew: status.ObservedGeneration == 0, Next: status.NextScheduleTime,
	}.Due(s.now)
	if !tick.IsZero() {
		if mayBegin, err := s.makeWayForTick(ctx); err != nil || !mayBegin {
			status.NextScheduleTime = &metav1.Time{Time: tick}
			return err
		}
		status.LastScheduleTime = &metav1.Time{Time: tick}
		if err := s.begin(ctx); err != nil {
			return err
		}
	}
	after := s.now
	// A clock that was set back must not bring a tick again, nor may one that was far ahead hold up all ticks until then.
	if last := status.LastScheduleTime; last != nil && last.After(s.now) && last.Sub(s.now) <= policy.MaxSetBack {
		after = last.Time
	}
	status.NextScheduleTime = nil
	if next := policy.NextTick(spec.Schedule, spec.TimeZone, after); !next.IsZero() {
		status.NextScheduleTime = &metav1.Time{Time: next}
		s.wakeAfter(next.Sub(s.now))
	}
	return nil
}

// makeWayForTick reports whether a new run may take the place of the current one.
func (s *survey) makeWayForTick(ctx context.Context) (bool, error) {
	switch s.status.Phase {
	case opsv1alpha1.FleetRunning:
		// Once a run has been replaced, nothing would watch over its soak.
		hasSoak := s.stage().Soak.Value() > 0
		// An error that one instance keeps meeting must not stop the schedule for all.
		isOwed := func(item fleetpolicy.Item) bool {
			return item.Skip == nil && (hasSoak || item.Operation == nil && !s.isTroubled(item))
		}
		return !s.isBehind && !slices.ContainsFunc(s.items[s.firstOfStage():], isOwed), nil
	case opsv1alpha1.FleetHalted:
		if haveEnded, err := s.cancel(ctx, s.memory, s.ops, isPending); err != nil || !haveEnded || len(s.owedRollbacks) > 0 {
			return false, err
		}
		return true, s.banVersionsOf(ctx, s.status.Run.Number)
	}
	return true, nil
}

// begin begins a run. Nothing of it is created before the status is stored.
func (s *survey) begin(ctx context.Context) error {
	number := int64(1)
	if s.status.Run != nil {
		number = s.status.Run.Number + 1
	} else {
		// Without a run, no Operation can exist.
		s.memory.ledger.isComplete = true
	}
	s.status.Run = &opsv1alpha1.FleetRun{Number: number, StartedAt: s.timestamp(), WorkHash: workHash(s.fleet)}
	s.status.Phase, s.status.Stage = opsv1alpha1.FleetRunning, fleetpolicy.Stages(&s.fleet.Spec)[0].Name
	s.status.Counts, s.status.Failures, s.status.Skips = opsv1alpha1.FleetCounts{}, nil, nil
	// An earlier try at this number may not have been stored.
	s.run.number = 0
	s.recallRun()
	return s.advance(ctx)
}

func workHash(fleet *opsv1alpha1.FleetOperation) string {
	// What the server has stored can be encoded.
	encoded, _ := json.Marshal(fleet.Spec.Operation)
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:8])
}

// followEdit cancels what was created for another spec.operation, and reports whether that is done.
func (s *survey) followEdit(ctx context.Context) (isDone bool, err error) {
	if s.status.Run == nil || s.status.Run.WorkHash == workHash(s.fleet) {
		return true, nil
	}
	if haveEnded, err := s.cancel(ctx, s.memory, s.ops, isPending); err != nil || !haveEnded {
		return false, err
	}
	s.status.FailedVersions = nil
	if !s.isUpgrade() || !s.status.Phase.Unfinished() {
		s.status.Run.WorkHash = workHash(s.fleet)
		return true, nil
	}
	// A new version needs its canary. The new run would skip an instance that is still being upgraded or rolled back.
	s.rollBack(ctx)
	isAtWork := func(op *opsv1alpha1.Operation) bool { return !op.Status.Phase.Terminal() && outsideWait(op) == nil }
	if len(s.owedRollbacks) > 0 || slices.ContainsFunc(s.ops, isAtWork) {
		return false, nil
	}
	return true, s.begin(ctx)
}

// callOff cancels all unfinished Operations, and ends the FleetOperation once they have ended.
func (s *survey) callOff(ctx context.Context) error {
	s.status.NextScheduleTime = nil
	haveEnded, err := s.cancel(ctx, s.memory, s.ops, func(*opsv1alpha1.Operation) bool { return true })
	if err != nil {
		return err
	}
	if s.status.Phase.Unfinished() {
		if err := s.plan(ctx); err != nil {
			return err
		}
		for i := range s.items {
			if item := &s.items[i]; item.Operation == nil && item.Skip == nil {
				item.Stage, item.Skip = "", &policy.Refusal{Reason: fleetpolicy.SkipCancelled, Message: "the FleetOperation was called off"}
			}
		}
		s.rollBack(ctx)
		if err := s.count(ctx); err != nil {
			return err
		}
	}
	if haveEnded && len(s.owedRollbacks) == 0 {
		s.finish(opsv1alpha1.FleetCancelled)
	}
	return nil
}

func (s *survey) finish(phase opsv1alpha1.FleetPhase) {
	s.status.Phase = phase
	if run := s.status.Run; run != nil && run.FinishedAt == nil {
		run.FinishedAt = new(s.timestamp())
		s.endSoak()
	}
	s.memory.vigil.watch(nil)
	s.run.census = census{}
}
