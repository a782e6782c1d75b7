package bundle

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Read returns an object as it is now, without a Role, or nil. It says too whether another object controls it.
func Read(ctx context.Context, reader client.Reader, namespace, kind, name string) (object *Object, isControlled bool, err error) {
	object, live, err := readObject(ctx, reader, namespace, kind, name)
	return object, object != nil && metav1.GetControllerOf(live) != nil, err
}

// HasDataOf reports whether two objects have the same keys and values.
func (o Object) HasDataOf(other Object) bool {
	return maps.EqualFunc(o.Data, other.Data, bytes.Equal) && maps.Equal(o.Text, other.Text)
}

// In returns the object as the cluster takes it.
func (o Object) In(namespace string) client.Object {
	metadata := metav1.ObjectMeta{Namespace: namespace, Name: o.Name, Labels: o.Labels, Annotations: o.Annotations}
	var immutable *bool
	if o.Immutable {
		immutable = new(true)
	}
	if o.Kind == KindConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metadata, Immutable: immutable, Data: o.Text, BinaryData: o.Data}
	}
	return &corev1.Secret{ObjectMeta: metadata, Immutable: immutable, Type: o.Type, Data: o.Data}
}

// Write creates an object, or gives the one of its name its data. What that one held must be safe elsewhere.
func (o Object) Write(ctx context.Context, c client.Client, namespace string) error {
	present, live, err := readObject(ctx, c, namespace, o.Kind, o.Name)
	if err != nil || present != nil && present.HasDataOf(o) {
		return err
	}
	// Neither an immutable object's data nor a Secret's type can be changed.
	if present != nil && (present.Immutable || o.Type != "" && present.Type != o.Type) {
		if err := engines.Delete(ctx, c, live); err != nil {
			return err
		}
		o.Labels, o.Annotations, o.Immutable, live = live.GetLabels(), live.GetAnnotations(), present.Immutable, nil
		// Shutting down must not come between the deletion and the creation.
		ctx = context.WithoutCancel(ctx)
	}
	switch live := live.(type) {
	case *corev1.Secret:
		err = edit.Object(ctx, c, live, func() { live.Data = o.Data })
	case *corev1.ConfigMap:
		err = edit.Object(ctx, c, live, func() { live.Data, live.BinaryData = o.Text, o.Data })
	default:
		err = c.Create(ctx, o.In(namespace))
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", o, err)
	}
	return nil
}

// NewestRevision returns Helm's newest revision of a release, with the inputs that it had. Both are zero if there is none.
func NewestRevision(ctx context.Context, reader client.Reader, namespace, release string) (helmstore.Revision, string, error) {
	secrets, err := listSecrets(ctx, reader, namespace)
	revisions := helmstore.Current(release, secrets)
	if len(revisions) == 0 {
		return helmstore.Revision{}, "", err
	}
	stored, err := readRelease(ctx, reader, namespace, revisions[0])
	return revisions[0], stored.Inputs, err
}

func listSecrets(ctx context.Context, reader client.Reader, namespace string) ([]metav1.PartialObjectMetadata, error) {
	secrets := &metav1.PartialObjectMetadataList{}
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	if err := reader.List(ctx, secrets, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing Secrets: %w", err)
	}
	return secrets.Items, nil
}

func readRelease(ctx context.Context, reader client.Reader, namespace string, revision helmstore.Revision) (helmstore.Release, error) {
	var secret corev1.Secret
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: revision.Secret}, &secret); err != nil {
		return helmstore.Release{}, fmt.Errorf("reading Secret %s: %w", revision.Secret, err)
	}
	// A record that can't be read is of no use to Helm either.
	stored, _ := helmstore.Decode(&secret)
	return stored, nil
}
