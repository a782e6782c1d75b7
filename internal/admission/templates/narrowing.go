package templates

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ValidateNarrowing checks that an administrator's template, whose shape is valid, fits the built-in one.
func (c *Catalog) ValidateNarrowing(template *opsv1alpha1.OperationTemplate) field.ErrorList {
	builtIn, fieldErr := c.For(template.Spec.Type, template.Spec.Engine)
	if fieldErr != nil {
		return field.ErrorList{fieldErr}
	}
	written, err := freeform.Decode(template.Spec.Parameters)
	if err != nil {
		return broken(engines.ParametersPath(), err)
	}
	fixed, spelling, errs := builtIn.fold(written, engines.ParametersPath())
	errs = append(errs, dropUnknown(fixed, spelling, builtIn.keys(), builtIn.Aliases)...)

	schemaPath := field.NewPath("spec", "inputSchema")
	input, err := c.schemaOf(template)
	if err != nil {
		return append(errs, broken(schemaPath, err)...)
	}
	if kind, set := input.document["type"]; set && kind != "object" {
		errs = append(errs, field.NotSupported(schemaPath.Child("type"), kind, []string{"object"}))
	}
	declared := input.keysAt(nil)
	for _, key := range declared {
		if !slices.Contains(builtIn.keys(), key) {
			errs = append(errs, unknownKey(schemaPath.Child("properties"), key, builtIn.keys()))
		}
	}

	// Requesters may yet supply what is missing, so only a wrong value counts, where they can.
	for _, err := range builtIn.input.check(fixed, spelling) {
		incomplete := err.Type == field.ErrorTypeRequired || err.Field == engines.ParametersPath().String()
		if !incomplete || len(declared) == 0 {
			errs = append(errs, err)
		}
	}
	return tidy(errs)
}
