package operation

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// verb is a verb on a type's subresource, and the part of a write that needs it.
type verb struct {
	name, neededBy string
}

// authorizeChange checks the rights for an update or a deletion. It runs in admission, which
// every route passes: update, patch, apply, delete and deletecollection.
func (p *Pipeline) authorizeChange(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	spec := &r.Old.Spec
	verbs := []verb{{"delete", fmt.Sprintf("deleting %s %q", spec.Type, r.Old.Name)}}
	if r.GetOperation() == admission.Update {
		verbs = verbsToUpdate(r.Object, r.Old)
	}
	auditType(ctx, spec)
	rights := p.Checker.NewSession()
	for _, verb := range verbs {
		right := access.Type(verb.name, rightsNamespace(r.Old), spec.Type, spec.Template)
		need := access.Need{Right: right, By: verb.neededBy + ofFleet(r.Old)}
		if verb.name == "approve" {
			if given, err := p.approvalPassedOn(ctx, r); err != nil {
				return err
			} else if given != nil {
				continue
			}
			// Whoever approves in a namespace decides on all that waits for approval there, but can't deny what doesn't.
			if r.Old.ApprovalRequired() && r.Old.Status.Phase == opsv1alpha1.PhasePending {
				need.Right.Namespace, need.By = r.Old.Namespace, verb.neededBy
			}
		}
		if err := rights.Require(ctx, r.GetUserInfo(), need); err != nil {
			return err
		}
	}
	return nil
}

// verbsToUpdate returns the verbs that an update needs. Any change without a verb of its own needs update.
func verbsToUpdate(op, old *opsv1alpha1.Operation) []verb {
	verbs, unsetsEnding := verbsToEnd(op, old)
	approvals, was := ptr.Deref(op.Spec.Approvals, opsv1alpha1.Approvals{}), ptr.Deref(old.Spec.Approvals, opsv1alpha1.Approvals{})
	newApprovalClaim := approvals.Claim != was.Claim
	// A decision that comes with a new approval claim is the server's own.
	if approvals.Decision != was.Decision && !newApprovalClaim {
		verbs = append(verbs, verb{"approve", "setting spec.approvals.decision"})
	}
	changesSpec := unsetsEnding || newApprovalClaim || !ptr.Equal(approvals.Required, was.Required)
	if changesSpec || rule.ChangesMetadata(op, old) || len(verbs) == 0 && rule.ChangesBookkeeping(op, old) {
		verbs = append(verbs, verb{"update", "this change"})
	}
	return verbs
}

// verbsToEnd returns the verbs for setting the fields that cancel an Operation or arrange its
// deletion. It also reports whether one of those fields changes in the other direction.
func verbsToEnd(op, old *opsv1alpha1.Operation) (verbs []verb, unsets bool) {
	spec, was := &op.Spec, &old.Spec
	for _, row := range []struct {
		changed, sets bool
		verb          verb
	}{
		{
			changed: !ptr.Equal(spec.Cancel, was.Cancel), sets: spec.CancelRequested(),
			verb: verb{"cancel", "setting spec.cancel"},
		},
		{
			changed: spec.DeletionPolicy != was.DeletionPolicy, sets: spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete,
			verb: verb{"delete", "setting spec.deletionPolicy to Delete"},
		},
		{
			changed: !ptr.Equal(spec.TTLSecondsAfterFinished, was.TTLSecondsAfterFinished), sets: spec.TTLSecondsAfterFinished != nil,
			verb: verb{"delete", "setting spec.ttlSecondsAfterFinished"},
		},
		{
			changed: len(rule.Added(op.OwnerReferences, old.OwnerReferences)) > 0, sets: true,
			verb: verb{"delete", "setting an ownerReference"},
		},
		{changed: len(rule.Added(old.OwnerReferences, op.OwnerReferences)) > 0},
	} {
		if row.changed && row.sets {
			verbs = append(verbs, row.verb)
		} else if row.changed {
			unsets = true
		}
	}
	return verbs, unsets
}
