package workflow

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (p parameters) templateKind() schema.GroupVersionKind {
	if p.ClusterScope {
		return clusterTemplateKind
	}
	return templateKind
}

// title names the Argo template in a message.
func (p parameters) title() string {
	return p.templateKind().Kind + " " + p.Template
}

func readTemplate(ctx context.Context, reader client.Reader, namespace string, p parameters) (*workflowTemplate, error) {
	key := client.ObjectKey{Name: p.Template}
	if !p.ClusterScope {
		key.Namespace = namespace
	}
	template, err := engines.Get[workflowTemplate](ctx, reader, p.templateKind(), key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", p.title(), err)
	}
	return template, nil
}

// ownAccount returns the ServiceAccount that the template names, unless it is the shared runner.
func (t *workflowTemplate) ownAccount() string {
	if t.Spec.ServiceAccountName == opsv1alpha1.RunnerServiceAccount {
		return ""
	}
	return t.Spec.ServiceAccountName
}

// bind returns the Workflow's arguments. Argo checks none of this: it takes undeclared
// arguments, and an argument replaces its whole declaration, enum included.
func (t *workflowTemplate) bind(operation *opsv1alpha1.Operation, p parameters) ([]argument, field.ErrorList) {
	declared := map[string]declaration{}
	for _, d := range t.Spec.Arguments.Parameters {
		declared[d.Name] = d
	}
	steps := t.survey()
	errs := steps.checkAccounts(p.title())

	var bound []argument
	set := sets.New[string]()
	for _, arg := range slices.Concat(supplied(operation), p.given()) {
		bound = append(bound, arg.argument)
		set.Insert(arg.Name)
		d, known := declared[arg.Name]
		switch {
		case !known && !isSupplied(arg.Name):
			errs = append(errs, field.Forbidden(arg.field, fmt.Sprintf("%s declares no such parameter; %s", p.title(), t.settable())))
		case len(d.Enum) > 0 && !slices.Contains(d.choices(), arg.Value):
			errs = append(errs, field.NotSupported(arg.field, field.OmitValueType{}, d.choices()))
		case steps.expands(arg.Value):
			errs = append(errs, field.Invalid(arg.field, field.OmitValueType{}, "must not contain $(NAME), which Kubernetes would replace with a variable of the step"))
		}
	}
	for _, d := range t.Spec.Arguments.Parameters {
		switch {
		case set.Has(d.Name) || d.Value != nil || d.ValueFrom != nil:
		case d.Default != nil:
			// Argo reads a default only among a step's inputs.
			bound = append(bound, argument{d.Name, d.Default.text})
		default:
			errs = append(errs, field.Required(engines.ParametersPath("arguments").Key(d.Name), p.title()+" gives it no value"))
		}
	}
	return bound, errs
}

func (t *workflowTemplate) settable() string {
	var names []string
	for _, d := range t.Spec.Arguments.Parameters {
		if !isSupplied(d.Name) {
			names = append(names, d.Name)
		}
	}
	if len(names) == 0 {
		return "it takes no arguments"
	}
	return "it takes " + strings.Join(names, ", ")
}
