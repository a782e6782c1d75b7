package validation

import (
	"regexp"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const maxDescription = 4096

// Built-in names keep the case of their type and engine, as runCommand.job does.
var builtInName = regexp.MustCompile(`^[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){1,2}$`)

// ValidateOperationTemplate checks a template's shape. How it fits the built-in one is checked by the server.
func ValidateOperationTemplate(template *opsv1alpha1.OperationTemplate) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&template.ObjectMeta, false, templateName, field.NewPath("metadata"))
	spec := &template.Spec
	errs = append(errs, validateType(spec.Type, specPath.Child("type"))...)
	errs = append(errs, fieldcheck.Enum(spec.Engine, specPath.Child("engine"), operationEngines...)...)
	errs = append(errs, fieldcheck.Text(spec.Description, specPath.Child("description"), maxDescription)...)
	errs = append(errs, freeform.Validate(spec.InputSchema, freeform.MaxSchemaBytes, specPath.Child("inputSchema"))...)
	errs = append(errs, freeform.Validate(spec.Parameters, freeform.MaxParametersBytes, specPath.Child("parameters"))...)
	return append(errs, fieldcheck.Duration(spec.Timeout, specPath.Child("timeout"), maxTimeout)...)
}

// ValidateOperationTemplateUpdate checks a change to a template.
func ValidateOperationTemplateUpdate(template, old *opsv1alpha1.OperationTemplate) field.ErrorList {
	const fix = "create another template instead"
	errs := ValidateOperationTemplate(template)
	errs = append(errs, fieldcheck.Immutable(template.Spec.Type, old.Spec.Type, specPath.Child("type"), fix)...)
	return append(errs, fieldcheck.Immutable(template.Spec.Engine, old.Spec.Engine, specPath.Child("engine"), fix)...)
}

func templateName(name string, prefix bool) []string {
	if builtInName.MatchString(name) {
		return nil
	}
	return apivalidation.NameIsDNSSubdomain(name, prefix)
}

func validateTemplateName(name string, path *field.Path) field.ErrorList {
	return fieldcheck.Name(name, path, func(name string) []string { return templateName(name, false) }, "the name of an OperationTemplate")
}
