package operation

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

var (
	targetPath   = field.NewPath("spec", "targetRef", "name")
	enginePath   = field.NewPath("spec", "engine")
	templatePath = field.NewPath("spec", "template")
)

// resolve checks the Operation's shape, finds its target, and settles its engine and template.
func (r *review) resolve(ctx context.Context) error {
	spec := &r.decision.Spec
	if approvals := spec.Approvals; approvals != nil {
		approvals.ApprovedBy, approvals.ApprovedAt = "", nil
	}
	freeform.Normalize(spec.Parameters, nil)
	shape := opsv1alpha1.Operation{ObjectMeta: r.Operation.ObjectMeta, Spec: *spec}
	if shape.Name == "" && shape.GenerateName != "" {
		// The store generates the name later.
		shape.Name = "generated"
	}
	if errs := opsvalidation.ValidateOperation(&shape); len(errs) > 0 {
		return refusal.Invalid(errs...)
	}
	targetErrs, err := r.findTarget(ctx)
	if err != nil {
		return err
	}
	templateErrs, err := r.findTemplate(ctx)
	if err != nil {
		return err
	}
	return refusal.Invalid(slices.Concat(targetErrs, templateErrs)...)
}

// TemplateName returns the template that an Operation would follow, or "" if that can't be told.
func (p *Pipeline) TemplateName(ctx context.Context, op *opsv1alpha1.Operation) (string, error) {
	return p.newReview(Request{Operation: op}).templateName(ctx)
}

func (r *review) templateName(ctx context.Context) (string, error) {
	if err := r.resolve(ctx); err != nil && refusal.Own(err) == nil {
		return "", err
	}
	return r.decision.Spec.Template, nil
}

func (r *review) findTarget(ctx context.Context) (field.ErrorList, error) {
	if r.checksFleetWriter() {
		return nil, nil
	}
	if r.NewTarget != nil {
		r.target, r.decision.Admitted.TargetUID = r.NewTarget, r.NewTarget.UID
		return nil, nil
	}
	name := r.decision.Spec.TargetRef.Name
	target, err := r.Reader.Instance(ctx, r.namespace(), name)
	switch {
	case apierrors.IsNotFound(err) && r.Tolerate.MissingTarget:
		r.warn("ApplicationInstance %q doesn't exist yet, so what depends on it is not checked; it must be created first", name)
		return nil, nil
	case apierrors.IsNotFound(err):
		detail := fmt.Sprintf("no such ApplicationInstance is found in namespace %q; create it first", r.namespace())
		return field.ErrorList{field.Invalid(targetPath, name, detail)}, nil
	case err != nil:
		return nil, err
	}
	r.target, r.decision.Admitted.TargetUID = target, target.UID
	if target.DeletionTimestamp != nil {
		return field.ErrorList{field.Invalid(targetPath, name, "the ApplicationInstance is being deleted")}, nil
	}
	return nil, nil
}

// findTemplate takes the template that the spec names, or else the built-in one of the
// engine that the spec names, or else that of the one engine that the target declares.
func (r *review) findTemplate(ctx context.Context) (field.ErrorList, error) {
	spec := &r.decision.Spec
	switch {
	case spec.Template != "":
		return r.followTemplate(ctx)
	case spec.Engine != "" && (policy.DeploysEdit(r.Operation) || fleet.IsRollback(r.Operation)):
		return r.findTemplateOfEdit(ctx)
	case spec.Engine != "":
		return r.useBuiltIn(spec.Engine), nil
	case r.isFleetBackup():
		// Only Velero keeps a backup where its tenant can't reach it, so the target has no say.
		return r.useBuiltIn(opsv1alpha1.EngineVelero), nil
	case r.target == nil:
		return r.useOnlyBuiltIn(), nil
	}
	switch declared := r.declaredEngines(); len(declared) {
	case 0:
		return r.useOnlyBuiltIn(), r.tolerateCapability(refusal.Forbidden(opsv1alpha1.CauseCapabilityMissing,
			"ApplicationInstance %q declares no engine for %s; name one in its annotation %s",
			r.target.Name, spec.Type, spec.Type.CapabilityAnnotation()))
	case 1:
		return r.useBuiltIn(opsv1alpha1.OperationEngine(declared[0])), nil
	default:
		detail := fmt.Sprintf("the target declares several engines for %s; choose one of %q", spec.Type, declared)
		return field.ErrorList{field.Required(enginePath, detail)}, nil
	}
}

