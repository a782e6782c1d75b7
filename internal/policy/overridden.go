package policy

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// ReasonValueEnforced warns of an instance's value that the catalog overrides.
const ReasonValueEnforced = "ValueEnforced"

// OverriddenValues returns the warning about those keys of a field that the catalog's enforced values have too, if there are any.
func OverriddenValues(field string, paths [][]string) []Finding {
	if len(paths) == 0 {
		return nil
	}
	keys := freeform.Path(nil, paths[0]).String()
	if len(paths) > 1 {
		keys += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	return []Finding{{
		Reason: ReasonValueEnforced, Field: field,
		Message: "the catalog's enforced values take precedence at " + keys + "; status.catalogValues.enforced shows them",
	}}
}

// overriddenInline is OverriddenValues for the inline values that differ from the enforced ones.
func overriddenInline(instance *appsv1alpha1.ApplicationInstance) []Finding {
	if instance.Status.CatalogValues == nil || instance.Status.CatalogValues.Enforced == nil {
		return nil
	}
	// Validation has refused what doesn't decode.
	enforced, _ := freeform.Decode(instance.Status.CatalogValues.Enforced)
	inline := inlineValues(instance)
	return OverriddenValues(inlinePath.String(), slices.DeleteFunc(freeform.Overlaps(inline, enforced), func(keys []string) bool {
		return reflect.DeepEqual(valueAt(inline, keys), valueAt(enforced, keys))
	}))
}
