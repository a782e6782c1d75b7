package fleetoperation

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var decisionPath = field.NewPath("spec", "approvals", "decision")

// recordDecision is for an update that leaves the request as it is. A decision that is made stays, also if the update leaves it out.
func (p rules) recordDecision(r request) error {
	spec, was := &r.Object.Spec, ptr.Deref(r.Old.Spec.Approvals, opsv1alpha1.Approvals{})
	if spec.Approvals == nil && was.Decision == "" {
		return nil
	}
	approvals := ptr.Deref(spec.Approvals, opsv1alpha1.Approvals{})
	spec.Approvals = &approvals
	approvals.Decision = cmp.Or(approvals.Decision, was.Decision)
	approvals.ApprovedBy, approvals.ApprovedAt = was.ApprovedBy, was.ApprovedAt
	switch {
	case was.Decision != "":
		fix := fmt.Sprintf("%q has already decided %s; to stop the work, set spec.cancel", was.ApprovedBy, was.Decision)
		return refusal.Invalid(fieldcheck.Immutable(approvals.Decision, was.Decision, decisionPath, fix)...)
	case approvals.Decision == "":
		return nil
	}
	return p.DecideAsSecondPerson(&approvals, r.GetUserInfo(), r.Old.Status.RequestedBy, spec.Operation.Type)
}

// clearDecision is for a new request, which nobody has approved yet.
func clearDecision(ctx context.Context, r request) error {
	approvals := r.Object.Spec.Approvals
	var was opsv1alpha1.ApprovalDecision
	if r.Old != nil {
		was = fleet.Decision(r.Old)
	}
	if sent := fleet.Decision(r.Object); sent != "" && sent != was {
		return refusal.Invalid(field.Forbidden(decisionPath,
			"can't be given by whoever writes the request; a second person sets it afterwards"))
	}
	if was == opsv1alpha1.DecisionApproved {
		rule.Warn(ctx, []string{fmt.Sprintf("this edit clears the approval that %q gave", r.Old.Spec.Approvals.ApprovedBy)})
	}
	if approvals != nil {
		approvals.Decision, approvals.ApprovedBy, approvals.ApprovedAt = "", "", nil
	}
	return nil
}
