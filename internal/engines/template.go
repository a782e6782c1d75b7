package engines

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Template is a built-in OperationTemplate. It is the one source of what admission
// enforces, what kubectl explain shows and what the reference lists.
type Template struct {
	// Name is <type>.<engine>, such as backup.velero.
	Name        string
	Type        opsv1alpha1.OperationType
	Description string
	Timeout     appsv1alpha1.Duration

	// Schema is a JSON Schema, written in YAML: an object whose properties each have one
	// type and a description. Wherever it lists properties, other keys are refused. It
	// names main keys only, and its defaults are for the engine to apply.
	Schema string
	// Aliases maps another name of a parameter to its main key.
	Aliases map[string]string
	// Refused maps a key that people may expect to the reason why it isn't taken.
	Refused map[string]string
	// Outputs maps each key of status.outputs to its meaning.
	Outputs map[string]string
	// Capability is one more annotation, beside the type's own, in which a target can list the engine.
	Capability string
	// Validate checks what the schema can't, without I/O, on an Operation whose
	// parameters satisfy it. It is optional, and never echoes a value that could be a credential.
	Validate func(spec *opsv1alpha1.OperationSpec, parameters *runtime.RawExtension) field.ErrorList
}

// Typed adapts a check of an engine's parameter struct to Template.Validate.
func Typed[P any](validate func(*opsv1alpha1.OperationSpec, P) field.ErrorList) func(*opsv1alpha1.OperationSpec, *runtime.RawExtension) field.ErrorList {
	return func(spec *opsv1alpha1.OperationSpec, raw *runtime.RawExtension) field.ErrorList {
		var parameters P
		if err := decode(raw, &parameters); err != nil {
			return field.ErrorList{field.Invalid(ParametersPath(), field.OmitValueType{}, err.Error())}
		}
		return validate(spec, parameters)
	}
}
