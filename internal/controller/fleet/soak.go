package fleet

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// A soak is looked at every soakInterval. After a gap of maxSoakGap, the process or the server was away, and it begins again.
	soakInterval = 10 * time.Second
	maxSoakGap   = time.Minute
	// timeToRecover is how long an application that was ill before its Operation ended may take to show that it is well.
	timeToRecover = time.Minute
	// outputBackup is the output of an Upgrade that names its child Backup.
	outputBackup = "backupOperation"
)

// soak is what this process has seen of the current stage's soak. Nothing that it has not seen counts.
type soak struct {
	since, lookedAt time.Time
	// healthySince holds, for an instance that has had a lapse, when that was last seen.
	healthySince map[types.UID]time.Time
	// confirmed holds the instances of which the cache was found current once they had soaked.
	confirmed sets.Set[types.UID]
}

func (s *survey) endSoak() {
	s.run.soak, s.status.Run.SoakingSince, s.soaking = soak{}, nil, ""
}

// soakers returns the items whose health decides the current stage's soak.
func (s *survey) soakers() []*fleetpolicy.Item {
	var soakers []*fleetpolicy.Item
	if s.stage().Soak.Value() > 0 {
		for i, end := s.firstOfStage(), s.endOfStage(); i < end; i++ {
			if s.items[i].MustSoak() {
				soakers = append(soakers, &s.items[i])
			}
		}
	}
	return soakers
}

// judgeHealth fails the stage's instances that are ill, or have been since the last survey. They are watched during
// the soak, and for as long after each of the stage's Operations, so also while others still run or the run is halted.
func (s *survey) judgeHealth(ctx context.Context) error {
	soakers, period := s.soakers(), s.stage().Soak.Value()
	isWatchful := !s.run.soak.since.IsZero() || s.now.Sub(s.run.soakedAt) < period
	uids := make([]types.UID, len(soakers))
	for i, item := range soakers {
		uids[i] = item.Instance.UID
		isWatchful = isWatchful || s.now.Sub(finishedAt(item.Operation)) < period
	}
	vigil := &s.memory.vigil
	vigil.watch(uids)
	for _, item := range soakers {
		vigil.note(item.Instance)
		switch lapse := vigil.take(item.Instance.UID); {
		case lapse == nil || !isWatchful:
		case s.hasFailedSoak(item.Operation, lapse):
			if err := s.failSoak(ctx, item, lapse); err != nil {
				vigil.note(lapse)
				return err
			}
		case s.run.soak.healthySince != nil && !s.hasSoaked(item):
			s.run.soak.healthySince[item.Instance.UID] = s.now
		}
	}
	return nil
}

func finishedAt(op *opsv1alpha1.Operation) time.Time {
	if op.Status.FinishedAt == nil {
		return time.Time{}
	}
	return op.Status.FinishedAt.Time
}

func (s *survey) hasFailedSoak(op *opsv1alpha1.Operation, instance *appsv1alpha1.ApplicationInstance) bool {
	degraded := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionDegraded)
	mayBeOldNews := degraded != nil && degraded.Status == metav1.ConditionTrue && degraded.LastTransitionTime.Time.Before(finishedAt(op))
	return isIll(instance) && (!mayBeOldNews || s.now.Sub(finishedAt(op)) >= timeToRecover)
}

