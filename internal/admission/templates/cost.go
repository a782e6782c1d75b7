package templates

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// maxChecks bounds the product of a schema and its input, each of which may be within its own limit.
const maxChecks = 50000

// budget is the number of checks that are left. The validator can't be stopped, and keeps an
// error for each failed check, so they are counted first, as if every branch were taken.
type budget int

// covers charges for checking a value against each of the schemas, and stops once nothing is left.
func (b *budget) covers(value any, schemas ...*jsonschema.Schema) bool {
	for _, s := range schemas {
		if s == nil {
			continue
		}
		if *b -= budget(ownChecks(s, value)); *b < 0 || !b.covers(value, alongside(s)...) || !b.coversParts(value, s) {
			return false
		}
	}
	return true
}

func (b *budget) coversParts(value any, s *jsonschema.Schema) bool {
	switch value := value.(type) {
	case freeform.Object:
		others := slices.Concat(schemasIn(s.AdditionalProperties), schemasIn(s.UnevaluatedProperties), slices.Collect(maps.Values(s.PatternProperties)))
		for key, part := range value {
			for pattern := range s.PatternProperties {
				*b -= budget(matchChecks(pattern, key))
			}
			if !b.covers(key, s.PropertyNames) || !b.covers(part, s.Properties[key]) || !b.covers(part, others...) {
				return false
			}
		}
	case []any:
		each := slices.Concat(schemasIn(s.Items), schemasIn(s.AdditionalItems), s.PrefixItems, []*jsonschema.Schema{s.Items2020, s.Contains, s.UnevaluatedItems})
		return !slices.ContainsFunc(value, func(item any) bool { return !b.covers(item, each...) })
	}
	return true
}

// ownChecks is the cost of a schema's own keywords, which grows with their lists and with the value.
func ownChecks(s *jsonschema.Schema, value any) int {
	const itemsPerCheck, bytesPerCheck = 16, 1024
	checks := 1 + len(s.Required)
	for _, keys := range s.DependentRequired {
		checks += len(keys)
	}
	for _, dependency := range s.Dependencies {
		keys, _ := dependency.([]string)
		checks += len(keys)
	}
	if s.Enum != nil {
		checks += len(s.Enum.Values) / itemsPerCheck
	}
	switch value := value.(type) {
	case string:
		checks += len(value)/bytesPerCheck + matchChecks(s.Pattern, value)
		if s.Format != nil && s.Format.Name == "regex" {
			checks += compileChecks(value)
		}
	case []any:
		checks += len(value) / itemsPerCheck
	case freeform.Object:
		checks += len(value) / itemsPerCheck
	}
	return checks
}

// alongside returns the schemas that apply to the same value.
func alongside(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat([]*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf, slices.Collect(maps.Values(s.DependentSchemas)))
	for _, dependency := range s.Dependencies {
		all = append(all, schemasIn(dependency)...)
	}
	return all
}

// schemasIn reads a keyword that may also hold a boolean or names.
func schemasIn(keyword any) []*jsonschema.Schema {
	if one, ok := keyword.(*jsonschema.Schema); ok && one != nil {
		return []*jsonschema.Schema{one}
	}
	several, _ := keyword.([]*jsonschema.Schema)
	return several
}
