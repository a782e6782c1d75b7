package engines

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ObjectName returns the name of an object of this Operation: a DNS label that is the
// same on every call, and that no other Operation in any namespace shares. An
// Operation with several objects of one kind tells them apart by parts.
func (r Run) ObjectName(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{string(r.Operation.UID)}, parts...), "/")))
	suffix := "-" + hex.EncodeToString(sum[:6])
	prefix := strings.ReplaceAll(r.Operation.Name, ".", "-")
	prefix = prefix[:min(len(prefix), validation.DNS1123LabelMaxLength-len(suffix))]
	return strings.TrimRight(prefix, "-") + suffix
}

// Labels returns the labels that every object of this Operation carries.
func (r Run) Labels() map[string]string {
	labels := map[string]string{
		opsv1alpha1.OperationLabel:  string(r.Operation.UID),
		appsv1alpha1.InstanceLabel:  r.Operation.Spec.TargetRef.Name,
		appsv1alpha1.ManagedByLabel: appsv1alpha1.ManagedByOperator,
	}
	if r.ClusterID != "" {
		labels[appsv1alpha1.ClusterIDLabel] = r.ClusterID
	}
	return labels
}

// Owns reports whether an object was made for this Operation.
func (r Run) Owns(object metav1.Object) bool {
	return object.GetLabels()[opsv1alpha1.OperationLabel] == string(r.Operation.UID)
}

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
