package fleet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// maxListed bounds status.failures and status.skips.
	maxListed         = 50
	maxFailedVersions = 20
	maxMessage        = 700

	reasonSoakFailed = "SoakFailed"
)

// versionFaults are the endings of an Upgrade that speak against its version, as a failed backup or an unreachable registry doesn't.
var versionFaults = []string{"HelmUpgradeFailed", "RestoreFailed", "UndoTimedOut", "TimedOut"}

// failures holds a run's failed instances. One stays although its namespace is deleted, which must not lift a halt.
type failures struct {
	first []opsv1alpha1.FleetInstance
	// place holds each one's place in the order of failing.
	place map[types.NamespacedName]int
}

// fail adds a failure, or replaces what is said of one.
func (m *runMemory) fail(failure opsv1alpha1.FleetInstance) {
	f, key := &m.failures, types.NamespacedName{Namespace: failure.Namespace, Name: failure.Name}
	if f.place == nil {
		f.place = map[types.NamespacedName]int{}
	}
	place, isKnown := f.place[key]
	if !isKnown {
		place = len(f.place)
		f.place[key] = place
	}
	if place < len(f.first) {
		f.first[place] = failure
	} else if place < maxListed {
		f.first = append(f.first, failure)
	}
	m.refusals[key] = &policy.Refusal{Reason: failure.Reason}
}

func (f *failures) has(key types.NamespacedName) bool {
	_, isKnown := f.place[key]
	return isKnown
}

// count sets the counts, failures and skips from the plan.
func (s *survey) count(ctx context.Context) error {
	var counts opsv1alpha1.FleetCounts
	s.status.Skips = nil
	rollbacks := s.rollbacks()
	for _, item := range s.items {
		op := item.Operation
		switch {
		case op != nil && fleetpolicy.CountsAsFailure(op):
			if err := s.noteFailure(ctx, op, rollbacks[client.ObjectKeyFromObject(op)]); err != nil {
				return err
			}
		case s.run.failures.has(item.Key()):
		case item.Skip != nil:
			if counts.Skipped++; counts.Skipped <= maxListed {
				s.status.Skips = append(s.status.Skips, skipOf(item))
			}
		case op == nil || isPending(op):
			counts.Waiting++
		case op.Status.Phase == opsv1alpha1.PhaseRunning:
			counts.Running++
		default:
			counts.Succeeded++
		}
	}
	// A new process knows only the listed failures, and those that have an Operation.
	counts.Failed = max(int32(len(s.run.failures.place)), s.status.Counts.Failed)
	counts.Total = counts.Waiting + counts.Running + counts.Succeeded + counts.Failed + counts.Skipped
	s.status.Counts, s.status.Failures = counts, slices.Clone(s.run.failures.first)

	s.memory.backlog.uncounted = int(counts.Failed)
	for _, op := range s.memory.ledger.indexed(failedKey(s.run.number)) {
		if s.run.failures.has(fleetpolicy.TargetOf(op)) {
			s.memory.backlog.uncounted--
		}
	}
	return nil
}

func skipOf(item fleetpolicy.Item) opsv1alpha1.FleetInstance {
	skip := opsv1alpha1.FleetInstance{
		Namespace: item.Namespace, Name: item.Name, Reason: item.Skip.Reason, Message: oneline.Of(item.Skip.Message, maxMessage),
	}
	if item.Operation != nil {
		skip.Operation = item.Operation.Name
	}
	return skip
}

func (s *survey) noteFailure(ctx context.Context, op, rollback *opsv1alpha1.Operation) (err error) {
	failure := opsv1alpha1.FleetInstance{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name, Operation: op.Name}
	switch why := op.Annotations[opsv1alpha1.SoakFailedAnnotation]; {
	case why != "":
		failure.Reason, failure.Message = reasonSoakFailed, oneline.Of(why, maxMessage)+s.describeRollback(op, rollback)
	case s.run.failures.has(fleetpolicy.TargetOf(op)):
		return nil
	case len(s.run.failures.first) < maxListed:
		if failure.Reason, failure.Message, err = s.causeOf(ctx, op); err != nil {
			return err
		}
	}
	s.run.fail(failure)
	return nil
}

// causeOf reads why an Operation has failed, which the cache doesn't keep.
func (s *survey) causeOf(ctx context.Context, op *opsv1alpha1.Operation) (reason, message string, err error) {
	whole := &opsv1alpha1.Operation{}
	if err := s.live.Get(ctx, client.ObjectKeyFromObject(op), whole); client.IgnoreNotFound(err) != nil {
		return "", "", operationError("reading", op, err)
	}
	if ending := meta.FindStatusCondition(whole.Status.Conditions, opsv1alpha1.ConditionFailed); ending != nil {
		return ending.Reason, oneline.Of(ending.Message, maxMessage), nil
	}
	return opsv1alpha1.ReasonOperationFailed, "", nil
}

// banVersionsOf adds the versions that have failed in a run to status.failedVersions.
func (s *survey) banVersionsOf(ctx context.Context, run int64) error {
	for _, op := range s.ops {
		version := fleetpolicy.VersionOf(op)
		isNews := version.Version != "" && !slices.Contains(s.status.FailedVersions, version)
		if !isNews || fleetpolicy.RunOf(op) != run || !fleetpolicy.CountsAsFailure(op) {
			continue
		}
		if op.Status.Phase == opsv1alpha1.PhaseFailed {
			if reason, _, err := s.causeOf(ctx, op); err != nil {
				return err
			} else if !slices.Contains(versionFaults, reason) {
				continue
			}
		}
		s.status.FailedVersions = append(s.status.FailedVersions, version)
	}
	s.status.FailedVersions = s.status.FailedVersions[max(0, len(s.status.FailedVersions)-maxFailedVersions):]
	return nil
}

// haltEarlierRuns holds maxFailures for the Operations that have outlived their run, as those do that wait for a window.
func (s *survey) haltEarlierRuns(ctx context.Context) error {
	failed, hasPending := map[int64]int32{}, map[int64]bool{}
	for _, op := range s.ops {
		if run := fleetpolicy.RunOf(op); fleetpolicy.CountsAsFailure(op) {
			failed[run]++
		} else if isPending(op) && !fleetpolicy.IsRollback(op) && run < s.run.number {
			hasPending[run] = true
		}
	}
	for run := range hasPending {
		if !fleetpolicy.Halts(&s.fleet.Spec, failed[run]) {
			continue
		}
		if err := s.banVersionsOf(ctx, run); err != nil {
			return err
		}
		// The pending Operations are the only reminder of that, so they stay until it is stored.
		if !slices.Equal(s.status.FailedVersions, s.stored.Status.FailedVersions) {
			continue
		}
		isLeft := func(op *opsv1alpha1.Operation) bool { return isPending(op) && fleetpolicy.RunOf(op) == run }
		if _, err := s.cancel(ctx, s.memory, s.ops, isLeft); err != nil {
			return err
		}
	}
	return nil
}
