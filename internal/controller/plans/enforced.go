package plans

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fielddiff"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// enforcedChanges compares two sets of the catalog's enforced values, which everyone may read.
func enforcedChanges(before, after *runtime.RawExtension) []opsv1alpha1.PlannedField {
	// The server stores none that don't decode.
	from, _ := freeform.Decode(before)
	to, _ := freeform.Decode(after)
	var fields []opsv1alpha1.PlannedField
	for _, change := range fielddiff.Between(from, to) {
		fields = append(fields, opsv1alpha1.PlannedField{Path: change.Path, From: asJSON(change.From), To: asJSON(change.To)})
	}
	return fields
}

// asJSON is empty for a value that is absent.
func asJSON(value any) string {
	if value == nil {
		return ""
	}
	// What was decoded from JSON can be encoded.
	encoded, _ := json.Marshal(value)
	return string(encoded)
}
