package flux

import (
	"fmt"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// ValuesSource is one key of a Secret or a ConfigMap that an instance takes values from.
type ValuesSource struct {
	Kind, Name, Key string
	// TargetPath is set if the key holds one string and not a document.
	TargetPath string
	// Field is the part of the spec that names it.
	Field string
	// IsSecretValue tells an item of spec.secretValues from spec.values.
	IsSecretValue bool
}

// IsSecret tells a Secret from a ConfigMap.
func (s ValuesSource) IsSecret() bool {
	return s.Kind == "Secret"
}

// SecretValues returns the sources in an instance's spec.secretValues.
func SecretValues(instance *appsv1alpha1.ApplicationInstance) []ValuesSource {
	var sources []ValuesSource
	for i, value := range instance.Spec.SecretValues {
		sources = append(sources, ValuesSource{
			Kind: "Secret", Name: value.Name, Key: value.Key, TargetPath: value.TargetPath,
			Field: fmt.Sprintf("spec.secretValues[%d]", i), IsSecretValue: true,
		})
	}
	return sources
}

// ValuesSources returns all that an instance takes values from, the lowest layer first. An object may come more than once.
func ValuesSources(instance *appsv1alpha1.ApplicationInstance) []ValuesSource {
	sources := SecretValues(instance)
	if reference, isReferenced := ValuesReference(instance); isReferenced {
		source := ValuesSource{Kind: reference.Kind, Name: reference.Name, Key: reference.ValuesKey, Field: "spec.values.configMapRef"}
		if source.IsSecret() {
			source.Field = "spec.values.secretRef"
		}
		sources = append(sources, source)
	}
	return sources
}
