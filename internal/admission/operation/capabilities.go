package operation

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Capabilities says for each template whether the caller may run it on a target. It
// runs the stages that don't depend on parameters, and leaves no trace in the audit log or the metric.
func (p *Pipeline) Capabilities(ctx context.Context, target *appsv1alpha1.ApplicationInstance, caller user.Info,
) ([]appsv1alpha1.Capability, error) {
	known, err := p.Reader.Templates(ctx)
	if err != nil {
		return nil, err
	}
	blank := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace}}
	base := p.newReview(Request{Operation: blank, Caller: caller})
	base.target, base.answerable = target, []user.Info{caller}
	// Nothing is refused for good here, so the cached policy serves.
	base.policy.isFinal = true

	capabilities := make([]appsv1alpha1.Capability, 0, len(known))
	for _, template := range known {
		r := base.withTemplate(template.Spec.Type, &template)
		r.Via = "creating an Operation"
		err := r.checkCapability(ctx)
		capability := appsv1alpha1.Capability{
			Template: template.Name, Type: string(template.Spec.Type), Engine: string(template.Spec.Engine), Allowed: err == nil,
		}
		if refused := refusal.Own(err); refused != nil {
			capability.Reason, capability.Message = string(refused.Cause.Type), refused.Cause.Message
			if refused.Cause.Type == opsv1alpha1.CauseRightMissing {
				capability.Reason = policy.ReasonForbidden
			}
		} else if err != nil {
			return nil, err
		}
		capability.RequiresApproval = r.requiresApproval()
		capabilities = append(capabilities, capability)
	}
	return capabilities, nil
}

func (r *review) checkCapability(ctx context.Context) error {
	for _, stage := range stages {
		if !stage.decidesCapability {
			continue
		}
		if err := stage.run(r, ctx); err != nil {
			return err
		}
	}
	return nil
}
