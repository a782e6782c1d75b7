package fleet

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// surplus returns the finished Operations of earlier runs, but for each instance's last that succeeded and last that failed.
// A child Backup goes with its parent. A child Restore stays, since it stands for the volumes that it has replaced.
func (s *survey) surplus() []*opsv1alpha1.Operation {
	if s.run.number <= 1 {
		return nil
	}
	type outcome struct {
		target    types.NamespacedName
		hasFailed bool
	}
	lastRun := map[outcome]int64{}
	for _, op := range s.ops {
		if key := (outcome{fleetpolicy.TargetOf(op), fleetpolicy.CountsAsFailure(op)}); hasOutcome(op) && !fleetpolicy.IsRollback(op) {
			lastRun[key] = max(lastRun[key], fleetpolicy.RunOf(op))
		}
	}
	var surplus []*opsv1alpha1.Operation
	kept := sets.New[types.UID]()
	for _, op := range s.ops {
		run, target := fleetpolicy.RunOf(op), fleetpolicy.TargetOf(op)
		isLast := hasOutcome(op) && (run == lastRun[outcome{target, true}] || run == lastRun[outcome{target, false}])
		isOfUse := run >= s.run.number || isLast && find[appsv1alpha1.ApplicationInstance](s.caches.Instances, target.String()) != nil
		if !isOfUse && s.mayPrune(op) {
			surplus = append(surplus, op)
		} else {
			kept.Insert(op.UID)
		}
	}
	for _, child := range s.memory.ledger.indexed(childKey) {
		if child.Spec.Type == opsv1alpha1.TypeBackup && !kept.Has(policy.ParentUID(child)) && s.mayPrune(child) {
			surplus = append(surplus, child)
		}
	}
	return surplus
}

func hasOutcome(op *opsv1alpha1.Operation) bool {
	return op.Status.Phase == opsv1alpha1.PhaseSucceeded || op.Status.Phase == opsv1alpha1.PhaseFailed
}

// mayPrune is false for an Operation whose deletion would take its backup along.
func (s *survey) mayPrune(op *opsv1alpha1.Operation) bool {
	return op.Status.Phase.Terminal() && op.DeletionTimestamp == nil && op.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete &&
		!s.run.unprunable.Has(op.UID)
}

// prune deletes some of the surplus, and reports whether more is left.
func (r *Reconciler) prune(ctx context.Context, m *memory) (hasMore bool, err error) {
	for range min(writesPerPass, len(m.surplus)) {
		op := m.surplus[0]
		m.surplus = m.surplus[1:]
		// The version stands for the deletionPolicy that was seen.
		unchanged := client.Preconditions{UID: &op.UID, ResourceVersion: &op.ResourceVersion}
		switch err := r.client.Delete(ctx, op.DeepCopy(), unchanged, client.PropagationPolicy(metav1.DeletePropagationBackground)); {
		case refusal.Final(err):
			m.run.unprunable.Insert(op.UID)
		case err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			return false, operationError("deleting", op, err)
		}
	}
	return len(m.surplus) > 0, nil
}
