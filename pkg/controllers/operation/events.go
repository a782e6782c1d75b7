package operation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const eventAction = "Reconcile"

// announce emits an Event for a transition that has been stored.
func (r *reconciler) announce(old, op *opsv1alpha1.Operation) {
	tell := func(kind, name string) {
		if condition := meta.FindStatusCondition(op.Status.Conditions, name); condition != nil {
			r.event(op, kind, condition.Reason, condition.Message)
		}
	}
	switch phase, entered := op.Status.Phase, op.Status.Phase != old.Status.Phase; {
	case entered && phase == opsv1alpha1.PhaseRunning:
		r.event(op, corev1.EventTypeNormal, reasonStarted, fmt.Sprintf("%s of %s has started, with engine %s", op.Spec.Type, op.Spec.TargetRef.Name, op.Spec.Engine))
	case entered && phase == opsv1alpha1.PhaseFailed:
		tell(corev1.EventTypeWarning, opsv1alpha1.ConditionFailed)
	case entered:
		tell(corev1.EventTypeNormal, string(phase))
	case stopRequest(old) == nil && stopRequest(op) != nil:
		r.event(op, corev1.EventTypeNormal, reasonStopping, stopRequest(op).Message)
	case policy.BlockedReason(op) == reasonEngineError:
		// The call that failed has sent a warning.
	case policy.BlockedReason(op) != "" && policy.BlockedReason(op) != policy.BlockedReason(old):
		tell(corev1.EventTypeNormal, opsv1alpha1.ConditionBlocked)
	}
}

func (r *reconciler) event(op *opsv1alpha1.Operation, kind, reason, message string) {
	r.events.Eventf(op, nil, kind, reason, eventAction, "%s", clean(message))
}
