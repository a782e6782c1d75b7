package crdmove

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// renewed is the metadata that any new object gets anew. The plan names it once.
var renewed = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"}

// dropped returns the paths that hold something in an old object, and nothing in the converted one.
func dropped(old *unstructured.Unstructured, converted client.Object) ([]string, error) {
	kept, err := toUnstructured(converted)
	if err != nil {
		return nil, err
	}
	old = old.DeepCopy()
	for _, name := range renewed {
		unstructured.RemoveNestedField(old.Object, "metadata", name)
	}
	var paths []string
	for _, part := range []string{"metadata", "spec", "status"} {
		paths = append(paths, missing(field.NewPath(part), old.Object[part], kept.Object[part])...)
	}
	return paths, nil
}

func missing(path *field.Path, was, is any) []string {
	if was == nil || reflect.ValueOf(was).IsZero() {
		return nil
	}
	if is == nil {
		return []string{path.String()}
	}
	var paths []string
	switch was := was.(type) {
	case freeform.Object:
		if is, ok := is.(freeform.Object); ok {
			for _, key := range sorted(was) {
				paths = append(paths, missing(freeform.Child(path, key), was[key], is[key])...)
			}
		}
	case []any:
		if is, ok := is.([]any); ok && len(is) < len(was) {
			paths = append(paths, path.String()+" (some)")
		}
	}
	return paths
}
