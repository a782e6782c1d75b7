package policy

import (
	"cmp"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// restoreNameLabel is what Velero puts on each object that it restores.
const restoreNameLabel = "velero.io/restore-name"

// ReasonStoreRestored is why an Operation has failed that a restored snapshot of the store had caught unfinished.
// It is also why an instance is Blocked that is older than its release.
const ReasonStoreRestored = "StoreRestored"

// NewOperationUID returns a UID that sorts after those made before it (UUID version 7).
// It orders the Operations that were created within one second.
func NewOperationUID() types.UID {
	return types.UID(uuid.Must(uuid.NewV7()).String())
}

// CompareAge orders Operations by creation. One that is only being tried out comes last.
func CompareAge(a, b *opsv1alpha1.Operation) int {
	switch aNew, bNew := a.CreationTimestamp.IsZero(), b.CreationTimestamp.IsZero(); {
	case aNew && !bNew:
		return 1
	case bNew && !aNew:
		return -1
	}
	return cmp.Or(cmp.Compare(a.CreationTimestamp.Unix(), b.CreationTimestamp.Unix()), cmp.Compare(a.UID, b.UID))
}

// ParentUID returns the UID of the Operation that this one is a child of, if any.
func ParentUID(operation *opsv1alpha1.Operation) types.UID {
	return types.UID(operation.Labels[opsv1alpha1.ParentOperationLabel])
}

// Restored reports whether an Operation is a copy that Velero brought back.
func Restored(operation *opsv1alpha1.Operation) bool {
	_, restored := operation.Labels[restoreNameLabel]
	return restored
}

// Finish moves an Operation to a final phase, and leaves no step at work. The caller sets the conditions.
func Finish(status *opsv1alpha1.OperationStatus, phase opsv1alpha1.OperationPhase, now metav1.Time) {
	status.Phase, status.FinishedAt, status.Execution = phase, &now, nil
	for i := range status.Steps {
		switch step := &status.Steps[i]; step.State {
		case opsv1alpha1.StepRunning:
			step.State, step.FinishedAt = opsv1alpha1.StepStopped, &now
		case opsv1alpha1.StepUndoing:
			step.State, step.FinishedAt = opsv1alpha1.StepUndoFailed, &now
		}
	}
}

// Denied reports whether an approver has turned the Operation down.
func Denied(operation *opsv1alpha1.Operation) bool {
	return operation.Spec.Approvals != nil && operation.Spec.Approvals.Decision == opsv1alpha1.DecisionDenied
}

func awaitsApproval(operation *opsv1alpha1.Operation) bool {
	approvals := operation.Spec.Approvals
	return operation.ApprovalRequired() && (approvals == nil || approvals.Decision != opsv1alpha1.DecisionApproved)
}
