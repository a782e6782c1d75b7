package policy

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// FactPlanOnly is the key in status.admitted.facts that marks an Upgrade which only computes its plan.
const FactPlanOnly = "planOnly"

// FactListsSecrets marks a planOnly Upgrade whose requester was allowed to list the namespace's Secrets.
const FactListsSecrets = "listsSecrets"

// MaxWaitingPlans is how many of a namespace's Upgrades that need approval have a plan at one time. The oldest come first.
const MaxWaitingPlans = 50

// IsPlanOnly reports whether an Operation was admitted to compute a plan and change nothing.
// It waits for nothing, holds up nothing, and doesn't count as an upgrade.
func IsPlanOnly(operation *opsv1alpha1.Operation) bool {
	return operation.Status.Admitted != nil && operation.Status.Admitted.Facts[FactPlanOnly] != ""
}

// WantsPlan reports whether an Operation is due a plan that is current. That is so for a planOnly
// Upgrade until it has ended, and for one that needs approval until it starts.
func WantsPlan(operation *opsv1alpha1.Operation) bool {
	isEnding := operation.Spec.CancelRequested() || operation.DeletionTimestamp != nil || Denied(operation) || Restored(operation)
	switch {
	case operation.Spec.Type != opsv1alpha1.TypeUpgrade || operation.Status.Admitted == nil || isEnding:
		return false
	case IsPlanOnly(operation):
		return !operation.Status.Phase.Terminal()
	}
	return operation.Status.Phase == opsv1alpha1.PhasePending && operation.ApprovalRequired()
}

// HasTurnForPlan reports whether an Operation that wants a plan is within MaxWaitingPlans, given its namespace's unfinished ones.
func HasTurnForPlan(operation *opsv1alpha1.Operation, unfinished []*opsv1alpha1.Operation) bool {
	ahead := 0
	for _, other := range unfinished {
		if WantsPlan(other) && !IsPlanOnly(other) && CompareAge(other, operation) < 0 {
			ahead++
		}
	}
	return IsPlanOnly(operation) || ahead < MaxWaitingPlans
}

// HasCredentials reports whether values hold a string that looks like a credential.
func HasCredentials(values freeform.Object) bool {
	return len(inlineSecrets(values, inlinePath)) > 0
}
