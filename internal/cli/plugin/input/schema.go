package input

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// Schema is the JSON Schemas that may describe one value, the most specific first.
// It only guides typing and completion: the server validates.
type Schema []freeform.Object

// NewSchema decodes templates' input schemas.
func NewSchema(inputSchemas ...*runtime.RawExtension) (Schema, error) {
	var schema Schema
	for _, raw := range inputSchemas {
		document, err := freeform.Decode(raw)
		if err != nil {
			return nil, err
		}
		schema = append(schema, document)
	}
	return schema, nil
}

// Keys returns the declared properties, in order.
func (s Schema) Keys() []string {
	var keys []string
	for _, document := range s {
		properties, _ := document["properties"].(freeform.Object)
		keys = slices.AppendSeq(keys, maps.Keys(properties))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Description returns what a property is for.
func (s Schema) Description(key string) string {
	for _, document := range s.property(key) {
		if description, ok := document["description"].(string); ok {
			return description
		}
	}
	return ""
}

func (s Schema) under(keyword string) Schema {
	var found Schema
	for _, document := range s {
		if inner, ok := document[keyword].(freeform.Object); ok {
			found = append(found, inner)
		}
	}
	return found
}

func (s Schema) property(key string) Schema {
	return append(s.under("properties").under(key), s.under("additionalProperties")...)
}

// kind returns the JSON type, or "" for any. Of several, string wins, since it loses nothing.
func (s Schema) kind() string {
	for _, document := range s {
		switch kind := document["type"].(type) {
		case string:
			return kind
		case []any:
			for _, name := range []string{"string", "array", "object"} {
				if slices.Contains(kind, any(name)) {
					return name
				}
			}
		}
	}
	return ""
}
