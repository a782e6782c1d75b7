package engines

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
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

// IgnoreRepeated drops the error of creating an object that an earlier call has created.
// That can be a refusal too, since a quota is checked before the name is.
func (r Run) IgnoreRepeated(ctx context.Context, err error, kind schema.GroupVersionKind, object metav1.Object) error {
	if !refusal.Final(err) {
		return client.IgnoreAlreadyExists(err)
	}
	existing := &metav1.PartialObjectMetadata{}
	existing.SetGroupVersionKind(kind)
	readErr := r.Client.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetName()}, existing)
	if client.IgnoreNotFound(readErr) != nil {
		return readErr
	}
	if r.Owns(existing) {
		return nil
	}
	return err
}

// Delete deletes an object, unless it has changed since it was read.
func Delete(ctx context.Context, writer client.Writer, object client.Object, options ...client.DeleteOption) error {
	unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	if err := writer.Delete(ctx, object, append(options, unchanged)...); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.GetName(), err)
	}
	return nil
}
