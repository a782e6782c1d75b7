// Package fleetoperation checks who writes, approves and deletes a FleetOperation. Each needs the right
// on the Operation's type in all namespaces. Its Operations are admitted by package operation.
package fleetoperation

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type (
	object  = *opsv1alpha1.FleetOperation
	request = rule.Request[object]
)

type rules struct {
	*operation.Pipeline
}

// Plugin returns the plugin with all the rules about FleetOperations.
func Plugin(pipeline *operation.Pipeline) admission.Interface {
	p := rules{pipeline}
	return admission.NewChainHandler(
		rule.Early(p.admitWrite, admission.Create, admission.Update),
		rule.Late(p.authorizeChange, admission.Create, admission.Update, admission.Delete))
}

// admitWrite settles the approval and status.grants, whatever the client sent for them.
func (p rules) admitWrite(ctx context.Context, r request) error {
	freeform.Normalize(r.Object.Spec.Operation.Parameters, nil)
	if r.Old != nil && fleet.SameRequest(r.Object, r.Old) {
		r.Object.Status.Grants = r.Old.Status.Grants
		return p.recordDecision(r)
	}
	if err := clearDecision(ctx, r); err != nil {
		return err
	}
	shape := *r.Object
	if shape.Name == "" && shape.GenerateName != "" {
		// The store generates the name later.
		shape.Name = "generated"
	}
	if errs := opsvalidation.ValidateFleetOperation(&shape); len(errs) > 0 {
		return refusal.Invalid(errs...)
	}
	grants, err := p.checkRequester(ctx, r)
	r.Object.Status.Grants = grants
	return err
}

// checkRequester returns the rights that a new request rests on, once the caller has been found to hold them.
func (p rules) checkRequester(ctx context.Context, r request) (access.Grants, error) {
	spec := &r.Object.Spec
	// A GitOps tool tries each of its objects before it applies any, and Flux applies templates after this kind.
	decision, err := p.AdmitFleetWork(ctx, spec, r.GetUserInfo(), r.IsDryRun() || r.IsApply())
	if err != nil {
		return nil, operation.UnderSpecOperation(err)
	}
	rule.Warn(ctx, decision.Warnings)
	if spec.Operation.Type == opsv1alpha1.TypeBackup && decision.Engine != "" && decision.Engine != opsv1alpha1.EngineVelero {
		rule.Warn(ctx, []string{fmt.Sprintf("engine %s keeps a backup by objects in the tenant's own namespace, "+
			"so a tenant who may delete those can destroy it; with engine velero they can't", decision.Engine)})
	}
	if r.Old != nil && r.Old.Status.Run != nil {
		rule.Warn(ctx, operation.RetentionWarnings("FleetOperation", spec.Retention, r.Old.Spec.Retention))
	}
	return decision.Grants, nil
}
