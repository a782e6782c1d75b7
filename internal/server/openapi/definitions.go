// Package openapi adapts the generated OpenAPI definitions to what the server publishes.
package openapi

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	generated "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/openapi"
)

// Definitions returns the generated definitions, with each RawExtension field of
// ours described as a free-form object. As a reference to RawExtension it would
// be atomic, and two field managers could not own different keys in it.
func Definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	rawName := runtime.RawExtension{}.OpenAPIModelName()
	raw := ref(rawName)
	definitions := generated.GetOpenAPIDefinitions(ref)
	for name, definition := range definitions {
		if !strings.HasPrefix(name, "io.vworkspace.") {
			continue
		}
		for field, property := range definition.Schema.Properties {
			if property.Ref.String() == raw.String() {
				definition.Schema.Properties[field] = freeForm(property.Description)
			}
		}
		definition.Dependencies = slices.DeleteFunc(definition.Dependencies, func(d string) bool { return d == rawName })
		definitions[name] = definition
	}
	return definitions
}

func freeForm(description string) spec.Schema {
	schema := spec.Schema{SchemaProps: spec.SchemaProps{Description: description, Type: []string{"object"}}}
	schema.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	return schema
}
