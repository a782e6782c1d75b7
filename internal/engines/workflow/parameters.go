package workflow

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const parameterSchema = `
type: object
required: [template]
properties:
  template:
    type: string
    description: The name of the Argo WorkflowTemplate to run, in the Operation's namespace.
  clusterScope:
    type: boolean
    description: Whether template names a ClusterWorkflowTemplate, which needs the verb use on it. Defaults to false.
  arguments:
    type: object
    description: Text for the parameters that the WorkflowTemplate declares, within their enums. A value can't contain {{.
    maxProperties: 100
    additionalProperties: {type: string, maxLength: 16384}
  timeoutSeconds:
    type: integer
    description: The seconds after which the Workflow fails. The Operation's timeout applies too.
    minimum: 1
    maximum: 2147483647
  targetChartVersion:
    type: string
    description: Short for arguments.targetChartVersion.
    maxLength: 16384
  snapshotClassName:
    type: string
    description: Short for arguments.snapshotClassName.
    maxLength: 16384
  failureAction:
    type: string
    description: Short for arguments.failureAction.
    maxLength: 16384
`

// The arguments that every Workflow is given.
const (
	argumentTargetName      = "targetName"
	argumentTargetNamespace = "targetNamespace"
	argumentOperationUID    = "operationUID"
)

var argumentName = regexp.MustCompile(`^[-a-zA-Z0-9_]{1,253}$`)

type parameters struct {
	Template           string            `json:"template"`
	ClusterScope       bool              `json:"clusterScope"`
	Arguments          map[string]string `json:"arguments"`
	TimeoutSeconds     *int64            `json:"timeoutSeconds"`
	TargetChartVersion *string           `json:"targetChartVersion"`
	SnapshotClassName  *string           `json:"snapshotClassName"`
	FailureAction      *string           `json:"failureAction"`
}

// given is an argument, with the parameter that gave it.
type given struct {
	argument
	field *field.Path
}

// given returns the arguments in both their forms.
func (p parameters) given() []given {
	var all []given
	for _, name := range slices.Sorted(maps.Keys(p.Arguments)) {
		all = append(all, given{argument{name, p.Arguments[name]}, engines.ParametersPath("arguments").Key(name)})
	}
	short := map[string]*string{"targetChartVersion": p.TargetChartVersion, "snapshotClassName": p.SnapshotClassName, "failureAction": p.FailureAction}
	for _, name := range slices.Sorted(maps.Keys(short)) {
		if short[name] != nil {
			all = append(all, given{argument{name, *short[name]}, engines.ParametersPath(name)})
		}
	}
	return all
}

// supplied returns the arguments that come from the Operation itself.
func supplied(operation *opsv1alpha1.Operation) []given {
	return []given{
		{argument{argumentTargetName, operation.Spec.TargetRef.Name}, field.NewPath("spec", "targetRef", "name")},
		{argument{argumentTargetNamespace, operation.Namespace}, field.NewPath("metadata", "namespace")},
		{argument{argumentOperationUID, string(operation.UID)}, field.NewPath("metadata", "uid")},
	}
}

func isSupplied(name string) bool {
	return name == argumentTargetName || name == argumentTargetNamespace || name == argumentOperationUID
}

func validate(_ *opsv1alpha1.OperationSpec, p parameters) field.ErrorList {
	var errs field.ErrorList
	for _, problem := range validation.IsDNS1123Subdomain(p.Template) {
		errs = append(errs, field.Invalid(engines.ParametersPath("template"), field.OmitValueType{}, problem))
	}
	first := map[string]*field.Path{}
	for _, arg := range p.given() {
		switch {
		case !argumentName.MatchString(arg.Name):
			errs = append(errs, field.Invalid(engines.ParametersPath("arguments"), arg.Name, "a name consists of letters, digits, '-' and '_'"))
		case isSupplied(arg.Name):
			errs = append(errs, field.Forbidden(arg.field, suppliedReason))
		case first[arg.Name] != nil:
			errs = append(errs, field.Forbidden(arg.field, "is short for "+first[arg.Name].String()+", which is set too; set only one"))
		// A last brace would pair up with one that begins the next argument.
		case strings.Contains(arg.Value, "{{") || strings.HasSuffix(arg.Value, "{"):
			errs = append(errs, field.Invalid(arg.field, field.OmitValueType{}, "must not contain '{{' or end in '{', which Argo would evaluate as an expression"))
		}
		first[arg.Name] = arg.field
	}
	return errs
}

const suppliedReason = "is taken from the Operation and can't be set"
