package helm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// upgraded returns the instance as the parameters would leave it.
func upgraded(instance *appsv1alpha1.ApplicationInstance, p parameters) (*appsv1alpha1.ApplicationInstance, field.ErrorList) {
	if instance.Spec.Chart == nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("spec", "targetRef", "name"), instance.Name, "is a placeholder, which has no release to upgrade")}
	}
	after := instance.DeepCopy()
	if p.TargetVersion != "" {
		after.Spec.Chart.Version = p.TargetVersion
	}
	if p.ValuesPatch == nil {
		return after, nil
	}
	path := engines.ParametersPath("valuesPatch")
	if instance.Spec.Values == nil || instance.Spec.Values.Source != appsv1alpha1.ValuesSourceInline {
		return nil, field.ErrorList{field.Forbidden(path, "the target's values aren't inline; edit the Secret or ConfigMap that holds them")}
	}
	patch, err := freeform.Decode(p.ValuesPatch)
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

// edit sets or removes one key of the values. A merge patch won't do for the way
// back, since it can't restore a null, which means something to Helm.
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

// reverted returns the upgraded instance as it was before.
func reverted(instance *appsv1alpha1.ApplicationInstance, saved checkpoint) (*appsv1alpha1.ApplicationInstance, error) {
	before := instance.DeepCopy()
	before.Spec.Chart.Version = saved.FromVersion
	if len(saved.FormerValues) == 0 {
		return before, nil
	}
	var edits []edit
	if err := kjson.Unmarshal(saved.FormerValues, &edits); err != nil {
		return nil, fmt.Errorf("decoding the former values: %w", err)
	}
	values := inlineValues(instance)
	for _, edit := range edits {
		edit.apply(values)
	}
	var err error
	before.Spec.Values.Inline, err = freeform.Encode(values)
	return before, err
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
