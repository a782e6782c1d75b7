package validation

import (
	"fmt"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func validateValues(values *appsv1alpha1.ValuesSpec, path *field.Path) field.ErrorList {
	if values == nil {
		return field.ErrorList{field.Required(path, "for the chart's defaults, use {source: inline, inline: {}}")}
	}
	errs := fieldcheck.Enum(values.Source, path.Child("source"),
		appsv1alpha1.ValuesSourceInline, appsv1alpha1.ValuesSourceSecret, appsv1alpha1.ValuesSourceConfigMap)
	knownSource := len(errs) == 0
	for _, source := range []struct {
		name appsv1alpha1.ValuesSource
		set  bool
	}{
		{appsv1alpha1.ValuesSourceInline, values.Inline != nil},
		{appsv1alpha1.ValuesSourceSecret, values.SecretRef != nil},
		{appsv1alpha1.ValuesSourceConfigMap, values.ConfigMapRef != nil},
	} {
		switch chosen := source.name == values.Source; {
		case chosen && !source.set:
			errs = append(errs, field.Required(path.Child(string(source.name)), fmt.Sprintf("must be set when source is %s", values.Source)))
		case !chosen && source.set && knownSource:
			errs = append(errs, field.Forbidden(path.Child(string(source.name)), fmt.Sprintf("must not be set when source is %s; values have exactly one source", values.Source)))
		}
	}
	errs = append(errs, freeform.Validate(values.Inline, freeform.MaxValuesBytes, path.Child("inline"))...)
	errs = append(errs, validateKeyRef(values.SecretRef, path.Child("secretRef"))...)
	return append(errs, validateKeyRef(values.ConfigMapRef, path.Child("configMapRef"))...)
}

func validateKeyRef(ref *appsv1alpha1.KeyReference, path *field.Path) field.ErrorList {
	if ref == nil {
		return nil
	}
	errs := fieldcheck.Name(ref.Name, path.Child("name"), utilvalidation.IsDNS1123Subdomain, "the name of an object in this namespace")
	return append(errs, fieldcheck.Name(ref.Key, path.Child("key"), utilvalidation.IsConfigMapKey, "the key that holds the values, such as values.yaml")...)
}
