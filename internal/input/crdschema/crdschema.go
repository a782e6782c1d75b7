// Package crdschema reads, from another project's CustomResourceDefinition, which fields its API has.
package crdschema

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// Lacks reports whether a schema would drop or refuse the field at a dotted path.
func Lacks(schema apiextensionsv1.JSONSchemaProps, path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		property, declared := schema.Properties[name]
		if !declared {
			return !ptr.Deref(schema.XPreserveUnknownFields, false)
		}
		schema = property
	}
	return false
}
