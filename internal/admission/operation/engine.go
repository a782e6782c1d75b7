package operation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/instance"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// checkParameters holds the parameters to the template, and adds what the template fixes.
func (r *review) checkParameters(context.Context) error {
	if r.template == nil {
		return nil
	}
	spec, admitted := &r.decision.Spec, &r.decision.Admitted
	builtIn, missing := r.Catalog.For(spec.Type, spec.Engine)
	if missing != nil {
		return refusal.Invalid(missing)
	}
	resolved, errs := r.Catalog.Resolve(r.template.OperationTemplate, spec)
	if len(errs) > 0 {
		return refusal.Invalid(errs...)
	}
	spec.Timeout = cmp.Or(spec.Timeout, r.template.Spec.Timeout, builtIn.Timeout)
	admitted.Parameters, admitted.Timeout, admitted.Exclusive = resolved.Merged, spec.Timeout, r.template.Spec.Exclusive
	r.engine, r.supplied = builtIn.Engine, resolved.Supplied
	if r.isFleetBackup() && spec.Engine == opsv1alpha1.EngineVelero {
		return scopeToApplication(admitted)
	}
	return nil
}

// askEngine checks what only the engine knows: the rights that the parameters need,
// the children that the work may create, and what it would make of the target.
func (r *review) askEngine(ctx context.Context) error {
	if r.template == nil {
		return nil
	}
	target := policy.Released(r.targetOrStandIn())
	answer, err := r.engine.Admit(ctx, engines.Request{
		Operation: r.draft(), Target: target, Supplied: r.supplied, Reader: engineReader{r},
		ControllerNamespace: r.ControllerNamespace, RetainVolumesFor: r.policy.RetainVolumesFor(),
	})
	if apierrors.IsInvalid(err) {
		return err
	} else if err != nil {
		// The server's own lack of a right, or of an object, says nothing about the request.
		return refusal.Unavailable(fmt.Sprintf("engine %s can't check the parameters", r.engine.Name()), err)
	}
	r.decision.Admitted.WholeNamespace, r.decision.Admitted.Facts = answer.WholeNamespace, answer.Facts

	childRights, err := r.planChildren(ctx, answer.Children)
	if err != nil {
		return err
	}
	for _, right := range slices.Concat(answer.Rights, childRights) {
		path := right.Field.String()
		if err := r.require(ctx, access.Need{Right: right.ResourceAttributes, By: path, Field: path}); err != nil {
			return err
		}
	}
	// The rest of an answer about a stand-in says nothing about the real target.
	if r.target == nil {
		return nil
	}
	if len(answer.Errors) > 0 {
		return refusal.Invalid(answer.Errors...)
	}
	if refused := answer.Refusal; refused != nil {
		if !r.Tolerate.TargetState {
			return refused
		}
		r.warn("a tick would create no Operation now: %v", refused)
	}
	var policyWarnings []string
	if answer.Becomes != nil {
		var override instance.Override
		switch {
		case r.mandate.takesBack:
			override = func(access.Need) error { return nil }
		case answer.Reverts:
			override = func(need access.Need) error { return r.require(ctx, need) }
		}
		if policyWarnings, err = instance.CheckChange(ctx, r.Reader, answer.Becomes, target, override); err != nil {
			return err
		}
	}
	r.decision.Warnings = slices.Concat(r.decision.Warnings, policyWarnings, answer.Warnings)
	return nil
}

// checkDeletionPolicy lets the engine refuse a new deletionPolicy that it couldn't honour.
func (p *Pipeline) checkDeletionPolicy(_ context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	spec, admitted := &r.Object.Spec, r.Old.Status.Admitted
	builtIn, missing := p.Catalog.For(spec.Type, spec.Engine)
	if spec.DeletionPolicy == r.Old.Spec.DeletionPolicy || admitted == nil || missing != nil || builtIn.Validate == nil {
		return nil
	}
	errs := builtIn.Validate(spec, admitted.Parameters)
	return refusal.Invalid(slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Field != "spec.deletionPolicy" })...)
}
