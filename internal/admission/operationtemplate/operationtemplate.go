// Package operationtemplate holds a new Operation to its template: whether the namespace and
// the target allow it, its parameters, and the rights that they need. It stamps status.admitted.
package operationtemplate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

type plugin struct {
	reader  lookup.Reader
	catalog *templates.Catalog
	checker *access.Checker
	cluster client.Reader
}

// New returns the plugin. Engines look objects up through cluster.
func New(reader lookup.Reader, catalog *templates.Catalog, checker *access.Checker, cluster client.Reader) admission.Interface {
	p := plugin{reader, catalog, checker, cluster}
	return admission.NewChainHandler(rule.Early(p.admit, admission.Create), rule.Late(p.validateUpdate, admission.Update))
}

// admit reads the template once for all that it decides, so that an edit can't come between.
func (p plugin) admit(ctx context.Context, r rule.Request[operation]) error {
	op, admitted := r.Object, r.Object.Status.Admitted
	template, templateErr := p.reader.Template(ctx, op.Spec.Template)
	target, targetErr := p.reader.Instance(ctx, op.Namespace, op.Spec.TargetRef.Name)
	rules, rulesErr := lookup.OperationPolicy(ctx, p.reader, op.Namespace)
	if err := cmp.Or(templateErr, targetErr, rulesErr); err != nil {
		return err
	}
	builtIn, missing := p.catalog.For(op.Spec.Type, op.Spec.Engine)
	if missing != nil || template.Spec.Type != op.Spec.Type || template.Spec.Engine != op.Spec.Engine || target.UID != admitted.TargetUID {
		return apierrors.NewConflict(r.GetResource().GroupResource(), r.GetName(), errors.New("its template or target has just been replaced; try again"))
	}
	if refusal := rules.CheckOperation(target, template.OperationTemplate, template.Capability); refusal != nil {
		audit.AddAuditAnnotation(ctx, access.AuditPrefix+"policy", "forbid: "+refusal.Reason)
		return r.Forbid("%w", refusal)
	}
	audit.AddAuditAnnotation(ctx, access.AuditPrefix+"policy", "allow")

	resolved, errs := p.catalog.Resolve(template.OperationTemplate, &op.Spec)
	if len(errs) > 0 {
		return r.Invalid(errs...)
	}
	op.Spec.Timeout = cmp.Or(op.Spec.Timeout, template.Spec.Timeout, builtIn.Timeout)
	admitted.Parameters, admitted.Timeout, admitted.Exclusive = resolved.Merged, op.Spec.Timeout, template.Spec.Exclusive
	admitted.RequiresApproval = op.ApprovalRequired() || rules.RequiresApproval(template.OperationTemplate)
	return p.askEngine(ctx, r, builtIn.Engine, engines.Request{Operation: op, Target: target, Supplied: resolved.Supplied, Reader: p.cluster})
}

func (p plugin) askEngine(ctx context.Context, r rule.Request[operation], engine engines.Engine, question engines.Request) error {
	answer, err := engine.Admit(ctx, question)
	if apierrors.IsInvalid(err) {
		return err
	} else if err != nil {
		// The server's own lack of a right, or of an object, is no verdict on the request.
		return refusal.Unavailable(fmt.Sprintf("engine %s can't check the parameters", engine.Name()), err)
	}
	users, err := p.checker.Answerable(ctx, r.GetUserInfo(), r.Object)
	if err != nil {
		return err
	}
	if len(answer.Steps) > 0 {
		if err := p.admitSteps(ctx, r, question.Target, &answer); err != nil {
			return err
		}
	}
	for _, right := range answer.Rights {
		if err := p.checker.Require(ctx, r, users, right.ResourceAttributes, right.Field.String()+" needs"); err != nil {
			return err
		}
	}
	if len(answer.Errors) > 0 {
		return r.Invalid(answer.Errors...)
	}
	if answer.Becomes != nil {
		if err := rule.JudgeInstance(ctx, p.reader, r, answer.Becomes, question.Target); err != nil {
			return err
		}
	}
	for _, text := range answer.Warnings {
		warning.AddWarning(ctx, "", text)
	}
	r.Object.Status.Admitted.WholeNamespace, r.Object.Status.Admitted.Facts = answer.WholeNamespace, answer.Facts
	return nil
}

// validateUpdate lets the engine refuse a deletionPolicy that it couldn't honour.
func (p plugin) validateUpdate(_ context.Context, r rule.Request[operation]) error {
	spec := &r.Object.Spec
	builtIn, missing := p.catalog.For(spec.Type, spec.Engine)
	if spec.DeletionPolicy == r.Old.Spec.DeletionPolicy || missing != nil || builtIn.Validate == nil {
		return nil
	}
	errs := builtIn.Validate(spec, r.Old.Status.Admitted.Parameters)
	return r.Invalid(slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Field != "spec.deletionPolicy" })...)
}
