// Package operationdefaults prepares a new Operation for the other rules: it checks the
// shape, finds the target, settles the engine and the template, and records the caller.
package operationdefaults

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type operation = *opsv1alpha1.Operation

var (
	enginePath   = field.NewPath("spec", "engine")
	templatePath = field.NewPath("spec", "template")
)

type plugin struct {
	reader  lookup.Reader
	catalog *templates.Catalog
}

// New returns the plugin.
func New(reader lookup.Reader, catalog *templates.Catalog) admission.MutationInterface {
	return rule.Early(plugin{reader, catalog}.admit, admission.Create)
}

func (p plugin) admit(ctx context.Context, r rule.Request[operation]) error {
	op := r.Object
	op.Status = opsv1alpha1.OperationStatus{RequestedBy: access.Record(r.GetUserInfo())}
	if approvals := op.Spec.Approvals; approvals != nil {
		approvals.ApprovedBy, approvals.ApprovedAt = "", nil
	}
	freeform.Normalize(op.Spec.Parameters, nil)
	if errs := opsvalidation.ValidateOperation(named(op)); len(errs) > 0 {
		return r.Invalid(errs...)
	}

	var errs field.ErrorList
	target, err := p.reader.Instance(ctx, op.Namespace, op.Spec.TargetRef.Name)
	targetPath := field.NewPath("spec", "targetRef", "name")
	switch {
	case apierrors.IsNotFound(err):
		errs = append(errs, field.Invalid(targetPath, op.Spec.TargetRef.Name,
			fmt.Sprintf("no such ApplicationInstance is found in namespace %q; create it first", op.Namespace)))
	case err != nil:
		return err
	case target.DeletionTimestamp != nil:
		errs = append(errs, field.Invalid(targetPath, target.Name, "the ApplicationInstance is being deleted"))
	}

	switch {
	case op.Spec.Template != "":
		templateErrs, err := p.followTemplate(ctx, &op.Spec)
		if err != nil {
			return err
		}
		errs = append(errs, templateErrs...)
	case op.Spec.Engine != "":
		errs = append(errs, p.pickTemplate(&op.Spec)...)
	case target != nil:
		listed := p.listedEngines(target, op.Spec.Type)
		annotation := op.Spec.Type.CapabilityAnnotation()
		switch len(listed) {
		case 0:
			return r.Forbid("ApplicationInstance %q declares no engine for %s; name one in its annotation %s", target.Name, op.Spec.Type, annotation)
		case 1:
			op.Spec.Engine = opsv1alpha1.OperationEngine(listed[0])
			errs = append(errs, p.pickTemplate(&op.Spec)...)
		default:
			errs = append(errs, field.Required(enginePath, fmt.Sprintf("the target declares several engines for %s; choose one of %q", op.Spec.Type, listed)))
		}
	}
	if len(errs) > 0 {
		return r.Invalid(errs...)
	}
	op.Status.Admitted = &opsv1alpha1.Admitted{TargetUID: target.UID}
	return nil
}

// named stands in for the name that the store has yet to generate.
func named(op operation) operation {
	copied := *op
	if copied.Name == "" && copied.GenerateName != "" {
		copied.Name = "generated"
	}
	return &copied
}

func (p plugin) followTemplate(ctx context.Context, spec *opsv1alpha1.OperationSpec) (field.ErrorList, error) {
	template, err := p.reader.Template(ctx, spec.Template)
	if apierrors.IsNotFound(err) {
		all, err := p.reader.Templates(ctx)
		var names []string
		for _, other := range all {
			if other.Spec.Type == spec.Type {
				names = append(names, other.Name)
			}
		}
		return field.ErrorList{field.NotSupported(templatePath, spec.Template, names)}, err
	} else if err != nil {
		return nil, err
	}
	var errs field.ErrorList
	if spec.Type != template.Spec.Type {
		errs = append(errs, field.Invalid(templatePath, spec.Template, fmt.Sprintf("is for type %s, but spec.type is %s", template.Spec.Type, spec.Type)))
	}
	if spec.Engine != "" && spec.Engine != template.Spec.Engine {
		errs = append(errs, field.Invalid(enginePath, spec.Engine, fmt.Sprintf("template %q runs on %s; use that, or leave the engine out", spec.Template, template.Spec.Engine)))
	}
	spec.Engine = template.Spec.Engine
	return errs, nil
}

func (p plugin) pickTemplate(spec *opsv1alpha1.OperationSpec) field.ErrorList {
	builtIn, err := p.catalog.For(spec.Type, spec.Engine)
	if err != nil {
		return field.ErrorList{err}
	}
	spec.Template = builtIn.Name
	return nil
}

// listedEngines prefers the type's own annotation to those that only allow an engine as well.
func (p plugin) listedEngines(target *appsv1alpha1.ApplicationInstance, operationType opsv1alpha1.OperationType) []string {
	listed := policy.Listed(target, operationType.CapabilityAnnotation())
	if len(listed) > 0 {
		return listed
	}
	for _, builtIn := range p.catalog.BuiltIns() {
		if engine := builtIn.Engine.Name(); builtIn.Type == operationType && policy.CheckCapability(target, operationType, engine, builtIn.Capability) == nil {
			listed = append(listed, string(engine))
		}
	}
	return listed
}
