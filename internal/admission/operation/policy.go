package operation

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/audit"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// namespacePolicy is the policy on a namespace's Operations, as a request has read it.
type namespacePolicy struct {
	policy.Namespace
	wasRead bool
	// isFinal is set once reading it again could add nothing.
	isFinal bool
}

// checkGate reads the namespace's policy, and refuses a namespace that isn't open to this API.
func (r *review) checkGate(ctx context.Context) error {
	if !r.policy.wasRead {
		rules, err := lookup.OperationPolicy(ctx, r.Reader, r.namespace())
		if err != nil {
			return err
		}
		r.policy.Namespace, r.policy.wasRead = rules, true
	}
	return rule.FromPolicy(r.policy.CheckGate())
}

// checkPolicy refuses a template that the namespace may not run, or that the target doesn't declare.
func (r *review) checkPolicy(ctx context.Context) error {
	if r.template == nil {
		return nil
	}
	refused := r.policy.CheckOperation(r.targetOrStandIn(), r.template.OperationTemplate, r.template.Capability)
	// The cache may lack a change that allows it. The target's capabilities are current already.
	if refused != nil && refused.Reason != policy.ReasonCapabilityMissing && !r.policy.isFinal {
		rules, err := lookup.OperationPolicy(ctx, r.Reader.Live(), r.namespace())
		if err != nil {
			return err
		}
		r.policy.Namespace, r.policy.isFinal = rules, true
		return r.checkPolicy(ctx)
	}
	err := r.tolerateCapability(rule.FromPolicy(refused))
	if !r.isInquiry {
		verdict := "allow"
		if err != nil {
			verdict = "forbid: " + refused.Reason
		}
		audit.AddAuditAnnotation(ctx, access.AuditPrefix+"policy", verdict)
	}
	return err
}

// tolerateCapability drops a refusal for a missing capability if the request tolerates that, or the target itself is missing.
func (r *review) tolerateCapability(err error) error {
	switch {
	case refusal.Cause(err).Type != opsv1alpha1.CauseCapabilityMissing:
		return err
	case r.target == nil:
		return nil
	case claims.StartsInstance(r.Operation), policy.DeploysEdit(r.Operation):
		// With spec.restoreFrom, or with a guarded edit, the target has asked for it.
		return nil
	case r.mandate.fleet != nil && r.decision.Spec.Type == opsv1alpha1.TypeBackup, r.mandate.takesBack:
		// A tenant can't opt out of the platform's backups, nor of the undoing of an Upgrade that it did allow.
		return nil
	case r.Tolerate.MissingCapability:
		r.warn("this is refused unless the instance is changed first: %v", err)
		return nil
	}
	return err
}

// targetOrStandIn returns the target. While that is missing, it returns a placeholder of its name.
func (r *review) targetOrStandIn() *appsv1alpha1.ApplicationInstance {
	if r.target != nil {
		return r.target
	}
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace(), Name: r.decision.Spec.TargetRef.Name},
		Spec:       appsv1alpha1.ApplicationInstanceSpec{Mode: appsv1alpha1.ModePlaceholder},
	}
}
