package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// survey is one look at a whole FleetOperation. It ends by storing the status.
type survey struct {
	*Reconciler
	memory *memory
	run    *runMemory
	now    time.Time
	// fleet is a copy of stored, and status is its status.
	stored, fleet *opsv1alpha1.FleetOperation
	status        *opsv1alpha1.FleetOperationStatus
	// ops holds the Operations of all runs.
	ops []*opsv1alpha1.Operation

	// What follows is about the current run, and set by advance.
	items []fleetpolicy.Item
	// isBehind says that the caches lack some instance, so that no stage may be chosen or ended.
	isBehind bool
	// due holds the items whose Operation may be created once the status is stored.
	due []fleetpolicy.Item
	// owedRollbacks holds, by an Upgrade's UID, the error that its rollback has met.
	owedRollbacks map[types.UID]error
	// soaking says what a soak waits for, if one is under way.
	soaking string
	sleep   time.Duration
}

// survey returns how long the FleetOperation can be left alone if nothing changes.
func (r *Reconciler) survey(ctx context.Context, stored *opsv1alpha1.FleetOperation, m *memory) (time.Duration, error) {
	s := &survey{Reconciler: r, memory: m, run: &m.run, now: r.clock.Now(), stored: stored, fleet: stored.DeepCopy(), sleep: recheck}
	s.status = &s.fleet.Status
	s.recallRun()
	if stored.Generation != stored.Status.ObservedGeneration {
		// The server turns down what an edit has outdated, and that is no instance's trouble.
		clear(s.run.troubled)
	}
	isSettled, err := s.decide(ctx)
	if err != nil {
		return 0, err
	}
	if isSettled {
		s.describe()
		if !equality.Semantic.DeepEqual(s.fleet.Status, stored.Status) {
			if err := r.client.Status().Update(ctx, s.fleet); err != nil {
				return 0, fmt.Errorf("storing the status: %w", err)
			}
			s.announce()
		}
		s.fillBacklog()
		m.surplus = s.surplus()
	}
	m.fleet = s.fleet
	m.nextSurvey = r.clock.Now().Add(max(minSurveyGap, time.Duration(s.run.instances+len(s.ops))*surveyGapPerObject))
	if len(m.ledger.ahead) > 0 {
		s.wakeAfter(cachePatience)
	}
	return s.sleep, nil
}

// decide works out the status. It reports false while an edit has yet to take effect, so that the old status must stay.
func (s *survey) decide(ctx context.Context) (isSettled bool, err error) {
	if s.status.Phase == "" {
		s.status.Phase = opsv1alpha1.FleetPending
	}
	if s.status.Run != nil && (s.status.Phase.Unfinished() || s.fleet.Spec.Schedule != "") {
		if err := s.memory.ledger.complete(ctx); err != nil {
			return false, err
		}
	}
	if s.ops, err = s.memory.ledger.all(ctx); err != nil {
		return false, err
	}
	switch {
	case s.isOver():
		s.status.NextScheduleTime = nil
		return true, nil
	case fleetpolicy.IsCalledOff(s.fleet):
		return true, s.callOff(ctx)
	}
	if isSettled, err = s.followEdit(ctx); err != nil || !isSettled {
		return false, err
	}
	if err := s.haltEarlierRuns(ctx); err != nil {
		return false, err
	}
	if err := s.passOnApproval(ctx); err != nil {
		return false, err
	}
	if err := s.advance(ctx); err != nil {
		return false, err
	}
	return true, s.beginIfDue(ctx)
}

// isOver reports whether nothing is left to do, and no run will begin.
func (s *survey) isOver() bool {
	hasRun := s.status.Phase == opsv1alpha1.FleetSucceeded || s.status.Phase == opsv1alpha1.FleetFailed
	isAtWork := slices.ContainsFunc(s.ops, func(op *opsv1alpha1.Operation) bool { return !op.Status.Phase.Terminal() })
	return s.status.Phase == opsv1alpha1.FleetCancelled || hasRun && s.fleet.Spec.Schedule == "" && !isAtWork
}

func (s *survey) isPaused() bool {
	return s.fleet.Spec.Suspend || fleetpolicy.AwaitsApproval(s.fleet)
}

func (s *survey) isUpgrade() bool {
	return s.fleet.Spec.Operation.Type == opsv1alpha1.TypeUpgrade
}

func (s *survey) isOfThisRun(op *opsv1alpha1.Operation) bool {
	return fleetpolicy.RunOf(op) == s.status.Run.Number
}

func (s *survey) wakeAfter(period time.Duration) {
	s.sleep = max(atOnce, min(s.sleep, period))
}

// timestamp returns the time as it would be stored.
func (s *survey) timestamp() metav1.Time {
	return metav1.NewTime(s.now).Rfc3339Copy()
}

// replace puts an Operation that was just written into the survey and the ledger.
func (s *survey) replace(old, written *opsv1alpha1.Operation) {
	s.memory.ledger.note(written)
	if index := slices.Index(s.ops, old); index >= 0 {
		s.ops[index] = written
	} else {
		s.ops = append(s.ops, written)
	}
}
