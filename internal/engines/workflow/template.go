package workflow

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/yamlsize"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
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

// survey is what a template's steps say, at any depth, about accounts and variables.
type survey struct {
	accounts  sets.Set[string]
	variables sets.Set[string]
	// anyVariable is set when variables come from somewhere that the template doesn't show.
	anyVariable bool
	// inPatch is set inside a podSpecPatch, and unreadPatch once one was too costly to look into.
	inPatch, unreadPatch bool
}

func (t *workflowTemplate) survey() *survey {
	s := &survey{accounts: sets.New(t.Spec.ServiceAccountName), variables: sets.New[string]()}
	for _, part := range []*runtime.RawExtension{t.Spec.Templates, t.Spec.TemplateDefaults, t.Spec.Hooks, t.Spec.Executor} {
		var tree any
		if part != nil && json.Unmarshal(part.Raw, &tree) == nil {
			s.visit("", tree)
		}
	}
	s.visit("podSpecPatch", t.Spec.PodSpecPatch)
	return s
}

func (s *survey) visit(key string, value any) {
	if key == "envFrom" || key == "templateRef" {
		s.anyVariable = true
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.visit(key, item)
		}
	case map[string]any:
		if name, named := value["name"].(string); named && key == "env" {
			s.variables.Insert(name)
			s.anyVariable = s.anyVariable || strings.Contains(name, "{{")
		}
		for childKey, child := range value {
			s.visit(childKey, child)
		}
	case string:
		if key == "serviceAccountName" {
			s.accounts.Insert(value)
		}
		if key == "podSpecPatch" && value != "" && !s.inPatch {
			s.visitPatch([]byte(value))
		}
	}
}

// maxPatchGrowth is a factor, since a template may hold any number of patches.
const maxPatchGrowth = 16

func (s *survey) visitPatch(text []byte) {
	s.anyVariable = true
	var patch any
	if yamlsize.Check(text, maxPatchGrowth*len(text)) != nil {
		s.unreadPatch = true
	} else if yaml.Unmarshal(text, &patch) == nil {
		s.inPatch = true
		s.visit("", patch)
		s.inPatch = false
	}
}

// checkAccounts refuses a template with which a requester would run as the deployer, or choose an account.
func (s *survey) checkAccounts(title string) field.ErrorList {
	var errs field.ErrorList
	if s.unreadPatch {
		errs = append(errs, field.Forbidden(engines.ParametersPath("template"), title+" has a podSpecPatch whose YAML aliases are malformed or expand too far; write it without them"))
	}
	for _, account := range sets.List(s.accounts) {
		if account == appsv1alpha1.DeployerServiceAccount {
			errs = append(errs, field.Forbidden(engines.ParametersPath("template"), title+" runs as "+account+", which is for Helm alone; give it an account of its own"))
		}
		if strings.Contains(account, "{{") {
			errs = append(errs, field.Forbidden(engines.ParametersPath("template"), title+" takes a serviceAccountName from an expression; it must name the account itself"))
		}
	}
	return errs
}

var variableReference = regexp.MustCompile(`\$\(([^()]+)\)`)

// expands reports whether the kubelet could replace a part of a value with a variable of
// a step, which may come from a Secret. Escaping is no way out: the same value may also
// go where nothing is expanded.
func (s *survey) expands(value string) bool {
	return slices.ContainsFunc(variableReference.FindAllStringSubmatch(value, -1), func(match []string) bool {
		return s.anyVariable || s.variables.Has(match[1]) || strings.HasPrefix(match[1], "ARGO_")
	})
}
