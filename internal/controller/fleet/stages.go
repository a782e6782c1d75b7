package fleet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// advance takes an unfinished run as far as it can go now.
func (s *survey) advance(ctx context.Context) error {
	s.due = nil
	stages := fleetpolicy.Stages(&s.fleet.Spec)
	for s.status.Phase.Unfinished() {
		index := fleetpolicy.StageIndex(stages, s.status.Stage)
		s.status.Stage = stages[index].Name
		isDone, err := s.workOnStage(ctx)
		switch {
		case err != nil || !isDone:
			return err
		case index+1 < len(stages):
			s.status.Stage = stages[index+1].Name
			s.endSoak()
		case s.status.Counts.Failed > 0:
			s.finish(opsv1alpha1.FleetFailed)
		default:
			s.finish(opsv1alpha1.FleetSucceeded)
		}
	}
	return nil
}

// workOnStage reports whether the run may leave its current stage.
func (s *survey) workOnStage(ctx context.Context) (isDone bool, err error) {
	if err := s.plan(ctx); err != nil {
		return false, err
	}
	if err := s.cancelObsolete(ctx); err != nil {
		return false, err
	}
	if err := s.judgeHealth(ctx); err != nil {
		return false, err
	}
	s.rollBack(ctx)
	if err := s.count(ctx); err != nil {
		return false, err
	}
	if fleetpolicy.Halts(&s.fleet.Spec, s.status.Counts.Failed) {
		s.status.Phase = opsv1alpha1.FleetHalted
		s.endSoak()
		return false, nil
	}
	s.status.Phase = opsv1alpha1.FleetRunning
	if s.isBehind {
		s.wakeAfter(minSurveyGap)
		return false, nil
	}
	isAtWork := false
	for _, item := range s.items[:s.endOfStage()] {
		isAtWork = isAtWork || item.Operation == nil || !item.Operation.Status.Phase.Terminal()
		if item.Operation == nil && !s.isPaused() {
			s.due = append(s.due, item)
		}
	}
	if isAtWork {
		s.endSoak()
		return false, nil
	}
	isRollingBack := len(s.owedRollbacks) > 0 || slices.ContainsFunc(s.ops, func(op *opsv1alpha1.Operation) bool {
		return fleetpolicy.IsRollback(op) && s.isOfThisRun(op) && !op.Status.Phase.Terminal()
	})
	hasSoaked, err := s.soak(ctx)
	return hasSoaked && !isRollingBack, err
}

func (s *survey) plan(ctx context.Context) error {
	world, err := s.readWorld(ctx)
	if err != nil {
		return err
	}
	world.Operations, world.Refusals = s.ops, s.run.refusals
	s.items, s.run.instances = fleetpolicy.Plan(s.fleet, world), len(world.Instances)
	return nil
}

// cancelObsolete keeps an Upgrade that has lost its purpose from failing, or from holding up its stage for good.
func (s *survey) cancelObsolete(ctx context.Context) error {
	obsolete := sets.New[*opsv1alpha1.Operation]()
	for _, item := range s.items {
		if item.IsObsolete {
			obsolete.Insert(item.Operation)
		}
	}
	_, err := s.cancel(ctx, s.memory, s.ops, obsolete.Has)
	return err
}

func (s *survey) stage() opsv1alpha1.FleetStage {
	stages := fleetpolicy.Stages(&s.fleet.Spec)
	return stages[fleetpolicy.StageIndex(stages, s.status.Stage)]
}

// firstOfStage and endOfStage bound the current stage's items.
func (s *survey) firstOfStage() int { return s.itemsBefore(0) }
func (s *survey) endOfStage() int   { return s.itemsBefore(1) }

// itemsBefore counts the items ahead of the stage that lies at an offset from the current one.
func (s *survey) itemsBefore(offset int) int {
	stages := fleetpolicy.Stages(&s.fleet.Spec)
	limit := fleetpolicy.StageIndex(stages, s.status.Stage) + offset
	count, _ := slices.BinarySearchFunc(s.items, limit, func(item fleetpolicy.Item, limit int) int {
		if item.Skip == nil && fleetpolicy.StageIndex(stages, item.Stage) < limit {
			return -1
		}
		return 1
	})
	return count
}
