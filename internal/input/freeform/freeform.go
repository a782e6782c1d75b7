// Package freeform handles the JSON objects whose keys users choose: chart values, parameters and schemas.
package freeform

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// Object is a decoded JSON object. Its whole numbers are int64.
type Object = map[string]any

// Decode decodes an object. An unset one is empty.
func Decode(raw *runtime.RawExtension) (Object, error) {
	object := Object{}
	if raw == nil || len(raw.Raw) == 0 {
		return object, nil
	}
	// The decoder's own message would quote the content.
	if err := json.Unmarshal(raw.Raw, &object); err != nil || object == nil {
		return nil, errors.New("must be an object of keys and values")
	}
	return object, nil
}

// Blank reports whether a file of values holds only white space and a byte-order mark.
func Blank(content []byte) bool {
	// In UTF-16 they add zeros and invalid bytes, which read as U+FFFD.
	return len(bytes.Trim(content, " \t\r\n\ufeff\x00\ufffd")) == 0
}

// Encode encodes an object with sorted keys and no spaces, so that equal objects give equal bytes.
func Encode(object Object) (*runtime.RawExtension, error) {
	var buffer bytes.Buffer
	encoder := stdjson.NewEncoder(&buffer)
	// Escapes would count six times against the size limits.
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return nil, err
	}
	return &runtime.RawExtension{Raw: bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))}, nil
}

// Normalize rewrites raw as Encode would write it, so that another order of keys is no
// change. What isn't an object stays as it is, for validation to refuse. The stored value,
// if there is one, is normal already, which saves the work for an unchanged field.
func Normalize(raw, stored *runtime.RawExtension) {
	if raw == nil || stored != nil && bytes.Equal(raw.Raw, stored.Raw) {
		return
	}
	if object, err := Decode(raw); err == nil {
		if normal, err := Encode(object); err == nil {
			*raw = *normal
		}
	}
}

// Merge returns base with over laid on it: objects merge, and all else, null too, replaces.
// Neither argument is changed, but the result shares their values.
func Merge(base, over Object) Object {
	merged := make(Object, len(base)+len(over))
	maps.Copy(merged, base)
	for key, value := range over {
		below, belowIsObject := merged[key].(Object)
		if above, ok := value.(Object); ok && belowIsObject {
			value = Merge(below, above)
		}
		merged[key] = value
	}
	return merged
}

// MergePatch returns base with a JSON merge patch (RFC 7386) applied: like Merge, but a
// null in the patch removes its key. Nulls in base stay, as they mean something to Helm.
func MergePatch(base, patch Object) Object {
	merged := make(Object, len(base)+len(patch))
	maps.Copy(merged, base)
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case Object:
			below, _ := merged[key].(Object)
			merged[key] = MergePatch(below, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// Overlaps returns, in order, the paths at which Merge would let over replace a value of base.
func Overlaps(base, over Object) [][]string {
	var paths [][]string
	for _, key := range slices.Sorted(maps.Keys(base)) {
		value, set := over[key]
		if !set {
			continue
		}
		below, belowIsObject := base[key].(Object)
		above, aboveIsObject := value.(Object)
		if !belowIsObject || !aboveIsObject {
			paths = append(paths, []string{key})
			continue
		}
		for _, path := range Overlaps(below, above) {
			paths = append(paths, append([]string{key}, path...))
		}
	}
	return paths
}
