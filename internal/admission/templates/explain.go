package templates

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// Properties describes every built-in parameter for kubectl explain: its type, its
// meaning and the templates that take it.
func (c *Catalog) Properties() (map[string]spec.Schema, error) {
	described := map[string]spec.Schema{}
	meanings := map[string][]meaning{}
	for _, builtIn := range c.builtIns {
		for key, published := range builtIn.Parameters().Properties {
			if earlier, ok := described[key]; ok {
				if !slices.Equal(earlier.Type, published.Type) {
					return nil, fmt.Errorf("parameter %s has type %s in %s, and %s elsewhere", key, published.Type, builtIn.Name, earlier.Type)
				}
				published.Enum = unionEnum(earlier.Enum, published.Enum)
			}
			described[key] = published
			meanings[key] = addMeaning(meanings[key], builtIn.Name, published.Description)
		}
	}
	for key, published := range described {
		paragraphs := make([]string, len(meanings[key]))
		for i, m := range meanings[key] {
			paragraphs[i] = fmt.Sprintf("%s Taken by %s.", m.text, strings.Join(m.templates, ", "))
		}
		published.Description = strings.Join(paragraphs, "\n\n")
		described[key] = published
	}
	return described, nil
}

// Parameters describes the template's parameters, aliases included.
func (b *BuiltIn) Parameters() spec.Schema {
	return structural(withAliases(b.input.document, b.Aliases))
}

type meaning struct {
	text      string
	templates []string
}

func addMeaning(meanings []meaning, template, text string) []meaning {
	for i := range meanings {
		if meanings[i].text == text {
			meanings[i].templates = append(meanings[i].templates, template)
			return meanings
		}
	}
	return append(meanings, meaning{text, []string{template}})
}

func unionEnum(a, b []any) []any {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	return append(slices.Clone(a), slices.DeleteFunc(slices.Clone(b), func(value any) bool { return slices.Contains(a, value) })...)
}

// structural keeps the few keywords that every reader of a cluster's OpenAPI copes with.
func structural(node freeform.Object) spec.Schema {
	var out spec.Schema
	description, _ := node["description"].(string)
	out.Description = strings.TrimSpace(description)
	if value, ok := node["default"]; ok && !strings.Contains(strings.ToLower(description), "default") {
		out.Description += " Defaults to " + asJSON(value) + "."
	}
	out.Enum, _ = node["enum"].([]any)
	kind, _ := node["type"].(string)
	if kind != "" {
		out.Type = []string{kind}
	}
	values, isMap := node["additionalProperties"].(freeform.Object)
	switch {
	case kind == "array":
		items, _ := node["items"].(freeform.Object)
		out.Items = &spec.SchemaOrArray{Schema: new(structural(items))}
	case properties(node) != nil:
		for key, property := range properties(node) {
			child, _ := property.(freeform.Object)
			out.SetProperty(key, structural(child))
		}
		required, _ := node["required"].([]any)
		for _, key := range required {
			out.AddRequired(fmt.Sprint(key))
		}
	case isMap:
		out.AdditionalProperties = &spec.SchemaOrBool{Allows: true, Schema: new(structural(values))}
	case kind == "" || kind == "object":
		out.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	}
	return out
}
