package policy

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// DefaultValues returns a copy of the defaults of an instance's own entry, or nil.
func (p Instances) DefaultValues(instance *appsv1alpha1.ApplicationInstance) *runtime.RawExtension {
	entry := p.Entry(instance)
	if entry == nil || entry.Spec.Values == nil || instance.Spec.Chart == nil {
		return nil
	}
	// Validation has refused what doesn't decode.
	defaults, _ := freeform.Decode(entry.Spec.Values.Defaults)
	return encodeUnlessEmpty(defaults)
}

// EnforcedValues returns the enforced values of all entries that pin an instance's chart, merged, or nil.
// Where two set one key, the first by name wins, so that the choice of a catalogId changes nothing.
func (p Instances) EnforcedValues(instance *appsv1alpha1.ApplicationInstance) *runtime.RawExtension {
	var merged freeform.Object
	for _, entry := range slices.Backward(p.pinning(instance.Spec.Chart)) {
		merged = freeform.Merge(merged, enforcedBy(entry))
	}
	return encodeUnlessEmpty(merged)
}

func enforcedBy(entry *appsv1alpha1.CatalogEntry) freeform.Object {
	if entry.Spec.Values == nil {
		return nil
	}
	enforced, _ := freeform.Decode(entry.Spec.Values.Enforced)
	return enforced
}

func encodeUnlessEmpty(values freeform.Object) *runtime.RawExtension {
	if len(values) == 0 {
		return nil
	}
	// What was decoded from JSON can be encoded.
	raw, _ := freeform.Encode(values)
	return raw
}

// CatalogSecrets returns the strings in an entry's defaults and enforced values that look like credentials.
func CatalogSecrets(entry *appsv1alpha1.CatalogEntry) []Finding {
	if entry == nil || entry.Spec.Values == nil {
		return nil
	}
	const advice = "which every signed-in user could see; list its path in spec.install.generatedValues, or leave it to each instance's spec.secretValues"
	path := field.NewPath("spec", "values")
	defaults, _ := freeform.Decode(entry.Spec.Values.Defaults)
	return append(credentials(defaults, path.Child("defaults"), advice), credentials(enforcedBy(entry), path.Child("enforced"), advice)...)
}

// EnforcedConflicts returns the keys that an entry enforces, and that another entry of its chart enforces with another value.
func (p Instances) EnforcedConflicts(entry *appsv1alpha1.CatalogEntry) []Finding {
	own := enforcedBy(entry)
	if len(own) == 0 || entry.Spec.Chart == nil {
		return nil
	}
	var findings []Finding
	for _, other := range p.pinning(PinnedChart(entry)) {
		if other.Name == entry.Name {
			continue
		}
		theirs := enforcedBy(other)
		for _, keys := range freeform.Overlaps(own, theirs) {
			if !reflect.DeepEqual(valueAt(own, keys), valueAt(theirs, keys)) {
				findings = append(findings, Finding{
					Field: freeform.Path(field.NewPath("spec", "values", "enforced"), keys).String(),
					Message: fmt.Sprintf("CatalogEntry %q enforces another value for this chart; every instance of it gets that of %q, the first by name",
						other.Name, min(entry.Name, other.Name)),
				})
			}
		}
	}
	return findings
}

func valueAt(value any, keys []string) any {
	for _, key := range keys {
		object, _ := value.(freeform.Object)
		value = object[key]
	}
	return value
}
