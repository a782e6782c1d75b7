package validation

import (
	"fmt"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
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

const maxSecretValues = 64

func validateSecretValues(values []appsv1alpha1.SecretValue, path *field.Path) field.ErrorList {
	return fieldcheck.Each(values, path, maxSecretValues, func(value appsv1alpha1.SecretValue, path *field.Path) field.ErrorList {
		errs := fieldcheck.Name(value.Name, path.Child("name"), utilvalidation.IsDNS1123Subdomain, "the name of a Secret in this namespace")
		errs = append(errs, fieldcheck.Name(value.Key, path.Child("key"), utilvalidation.IsConfigMapKey,
			"the key that holds a values document, or with targetPath one string")...)
		if value.TargetPath == "" {
			return errs
		}
		// Someone may have written the password there, so the path is not quoted.
		if _, err := valuespath.Parse(value.TargetPath); err != nil {
			errs = append(errs, field.Invalid(path.Child("targetPath"), field.OmitValueType{}, err.Error()))
		}
		return errs
	})
}

func validateUpgradePolicy(policy *appsv1alpha1.UpgradePolicy, path *field.Path) field.ErrorList {
	if policy == nil || policy.OnFailure == "" {
		return nil
	}
	return fieldcheck.Enum(policy.OnFailure, path.Child("onFailure"), appsv1alpha1.OnFailureRollback, appsv1alpha1.OnFailureRollbackAndRestore)
}
