package plans

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// enforcedChanges compares two sets of the catalog's enforced values, which everyone may read.
func enforcedChanges(before, after *runtime.RawExtension) []opsv1alpha1.PlannedField {
	from, to := leavesOf(before), leavesOf(after)
	paths := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(paths)
	var changes []opsv1alpha1.PlannedField
	for _, path := range slices.Compact(paths) {
		if from[path] != to[path] {
			changes = append(changes, opsv1alpha1.PlannedField{Path: path, From: from[path], To: to[path]})
		}
	}
	return changes
}

// leavesOf returns each value as JSON, by its path as spec.secretValues would write it.
func leavesOf(raw *runtime.RawExtension) map[string]string {
	leaves := map[string]string{}
	var walk func(prefix string, values freeform.Object)
	walk = func(prefix string, values freeform.Object) {
		for key, value := range values {
			path := prefix + strings.ReplaceAll(key, ".", `\.`)
			if object, isObject := value.(freeform.Object); isObject && len(object) > 0 {
				walk(path+".", object)
				continue
			}
			// What was decoded from JSON can be encoded.
			encoded, _ := json.Marshal(value)
			leaves[path] = string(encoded)
		}
	}
	// The server stores none that don't decode.
	values, _ := freeform.Decode(raw)
	walk("", values)
	return leaves
}
