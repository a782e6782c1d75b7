package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const rollbackRetry = 2 * time.Second

// rollbacks returns the rollbacks by the namespace and name of the Upgrade that each takes back.
func (s *survey) rollbacks() map[types.NamespacedName]*opsv1alpha1.Operation {
	rollbacks := map[types.NamespacedName]*opsv1alpha1.Operation{}
	for _, op := range s.ops {
		if fleetpolicy.IsRollback(op) {
			rollbacks[types.NamespacedName{Namespace: op.Namespace, Name: op.Annotations[opsv1alpha1.RollsBackAnnotation]}] = op
		}
	}
	return rollbacks
}

// rollBack creates a rollback for each of the run's Upgrades that has failed its soak.
// An error doesn't end the survey, which has a halt to store. It is kept in owedRollbacks.
func (s *survey) rollBack(ctx context.Context) {
	s.owedRollbacks = map[types.UID]error{}
	rollbacks := s.rollbacks()
	for _, op := range s.ops {
		hasFailedSoak := op.Spec.Type == opsv1alpha1.TypeUpgrade && op.Annotations[opsv1alpha1.SoakFailedAnnotation] != ""
		if !hasFailedSoak || !s.isOfThisRun(op) || rollbacks[client.ObjectKeyFromObject(op)] != nil || s.run.noRollback[op.UID] != "" {
			continue
		}
		obstacle, err := s.createRollback(ctx, op)
		if s.run.noRollback[op.UID] = obstacle; err != nil {
			s.owedRollbacks[op.UID] = err
			s.wakeAfter(rollbackRetry)
		}
	}
}

// createRollback returns why there can be none, or nothing.
func (s *survey) createRollback(ctx context.Context, upgrade *opsv1alpha1.Operation) (obstacle string, err error) {
	instance, err := s.readInstance(ctx, fleetpolicy.TargetOf(upgrade))
	if err != nil {
		return "", err
	} else if instance == nil || instance.UID != upgrade.Status.Admitted.TargetUID {
		return "it has been deleted", nil
	}
	revision, obstacle := revisionBefore(instance, upgrade)
	if err := s.markFailedVersion(ctx, instance, fleetpolicy.VersionOf(upgrade).Version); err != nil || obstacle != "" {
		return obstacle, err
	}
	rollback := fleetpolicy.RollbackFor(s.fleet, upgrade, revision)
	refused, err := s.createOnce(ctx, s.memory, rollback)
	if refused != nil {
		return oneline.Of(refused.Error(), maxMessage/2), nil
	} else if err == nil {
		s.ops = append(s.ops, rollback)
	}
	return "", err
}

// revisionBefore returns the revision that an Upgrade has replaced, which after stops is the last stop.
func revisionBefore(instance *appsv1alpha1.ApplicationInstance, upgrade *opsv1alpha1.Operation) (number int64, obstacle string) {
	revisions := instance.Status.Revisions
	if len(revisions) == 0 || revisions[len(revisions)-1].Operation != upgrade.Name {
		return 0, "its chart or values have been changed since"
	}
	for _, revision := range slices.Backward(revisions[:len(revisions)-1]) {
		if revision.Outcome == appsv1alpha1.RevisionDeployed {
			return revision.Number, ""
		}
	}
	return 0, "no earlier revision of it has been deployed"
}

// markFailedVersion keeps later runs and schedules from trying the version again, since its revision says Deployed.
func (s *survey) markFailedVersion(ctx context.Context, instance *appsv1alpha1.ApplicationInstance, version string) error {
	if version == "" || policy.HasEverFailed(instance, version) {
		return nil
	}
	marked := instance.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, policy.FailedVersionsAnnotation, policy.WithFailedVersion(instance, version))
	// A refusal is no reason to hold up the rollback.
	if err := s.client.Patch(ctx, marked, client.MergeFrom(instance)); err != nil && !refusal.Final(err) {
		return fmt.Errorf("noting the failed version on ApplicationInstance %s/%s: %w", instance.Namespace, instance.Name, err)
	}
	return nil
}

// describeRollback returns a sentence to follow the cause of a failed soak. The rollback may be nil.
func (s *survey) describeRollback(upgrade, rollback *opsv1alpha1.Operation) string {
	switch obstacle := s.run.noRollback[upgrade.UID]; {
	case rollback == nil && obstacle != "":
		return " It is not rolled back: " + obstacle
	case s.owedRollbacks[upgrade.UID] != nil:
		return " Its rollback is being tried again, after an error in " + oneline.Of(s.owedRollbacks[upgrade.UID].Error(), maxMessage/2)
	case rollback == nil:
		return ""
	case !rollback.Status.Phase.Terminal():
		return fmt.Sprintf(" Operation %s is rolling it back.", rollback.Name)
	case rollback.Status.Phase == opsv1alpha1.PhaseSucceeded:
		return fmt.Sprintf(" Operation %s has rolled it back.", rollback.Name)
	}
	return fmt.Sprintf(" It is not rolled back: Operation %s ended %s.", rollback.Name, rollback.Status.Phase)
}
