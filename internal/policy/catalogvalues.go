package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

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
