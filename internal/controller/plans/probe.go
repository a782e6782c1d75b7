package plans

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// probe is a way in which a change could be a question about a Secret. A plan is computed before anyone has
// approved, so it must not answer: not by its objects, not by their number, and not by failing.
type probe struct {
	// how completes "the change". It is empty if the change is no such question.
	how string
	// runsCode tells that the requester chooses templates, which can read a Secret and fail on what they find.
	// Otherwise the change can only test whether a guess is right.
	runsCode bool
}

// plainAction matches the template actions that only insert a value or one of the chart's own templates.
var plainAction = regexp.MustCompile(`\{\{-?\s*((\$\w*)?(\.\w+)+|(include|template)\s+"[\w.-]+"\s+[.$])\s*-?\}\}`)

// findProbe takes the values that the subject wants.
func findProbe(ctx context.Context, reader client.Reader, s *subject, values layers.Values) (probe, error) {
	from, to := s.released.Spec.Chart, s.wanted.Spec.Chart
	if from == nil || from.URL != to.URL || from.Name != to.Name {
		return probe{how: "names another chart", runsCode: true}, nil
	}
	former, err := resolveLeniently(ctx, reader, s.released)
	if err != nil {
		return probe{}, err
	}
	before, err := layers.StatedBy(s.released, nil)
	if err != nil {
		return probe{}, err
	}
	after, err := layers.StatedBy(s.wanted, s.rules.Entry(s.wanted))
	if err != nil {
		return probe{}, err
	}
	// The catalog's values are an administrator's.
	if hasCode(changedValues(freeform.Merge(after.Below, after.Enforced), changedValues(former.Public, values.Public))) {
		return probe{how: "has template code in its values", runsCode: true}, nil
	}
	if former.FromSecret && !slices.Equal(flux.ValuesSources(s.released), flux.ValuesSources(s.wanted)) {
		return probe{how: "takes values from other sources"}, nil
	}
	edited := freeform.Merge(changedValues(after.Inline, before.Inline), changedValues(before.Inline, after.Inline))
	if len(edited) == 0 {
		return probe{}, nil
	}
	secret, err := resolveLeniently(ctx, reader, withSecretsOnly(s.released))
	if len(freeform.Overlaps(secret.Merged, edited)) > 0 || policy.HasCredentials(edited) {
		return probe{how: "sets a value that a Secret has, or may have"}, err
	}
	return probe{}, err
}

// resolveLeniently finds no values where a source is broken. The change may be the one that mends it.
func resolveLeniently(ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance) (layers.Values, error) {
	values, err := layers.Resolve(ctx, reader, instance, nil)
	if _, isProblem := errors.AsType[*layers.Problem](err); isProblem {
		return layers.Values{FromSecret: slices.ContainsFunc(flux.ValuesSources(instance), flux.ValuesSource.IsSecret)}, nil
	}
	return values, err
}

// withSecretsOnly returns an instance that has only another's values from Secrets.
func withSecretsOnly(instance *appsv1alpha1.ApplicationInstance) *appsv1alpha1.ApplicationInstance {
	bare := &appsv1alpha1.ApplicationInstance{}
	bare.Namespace, bare.Spec.SecretValues = instance.Namespace, instance.Spec.SecretValues
	if values := instance.Spec.Values; values != nil && values.SecretRef != nil {
		bare.Spec.Values = values
	}
	return bare
}

// changedValues returns the values of after that before lacks, or has otherwise.
func changedValues(before, after freeform.Object) freeform.Object {
	changed := freeform.Object{}
	for key, value := range after {
		former, existed := before[key]
		formerObject, wasObject := former.(freeform.Object)
		object, isObject := value.(freeform.Object)
		if wasObject && isObject {
			if below := changedValues(formerObject, object); len(below) > 0 {
				changed[key] = below
			}
		} else if !existed || !reflect.DeepEqual(former, value) {
			changed[key] = value
		}
	}
	return changed
}

// hasCode reports whether a key or a string would do more than insert a value, if the chart passed it to tpl.
func hasCode(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(plainAction.ReplaceAllString(value, "_"), "{{")
	case []any:
		return slices.ContainsFunc(value, hasCode)
	case freeform.Object:
		for key, below := range value {
			if hasCode(key) || hasCode(below) {
				return true
			}
		}
	}
	return false
}
