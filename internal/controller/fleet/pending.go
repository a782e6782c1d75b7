package fleet

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func isPending(op *opsv1alpha1.Operation) bool {
	return op.Status.Phase == opsv1alpha1.PhasePending
}

// cancel cancels the unfinished Operations that are unwanted, and reports whether all those have ended. A rollback is always wanted.
func (r *Reconciler) cancel(
	ctx context.Context, m *memory, ops []*opsv1alpha1.Operation, isUnwanted func(*opsv1alpha1.Operation) bool,
) (haveEnded bool, err error) {
	haveEnded = true
	for _, op := range ops {
		if op.Status.Phase.Terminal() || fleetpolicy.IsRollback(op) || !isUnwanted(op) {
			continue
		}
		haveEnded = false
		if op.Spec.CancelRequested() {
			continue
		}
		cancelled := op.DeepCopy()
		cancelled.Spec.Cancel = new(true)
		// The lock spares one that has started since it was read. Its change causes another pass.
		switch err := r.client.Patch(ctx, cancelled, client.MergeFromWithOptions(op, client.MergeFromWithOptimisticLock{})); {
		case err == nil:
			m.ledger.note(cancelled)
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			return false, operationError("cancelling", op, err)
		}
	}
	return haveEnded, nil
}

// passOnApproval approves the Operations that were created before their FleetOperation was approved. The server names the approver.
func (s *survey) passOnApproval(ctx context.Context) error {
	if fleetpolicy.Decision(s.fleet) != opsv1alpha1.DecisionApproved {
		return nil
	}
	for _, op := range s.ops {
		approvals := ptr.Deref(op.Spec.Approvals, opsv1alpha1.Approvals{})
		awaitsApproval := isPending(op) && op.ApprovalRequired() && approvals.Decision == "" && !op.Spec.CancelRequested()
		if !awaitsApproval || s.run.unapprovable.Has(op.UID) {
			continue
		}
		approved := op.DeepCopy()
		approvals.Decision = opsv1alpha1.DecisionApproved
		approved.Spec.Approvals = &approvals
		switch err := s.client.Patch(ctx, approved, client.MergeFromWithOptions(op, client.MergeFromWithOptimisticLock{})); {
		case err == nil:
			s.memory.ledger.note(approved)
		case refusal.Final(err):
			s.run.unapprovable.Insert(op.UID)
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			return operationError("approving", op, err)
		}
	}
	return nil
}
