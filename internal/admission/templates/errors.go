package templates

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

const (
	// maxErrors keeps a refusal readable when a long list is wrong throughout.
	maxErrors = 50
	// maxAlternativesText does the same for alternatives within alternatives.
	maxAlternativesText = 2048
)

// check validates parameters, and words the errors itself: the library's messages
// quote values, which could be credentials. Spelling maps a top-level key to the
// name that the requester used for it.
func (s *inputSchema) check(parameters freeform.Object, spelling map[string]string) field.ErrorList {
	if left := budget(maxChecks); !left.covers(parameters, s.compiled) {
		return broken(engines.ParametersPath(), fmt.Errorf("would take more than %d checks against the template's inputSchema; give fewer keys and items, or shorter strings", maxChecks))
	}
	var failure *jsonschema.ValidationError
	if !errors.As(s.compiled.Validate(parameters), &failure) {
		return nil
	}
	return tidy(explainer{s, parameters, spelling}.explain(failure))
}

type explainer struct {
	input      *inputSchema
	parameters freeform.Object
	spelling   map[string]string
}

func (e explainer) explain(failure *jsonschema.ValidationError) field.ErrorList {
	path := engines.ParametersPath()
	// For this one kind, the library reports a location that later checks have overwritten.
	if _, stale := failure.ErrorKind.(*kind.PropertyNames); !stale {
		path = e.path(failure.InstanceLocation)
	}
	var errs field.ErrorList
	switch problem := failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range failure.Causes {
			if errs = append(errs, e.explain(cause)...); len(errs) > maxErrors {
				break
			}
		}
	case *kind.Required:
		for _, key := range problem.Missing {
			errs = append(errs, field.Required(freeform.Child(path, key), ""))
		}
	case *kind.AdditionalProperties:
		slices.Sort(problem.Properties)
		for _, key := range problem.Properties[:min(len(problem.Properties), maxErrors)] {
			errs = append(errs, unknownKey(path, key, e.input.keysAt(failure.InstanceLocation)))
		}
	case *kind.Type:
		errs = append(errs, field.TypeInvalid(path, field.OmitValueType{}, fmt.Sprintf("must be of type %s, not %s", strings.Join(problem.Want, " or "), problem.Got)))
	case *kind.AnyOf, *kind.OneOf:
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, e.alternatives(failure)))
	default:
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, describe(problem)))
	}
	return errs
}

func (e explainer) alternatives(failure *jsonschema.ValidationError) string {
	if len(failure.Causes) == 0 {
		return "matches more than one of the schema's alternatives; keep only one"
	}
	text, separator := "must satisfy one of the schema's alternatives", ": "
	for _, cause := range failure.Causes {
		for _, err := range e.explain(cause) {
			if text, separator = text+separator+err.Error(), "; or "; len(text) > maxAlternativesText {
				return strings.ToValidUTF8(text[:maxAlternativesText], "") + "..."
			}
		}
	}
	return text
}

func (e explainer) path(location []string) *field.Path {
	path := engines.ParametersPath()
	var node any = e.parameters
	for depth, step := range location {
		if list, ok := node.([]any); ok {
			index, _ := strconv.Atoi(step)
			path, node = path.Index(index), list[index]
			continue
		}
		object, _ := node.(freeform.Object)
		node = object[step]
		if spelled, ok := e.spelling[step]; ok && depth == 0 {
			step = spelled
		}
		path = freeform.Child(path, step)
	}
	return path
}

func describe(problem jsonschema.ErrorKind) string {
	switch problem := problem.(type) {
	case *kind.Enum:
		return "must be one of " + asJSON(problem.Want)
	case *kind.Const:
		return "must be " + asJSON(problem.Want)
	case *kind.Pattern:
		return "must match " + problem.Want
	case *kind.Format:
		return "must have the format " + problem.Want
	case *kind.MinLength:
		return "must have at least " + engines.Count(problem.Want, "character")
	case *kind.MaxLength:
		return "must have at most " + engines.Count(problem.Want, "character")
	case *kind.MinItems:
		return "must have at least " + engines.Count(problem.Want, "item")
	case *kind.MaxItems:
		return "must have at most " + engines.Count(problem.Want, "item")
	case *kind.MinProperties:
		return "must have at least " + engines.Count(problem.Want, "key")
	case *kind.MaxProperties:
		return "must have at most " + engines.Count(problem.Want, "key")
	case *kind.Minimum:
		return "must be at least " + number(problem.Want)
	case *kind.Maximum:
		return "must be at most " + number(problem.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + number(problem.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + number(problem.Want)
	case *kind.UniqueItems:
		return fmt.Sprintf("must not repeat an item, but items %d and %d are equal", problem.Duplicates[0], problem.Duplicates[1])
	case *kind.PropertyNames:
		return fmt.Sprintf("holds the key %.64q, which breaks the rule propertyNames of the template's inputSchema", problem.Property)
	case *kind.DependentRequired:
		return fmt.Sprintf("must have %q when it has %q", problem.Missing, problem.Prop)
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed by the template's inputSchema"
	}
	return fmt.Sprintf("breaks the rule %s of the template's inputSchema", strings.Join(problem.KeywordPath(), "."))
}

func asJSON(value any) string {
	// The value was decoded from JSON.
	text, _ := json.Marshal(value)
	return string(text)
}

func number(value *big.Rat) string {
	approximate, _ := value.Float64()
	return strconv.FormatFloat(approximate, 'f', -1, 64)
}

// tidy orders errors, drops repeats and bounds their number.
func tidy(errs field.ErrorList) field.ErrorList {
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	errs = slices.CompactFunc(errs, func(a, b *field.Error) bool { return a.Error() == b.Error() })
	return errs[:min(len(errs), maxErrors)]
}