func (r *review) followTemplate(ctx context.Context) (field.ErrorList, error) {
	spec := &r.decision.Spec
	template, err := r.Reader.Template(ctx, spec.Template)
	switch {
	case apierrors.IsNotFound(err) && r.Tolerate.MissingTemplate && !templates.Reserved(spec.Template):
		r.warn("OperationTemplate %q doesn't exist yet, so the parameters are not checked; no Operation can be created until it does",
			spec.Template)
		return nil, nil
	case apierrors.IsNotFound(err):
		names, err := r.templateNames(ctx)
		return field.ErrorList{field.NotSupported(templatePath, spec.Template, names)}, err
	case err != nil:
		return nil, err
	}
	var errs field.ErrorList
	if spec.Type != template.Spec.Type {
		detail := fmt.Sprintf("is for type %s, but spec.type is %s", template.Spec.Type, spec.Type)
		errs = append(errs, field.Invalid(templatePath, spec.Template, detail))
	}
	if spec.Engine != "" && spec.Engine != template.Spec.Engine {
		detail := fmt.Sprintf("template %q runs on %s; use that, or leave the engine out", spec.Template, template.Spec.Engine)
		errs = append(errs, field.Invalid(enginePath, spec.Engine, detail))
	}
	spec.Engine, r.template = template.Spec.Engine, &template
	return errs, nil
}

// templateNames lists the templates of the Operation's type.
func (r *review) templateNames(ctx context.Context) ([]string, error) {
	known, err := r.Reader.Templates(ctx)
	var names []string
	for _, template := range known {
		if template.Spec.Type == r.decision.Spec.Type {
			names = append(names, template.Name)
		}
	}
	return names, err
}

func (r *review) useBuiltIn(engine opsv1alpha1.OperationEngine) field.ErrorList {
	spec := &r.decision.Spec
	builtIn, err := r.Catalog.For(spec.Type, engine)
	if err != nil {
		return field.ErrorList{err}
	}
	spec.Engine, spec.Template, r.template = engine, builtIn.Name, asTemplate(builtIn)
	return nil
}

// useOnlyBuiltIn settles the engine without the target's help, if the type has only one.
func (r *review) useOnlyBuiltIn() field.ErrorList {
	builtIns := r.builtInsOf(r.decision.Spec.Type)
	if len(builtIns) != 1 {
		return nil
	}
	return r.useBuiltIn(builtIns[0].Engine.Name())
}

func (r *review) builtInsOf(operationType opsv1alpha1.OperationType) []*templates.BuiltIn {
	return slices.DeleteFunc(slices.Clone(r.Catalog.BuiltIns()), func(builtIn *templates.BuiltIn) bool {
		return builtIn.Type != operationType
	})
}

func asTemplate(builtIn *templates.BuiltIn) *lookup.Template {
	return &lookup.Template{OperationTemplate: builtIn.Object, Capability: builtIn.Capability}
}

// declaredEngines returns the engines in the target's annotation for the type. If that
// has none, it returns those that the target declares in a template's other annotation.
func (r *review) declaredEngines() []string {
	operationType := r.decision.Spec.Type
	declared := policy.Listed(r.target, operationType.CapabilityAnnotation())
	if len(declared) > 0 {
		return declared
	}
	for _, builtIn := range r.builtInsOf(operationType) {
		engine := builtIn.Engine.Name()
		if policy.CheckCapability(r.target, operationType, engine, builtIn.Capability) == nil {
			declared = append(declared, string(engine))
		}
	}
	return declared
}
