package engines

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Get reads an object into a local struct, for a kind whose Go types we don't import.
func Get[T any](ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, key client.ObjectKey) (*T, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, err
	}
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("decoding %s %s: %w", kind.Kind, key, err)
	}
	return typed, nil
}

// List is Get for many objects.
func List[T any](ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, options ...client.ListOption) ([]T, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := reader.List(ctx, list, options...); err != nil {
		return nil, err
	}
	items := make([]T, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &items[i]); err != nil {
			return nil, fmt.Errorf("decoding %s %s: %w", kind.Kind, item.GetName(), err)
		}
	}
	return items, nil
}

// Create creates an object from a local struct. A field that the cluster's
// definition of the kind lacks is an error, where it would otherwise be dropped.
func Create[T any](ctx context.Context, writer client.Writer, kind schema.GroupVersionKind, typed *T) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", kind.Kind, err)
	}
	delete(content, "status")
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(kind)
	return writer.Create(ctx, object, client.FieldOwner(appsv1alpha1.ManagedByOperator), client.FieldValidation(metav1.FieldValidationStrict))
}

// Partial returns an object that a client can patch or delete, for a kind whose Go types we don't import.
func Partial(kind schema.GroupVersionKind, object metav1.ObjectMeta) client.Object {
	partial := &unstructured.Unstructured{}
	partial.SetGroupVersionKind(kind)
	partial.SetNamespace(object.Namespace)
	partial.SetName(object.Name)
	partial.SetUID(object.UID)
	partial.SetResourceVersion(object.ResourceVersion)
	return partial
}
