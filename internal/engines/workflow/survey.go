package workflow

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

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
	if yamlsize.Dense(text) || yamlsize.Check(text, maxPatchGrowth*len(text)) != nil {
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
		errs = append(errs, field.Forbidden(engines.ParametersPath("template"), title+" has a podSpecPatch with thousands of keys and items, or whose YAML aliases are malformed or expand too far; shorten it, and write it without them"))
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
