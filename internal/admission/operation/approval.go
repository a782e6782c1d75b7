package operation

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/approvalclaim"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// settleApproval records whether the Operation needs a second person, and any
// approval that it has already: from its mandate, or by an approval claim.
func (r *review) settleApproval(ctx context.Context) error {
	if err := r.recordPlanRights(ctx); err != nil {
		return err
	}
	spec := &r.decision.Spec
	r.decision.Admitted.RequiresApproval = r.requiresApproval()
	if given := r.mandate.approval; given != nil {
		approvals := ptr.Deref(spec.Approvals, opsv1alpha1.Approvals{})
		approvals.Decision, approvals.ApprovedBy, approvals.ApprovedAt = given.Decision, given.ApprovedBy, given.ApprovedAt.DeepCopy()
		spec.Approvals = &approvals
		return nil
	}
	if spec.Approvals == nil || spec.Approvals.Claim == "" {
		return nil
	}
	subject := approvalclaim.Subject{Namespace: r.namespace(), Name: r.Operation.Name, Requester: r.decision.Requester.Username}
	return r.approveByClaim(spec.Approvals, subject)
}

// recordPlanRights notes whether the requester of a plan may read what a chart can. A plan needs no
// approval, so without that right it must not run code of the requester's own.
func (r *review) recordPlanRights(ctx context.Context) error {
	facts := r.decision.Admitted.Facts
	if facts[policy.FactPlanOnly] == "" {
		return nil
	}
	for _, who := range r.answerable {
		if allowed, err := r.rights.Holds(ctx, who, access.Right{Verb: "list", Namespace: r.namespace(), Resource: "secrets"}); !allowed {
			return err
		}
	}
	facts[policy.FactListsSecrets] = "true"
	return nil
}

// requiresApproval reports whether the Operation, its template, the namespace's policy or a planned child wants a second person.
func (r *review) requiresApproval() bool {
	// The engine has set this fact from the admitted parameters, which never change.
	if r.decision.Admitted.Facts[policy.FactPlanOnly] != "" {
		return false
	}
	approvals := r.decision.Spec.Approvals
	asked := approvals != nil && ptr.Deref(approvals.Required, false)
	return asked || r.childNeedsApproval || r.template != nil && r.policy.RequiresApproval(r.template.OperationTemplate)
}

// recordDecision stamps who decided on a stored Operation, and keeps its requester from deciding.
func (p *Pipeline) recordDecision(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	approvals, was := r.Object.Spec.Approvals, ptr.Deref(r.Old.Spec.Approvals, opsv1alpha1.Approvals{})
	if approvals == nil {
		return nil
	}
	approvals.ApprovedBy, approvals.ApprovedAt = was.ApprovedBy, was.ApprovedAt
	// Validation refuses a change to a decision that is made.
	if was.Decision != "" {
		return nil
	}
	requester := r.Old.Status.RequestedBy.Username
	switch {
	case approvals.Claim != "" && approvals.Decision != "":
		path := field.NewPath("spec", "approvals", "claim")
		return refusal.Invalid(field.Forbidden(path, "can't be set together with a decision; give one of the two"))
	case approvals.Claim != "":
		return p.approveByClaim(approvals, approvalclaim.Subject{Namespace: r.Old.Namespace, Name: r.Old.Name, Requester: requester})
	case approvals.Decision == "":
		return nil
	}
	given, err := p.approvalPassedOn(ctx, r)
	if err != nil {
		return err
	}
	if given != nil {
		approvals.ApprovedBy, approvals.ApprovedAt = given.ApprovedBy, given.ApprovedAt.DeepCopy()
		return nil
	}
	return p.DecideAsSecondPerson(approvals, r.GetUserInfo(), r.Old.Status.RequestedBy, r.Old.Spec.Type)
}

// DecideAsSecondPerson stamps the caller on a new decision, unless they are the requester. It doesn't check their right to approve.
func (p *Pipeline) DecideAsSecondPerson(approvals *opsv1alpha1.Approvals, caller user.Info, requester *opsv1alpha1.Requester,
	operationType opsv1alpha1.OperationType,
) error {
	if caller.GetName() == requester.Username {
		return refusal.Forbidden(opsv1alpha1.CauseSelfApproval, "the requester, %q, can't approve or deny their own Operation; "+
			"a second person with the verb approve on operations/%s must", requester.Username, operationType.Subresource())
	}
	p.stampApprover(approvals, caller.GetName())
	return nil
}

func isApproved(op *opsv1alpha1.Operation) bool {
	return op.Spec.Approvals != nil && op.Spec.Approvals.Decision == opsv1alpha1.DecisionApproved
}

func (p *Pipeline) approveByClaim(approvals *opsv1alpha1.Approvals, subject approvalclaim.Subject) error {
	if p.ClaimSecretFile == "" {
		return refusal.Forbidden(opsv1alpha1.CauseApprovalClaimRefused,
			"spec.approvals.claim needs a server with --approval-claim-secret-file; have an approver set spec.approvals.decision instead")
	}
	secret, err := approvalclaim.ReadSecret(p.ClaimSecretFile)
	if err != nil {
		return refusal.Unavailable("the secret for claims can't be read", err)
	}
	approver, err := approvalclaim.Verify(approvals.Claim, secret, subject, p.Clock.Now())
	if err != nil {
		return refusal.Forbidden(opsv1alpha1.CauseApprovalClaimRefused, "spec.approvals.claim %v", err)
	}
	approvals.Decision = opsv1alpha1.DecisionApproved
	p.stampApprover(approvals, approver)
	return nil
}

func (p *Pipeline) stampApprover(approvals *opsv1alpha1.Approvals, approver string) {
	approvals.ApprovedBy, approvals.ApprovedAt = approver, new(metav1.NewTime(p.Clock.Now()).Rfc3339Copy())
}
