// Package fluxtest gives tests the HelmRelease API of older versions of Flux.
package fluxtest

import (
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// added lists, by the minor version of helm-controller 1, those of its new fields that we write or read.
var added = map[int][]string{
	2: {"spec.install.disableTakeOwnership", "spec.upgrade.disableTakeOwnership"},
	4: {"spec.install.strategy", "spec.upgrade.strategy"},
	5: {"status.inventory"},
	6: {"spec.postRenderStrategy", "spec.upgrade.chartNameChangeStrategy"},
}

// FieldsAfter returns the paths of the fields that helm-controller 1.<minor> lacks.
func FieldsAfter(minor int) []string {
	var paths []string
	for version, fields := range added {
		if version > minor {
			paths = append(paths, fields...)
		}
	}
	slices.Sort(paths)
	return paths
}

// Definition returns a CustomResourceDefinition that declares, of the fields in which versions differ, those of helm-controller 1.<minor>.
func Definition(minor int) *apiextensionsv1.CustomResourceDefinition {
	schema := apiextensionsv1.JSONSchemaProps{}
	for _, path := range FieldsAfter(0) {
		if !slices.Contains(FieldsAfter(minor), path) {
			schema = declare(schema, path)
		}
	}
	return &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
			{Name: "v2", Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &schema}},
		},
	}}
}

func declare(schema apiextensionsv1.JSONSchemaProps, path string) apiextensionsv1.JSONSchemaProps {
	if path == "" {
		return schema
	}
	if schema.Properties == nil {
		schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{}
	}
	name, rest, _ := strings.Cut(path, ".")
	schema.Properties[name] = declare(schema.Properties[name], rest)
	return schema
}