// failSoak marks an item's Operation, which is the only record of that failure that lasts.
func (s *survey) failSoak(ctx context.Context, item *fleetpolicy.Item, ill *appsv1alpha1.ApplicationInstance) error {
	op := &opsv1alpha1.Operation{}
	if err := s.live.Get(ctx, client.ObjectKeyFromObject(item.Operation), op); err != nil {
		return client.IgnoreNotFound(operationError("reading", item.Operation, err))
	}
	why := fmt.Sprintf("It was %s during the soak.", ill.Status.Health)
	if degraded := meta.FindStatusCondition(ill.Status.Conditions, appsv1alpha1.ConditionDegraded); degraded != nil {
		why = oneline.Of(why+" "+degraded.Message, maxMessage/2)
	}
	if backup := op.Status.Outputs[outputBackup]; backup != "" {
		why += fmt.Sprintf(" Its data is not restored; Backup %s has it as it was before.", backup)
	}
	patch := client.MergeFrom(op.DeepCopy())
	metav1.SetMetaDataAnnotation(&op.ObjectMeta, opsv1alpha1.SoakFailedAnnotation, why)
	if err := s.client.Patch(ctx, op, patch); err != nil {
		// The patch may have been stored all the same.
		s.memory.ledger.doubt(op)
		return operationError("marking", op, err)
	}
	s.replace(item.Operation, op)
	item.Operation = op
	s.events.Eventf(s.fleet, op, corev1.EventTypeWarning, reasonSoakFailed, eventAction, "ApplicationInstance %s: %s", item.Key(), why)
	return nil
}

// soakEnd returns when an instance will have been Healthy for long enough, if it stays so.
func (s *survey) soakEnd(item *fleetpolicy.Item) time.Time {
	since, hasLapsed := s.run.soak.healthySince[item.Instance.UID]
	if !hasLapsed {
		since = s.run.soak.since
	}
	return since.Add(s.stage().Soak.Value())
}

// hasSoaked goes by the look before this one, since a lapse may lie between the two.
func (s *survey) hasSoaked(item *fleetpolicy.Item) bool {
	return !s.run.soak.lookedAt.Before(s.soakEnd(item))
}

// soak reports whether the stage's instances have stayed Healthy for long enough. Its Operations have finished.
func (s *survey) soak(ctx context.Context) (isOver bool, err error) {
	soakers, seen := s.soakers(), &s.run.soak
	if len(soakers) == 0 {
		s.endSoak()
		return true, nil
	}
	if seen.since.IsZero() || s.now.Sub(seen.lookedAt) > maxSoakGap || s.now.Before(seen.lookedAt) {
		*seen = soak{since: s.now, healthySince: map[types.UID]time.Time{}, confirmed: sets.New[types.UID]()}
		s.wakeAfter(minSurveyGap)
	}
	seen.lookedAt, s.run.soakedAt = s.now, s.now
	s.status.Run.SoakingSince = new(metav1.NewTime(seen.since).Rfc3339Copy())
	s.soaking = fmt.Sprintf("The instances of stage %s must stay Healthy for %s", s.status.Stage, s.stage().Soak)
	s.wakeAfter(soakInterval)
	isOver = true
	var unwell *fleetpolicy.Item
	for _, item := range soakers {
		if s.hasSoaked(item) {
			continue
		}
		isOver = false
		s.wakeAfter(s.soakEnd(item).Sub(s.now))
		if unwell == nil && item.Instance.Status.Health != appsv1alpha1.HealthHealthy {
			unwell = item
			s.soaking += fmt.Sprintf(", and ApplicationInstance %s is not Healthy yet", item.Key())
		}
	}
	if !isOver {
		return false, nil
	}
	return s.confirmHealth(ctx, soakers)
}

// confirmHealth asks the server, since a cache that has stood still would show no fault.
func (s *survey) confirmHealth(ctx context.Context, soakers []*fleetpolicy.Item) (isConfirmed bool, err error) {
	for _, item := range soakers {
		if s.run.soak.confirmed.Has(item.Instance.UID) {
			continue
		}
		instance, err := s.readInstance(ctx, item.Key())
		if err != nil {
			return false, err
		}
		// Whatever the cache has yet to see of an instance may hold a lapse.
		if instance == nil || instance.ResourceVersion != item.Instance.ResourceVersion {
			s.wakeAfter(minSurveyGap)
			return false, nil
		}
		s.run.soak.confirmed.Insert(instance.UID)
	}
	return true, nil
}
