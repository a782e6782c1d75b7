package keptdata

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
)

// dataKinds hold data, or take it with them when they are deleted.
var dataKinds = []schema.GroupKind{
	claimKind, secretKind, {Kind: "PersistentVolume"}, {Kind: "Namespace"},
	{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
}

// MarkSecrets notes on each Secret of the release which chart version and values it was made for, as
// helmstore.Release.Inputs gives them. One that an operator made for the release is kept from the garbage collector.
func (r Release) MarkSecrets(ctx context.Context, deployer client.Client, inputs string) error {
	secrets := &metav1.PartialObjectMetadataList{}
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	if err := deployer.List(ctx, secrets, client.InNamespace(r.Namespace.Name)); err != nil {
		return fmt.Errorf("listing Secrets: %w", err)
	}
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		own := r.Objects.Find(secretKind, secret.Name)
		ofChart := own != nil && (own.Hook || r.managedByHelm(secret))
		if err := edit.Object(ctx, deployer, secret, func() {
			if ofChart {
				metav1.SetMetaDataAnnotation(&secret.ObjectMeta, secretOfAnnotation, r.Name)
				metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inputsAnnotation, inputs)
			}
			if r.Objects.OwnerOf(secret) != nil {
				r.pin(secret)
			}
		}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// DeleteAllButData does what Helm's uninstall does to a release's objects, in any namespace, but leaves those
// that hold data. It names the objects that have yet to go. Hooks don't run, since one may be there to remove data.
func (r Release) DeleteAllButData(ctx context.Context, deployer client.Client, objects helmstore.Objects) (awaited []string, err error) {
	for _, object := range slices.Backward(objects) {
		if object.Kept || slices.Contains(dataKinds, object.GroupKind()) {
			continue
		}
		described := object.Kind + " " + object.Name
		live := &metav1.PartialObjectMetadata{}
		live.SetGroupVersionKind(object.GroupVersionKind)
		err := deployer.Get(ctx, client.ObjectKey{Namespace: cmp.Or(object.Namespace, r.Namespace.Name), Name: object.Name}, live)
		switch {
		case apierrors.IsNotFound(err), meta.IsNoMatchError(err), err == nil && !r.managedByHelm(live):
			continue
		case err == nil && live.DeletionTimestamp == nil:
			// In the foreground, so that no Pod still writes to a claim when the next install mounts it.
			err = deployer.Delete(ctx, live, client.Preconditions{UID: &live.UID}, client.PropagationPolicy(metav1.DeletePropagationForeground))
		}
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("deleting %s: %w", described, err)
		}
		if !slices.Contains(awaited, described) {
			awaited = append(awaited, described)
		}
	}
	return awaited, nil
}
