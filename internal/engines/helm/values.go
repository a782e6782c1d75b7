package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// patched returns the instance with a merge patch applied to its inline values.
func patched(
	instance *appsv1alpha1.ApplicationInstance, valuesPatch *runtime.RawExtension,
) (*appsv1alpha1.ApplicationInstance, field.ErrorList) {
	after := instance.DeepCopy()
	if valuesPatch == nil {
		return after, nil
	}
	path := engines.ParametersPath("valuesPatch")
	if instance.Spec.Values == nil || instance.Spec.Values.Source != appsv1alpha1.ValuesSourceInline {
		return nil, field.ErrorList{field.Forbidden(path, "the target's values aren't inline; edit the Secret or ConfigMap that holds them")}
	}
	patch, err := freeform.Decode(valuesPatch)
	if err == nil {
		after.Spec.Values.Inline, err = freeform.Encode(freeform.MergePatch(inlineValues(instance), patch))
	}
	if err != nil {
		return nil, field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be an object of keys and values")}
	}
	if errs := freeform.Validate(after.Spec.Values.Inline, freeform.MaxValuesBytes, path); len(errs) > 0 {
		return nil, field.ErrorList{field.Forbidden(path, "would take the target's spec.values.inline past a limit: "+errs[0].Detail)}
	}
	return after, nil
}

// inlineValues is empty for values that are kept elsewhere. The server stores none that don't decode.
func inlineValues(instance *appsv1alpha1.ApplicationInstance) freeform.Object {
	if instance.Spec.Values != nil {
		if values, err := freeform.Decode(instance.Spec.Values.Inline); err == nil {
			return values
		}
	}
	return freeform.Object{}
}

// edit sets or removes one key of the values, or without a path replaces them all. A merge
// patch won't do for the way back, since it can't restore a null, which means something to Helm.
type edit struct {
	Path   []string `json:"path"`
	Value  any      `json:"value,omitempty"`
	Remove bool     `json:"remove,omitempty"`
}

// undoEdits returns the edits that turn after into before.
func undoEdits(before, after freeform.Object) []edit {
	var edits []edit
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if _, existed := before[key]; !existed {
			edits = append(edits, edit{Path: []string{key}, Remove: true})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		old := before[key]
		current, exists := after[key]
		oldObject, wasObject := old.(freeform.Object)
		currentObject, isObject := current.(freeform.Object)
		switch {
		case wasObject && isObject:
			for _, below := range undoEdits(oldObject, currentObject) {
				below.Path = append([]string{key}, below.Path...)
				edits = append(edits, below)
			}
		case !exists || !reflect.DeepEqual(old, current):
			edits = append(edits, edit{Path: []string{key}, Value: old})
		}
	}
	return edits
}

// encodeUndo returns the JSON of the edits that turn after into before, or nil if they are equal. It is never much longer
// than values may be: where the edits are, since each repeats its path, it holds one edit of the whole.
func encodeUndo(before, after freeform.Object) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	edits := undoEdits(before, after)
	if len(edits) == 0 {
		return nil, nil
	}
	for _, one := range edits {
		if err := encoder.Encode(one); err != nil {
			return nil, err
		}
		if encoded.Len() > freeform.MaxValuesBytes {
			edits = []edit{{Value: before}}
			break
		}
	}
	encoded.Reset()
	err := encoder.Encode(edits)
	return bytes.TrimSpace(encoded.Bytes()), err
}

// undone applies the result of encodeUndo to the values that it was made for.
func undone(values freeform.Object, undo []byte) (*runtime.RawExtension, error) {
	var edits []edit
	if len(undo) > 0 {
		if err := kjson.Unmarshal(undo, &edits); err != nil {
			return nil, fmt.Errorf("decoding the former values: %w", err)
		}
	}
	for _, edit := range edits {
		if whole, isObject := edit.Value.(freeform.Object); isObject && len(edit.Path) == 0 {
			values = whole
		}
		edit.apply(values)
	}
	return freeform.Encode(values)
}

func (e edit) apply(values freeform.Object) {
	for i, key := range e.Path {
		below, isObject := values[key].(freeform.Object)
		switch last := i == len(e.Path)-1; {
		case last && e.Remove:
			delete(values, key)
		case last:
			values[key] = e.Value
		case !isObject:
			return
		}
		values = below
	}
}
