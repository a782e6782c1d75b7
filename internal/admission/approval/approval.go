// Package approval records who decided on an Operation, and keeps the requester from deciding.
package approval

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/approvalclaim"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

type plugin struct {
	secretFile string
	clock      clock.PassiveClock
}

// New returns the plugin. Without a secretFile it accepts no claims. The file is read
// for each claim, so the secret can be replaced without a restart.
func New(secretFile string, clock clock.PassiveClock) admission.Interface {
	return rule.Early(plugin{secretFile, clock}.admit, admission.Create, admission.Update)
}

func (p plugin) admit(_ context.Context, r rule.Request[operation]) error {
	approvals := r.Object.Spec.Approvals
	if approvals == nil {
		return nil
	}
	// On create, an approver can only have come from the parent.
	stored, was := r.Object, opsv1alpha1.Approvals{Decision: approvals.Decision}
	if r.Old != nil {
		stored, was = r.Old, ptr.Deref(r.Old.Spec.Approvals, opsv1alpha1.Approvals{})
		approvals.ApprovedBy, approvals.ApprovedAt = was.ApprovedBy, was.ApprovedAt
	}
	// Validation refuses a change to a decision that is made.
	if was.Decision != "" {
		return nil
	}

	requester := stored.Status.RequestedBy.Username
	switch {
	case approvals.Claim != "" && approvals.Decision != "":
		return r.Invalid(field.Forbidden(field.NewPath("spec", "approvals", "claim"), "can't be set together with a decision; give one of the two"))
	case approvals.Claim != "":
		approver, err := p.verify(r, requester)
		if err != nil {
			return err
		}
		approvals.Decision, approvals.ApprovedBy = opsv1alpha1.DecisionApproved, approver
	case approvals.Decision == "":
		return nil
	case r.GetUserInfo().GetName() == requester:
		return r.Forbid("the requester, %q, can't approve or deny their own Operation; a second person with the verb approve on operations/%s must",
			requester, stored.Spec.Type.Subresource())
	default:
		approvals.ApprovedBy = r.GetUserInfo().GetName()
	}
	approvals.ApprovedAt = new(metav1.NewTime(p.clock.Now()).Rfc3339Copy())
	return nil
}

func (p plugin) verify(r rule.Request[operation], requester string) (string, error) {
	if p.secretFile == "" {
		return "", r.Forbid("spec.approvals.claim needs a server with --approval-claim-secret-file; have an approver set spec.approvals.decision instead")
	}
	secret, err := approvalclaim.ReadSecret(p.secretFile)
	if err != nil {
		return "", refusal.Unavailable("the secret for claims can't be read", err)
	}
	subject := approvalclaim.Subject{Namespace: r.GetNamespace(), Name: r.GetName(), Requester: requester}
	approver, err := approvalclaim.Verify(r.Object.Spec.Approvals.Claim, secret, subject, p.clock.Now())
	if err != nil {
		return "", r.Forbid("spec.approvals.claim %w", err)
	}
	return approver, nil
}
