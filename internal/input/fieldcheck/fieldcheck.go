// Package fieldcheck holds the checks of single fields that several kinds share.
package fieldcheck

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Enum checks that a value is one of those allowed. Unset is an error too.
func Enum[T ~string](value T, path *field.Path, allowed ...T) field.ErrorList {
	switch {
	case slices.Contains(allowed, value):
		return nil
	case value == "":
		return field.ErrorList{field.Required(path, fmt.Sprintf("must be one of %q", allowed))}
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

// Name checks a required name with one of apimachinery's rules. Hint says what it names.
func Name(value string, path *field.Path, rule func(string) []string, hint string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, hint)}
	}
	var errs field.ErrorList
	for _, message := range rule(value) {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

// Duration checks that a duration, if set, lies between a second and longest.
func Duration(value appsv1alpha1.Duration, path *field.Path, longest time.Duration) field.ErrorList {
	if value == "" || value.Value() >= time.Second && value.Value() <= longest {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value,
		fmt.Sprintf("must be a duration such as 90s, 10m or 1h, between 1s and %dh", int(longest.Hours())))}
}

// Immutable refuses a change, without quoting the value. Fix says what to do instead.
func Immutable(value, old any, path *field.Path, fix string) field.ErrorList {
	if equality.Semantic.DeepEqual(value, old) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, apivalidation.FieldImmutableErrorMsg+"; "+fix)}
}

// Text checks that prose for people is short, and safe to show in a terminal.
func Text(value string, path *field.Path, maxBytes int) field.ErrorList {
	if len(value) > maxBytes {
		return field.ErrorList{field.TooLong(path, nil, maxBytes)}
	}
	if strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must not hold control characters")}
	}
	return nil
}

// Each checks the items of a list, unless it has more than maxItems.
func Each[T any](items []T, path *field.Path, maxItems int, check func(T, *field.Path) field.ErrorList) field.ErrorList {
	if len(items) > maxItems {
		return field.ErrorList{field.TooMany(path, len(items), maxItems)}
	}
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, check(item, path.Index(i))...)
	}
	return errs
}

// URL checks a chart repository's URL, or a prefix. It never quotes it, as it could hold a password.
func URL(value string, path *field.Path) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "a URL such as oci://registry.example.com/charts")}
	}
	if _, err := chartref.ParseURL(value); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}
