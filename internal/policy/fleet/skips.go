package fleet

import (
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons for which a run skips an instance. An Upgrade also skips for policy.ReasonCapabilityMissing.
const (
	SkipBeingDeleted        = "BeingDeleted"
	SkipOperationUnfinished = "OperationUnfinished"
	SkipCancelled           = "Cancelled"
	SkipDenied              = "Denied"

	// Only an Upgrade skips for these.
	SkipUpToDate         = "UpToDate"
	SkipNoCatalogEntry   = "NoCatalogEntry"
	SkipGitOpsOwned      = "GitOpsOwned"
	SkipVersionHasFailed = "VersionHasFailed"
	SkipVersionUntried   = "VersionUntried"
	SkipPlaceholder      = "Placeholder"
	SkipSuspended        = "Suspended"
	SkipStopped          = "Stopped"
	SkipEditHeld         = "EditHeld"
	SkipNotReady         = "NotReady"
)

func skip(reason, format string, args ...any) *policy.Refusal {
	return &policy.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// judge fills in an item's versions, and whether it is skipped.
func (p *planner) judge(item *Item) {
	if p.upgrade != nil {
		item.From, item.To = p.upgrade.versions(item)
	}
	op, earlier := item.Operation, p.unfinished[item.Key()]
	switch {
	case op != nil && op.Status.Phase == opsv1alpha1.PhaseCancelled && policy.Denied(op):
		item.Skip = skip(SkipDenied, "an approver denied its Operation")
	case op != nil && op.Status.Phase == opsv1alpha1.PhaseCancelled:
		item.Skip = skip(SkipCancelled, "its Operation was cancelled")
	case op != nil:
		isWaitingUpgrade := p.upgrade != nil && op.Status.Phase == opsv1alpha1.PhasePending && item.Instance != nil
		item.IsObsolete = isWaitingUpgrade && (item.Instance.Spec.Stopped || hasReached(item.Instance, item.To))
	case p.world.Refusals[item.Key()] != nil:
		item.Skip = p.world.Refusals[item.Key()]
	case item.Instance.DeletionTimestamp != nil || p.namespaces[item.Namespace].DeletionTimestamp != nil:
		item.Skip = skip(SkipBeingDeleted, "it is being deleted")
	case earlier != nil:
		item.Skip = skip(SkipOperationUnfinished, "Operation %s of an earlier run has not finished", earlier.Name)
	case p.upgrade != nil:
		item.Skip = p.upgrade.skip(item, p.fleet.Status.FailedVersions)
	}
}
