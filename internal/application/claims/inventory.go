package claims

import (
	"context"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

// inventory returns a release's objects. Flux lists them only from 2.8 on, and
// only once it has installed or upgraded the release. Otherwise Helm's own record is read.
func inventory(ctx context.Context, reader client.Reader, release *helmv2.HelmRelease) (helmstore.Objects, error) {
	if release.Status.Inventory != nil {
		var objects helmstore.Objects
		for _, entry := range release.Status.Inventory.Entries {
			if object, ok := InventoryObject(entry); ok {
				objects = append(objects, object)
			}
		}
		return objects, nil
	}
	latest := release.Status.History.Latest()
	if latest == nil {
		return nil, nil
	}
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: release.Namespace, Name: helmstore.SecretName(latest.Name, latest.Version)}
	// The API server may read no Secrets. It only previews what the controller then looks at again.
	if err := reader.Get(ctx, key, &secret); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", key.Name, err)
	}
	// A record that can't be read is of no use to Helm either, and must not stop the backups of the namespace.
	stored, _ := helmstore.Decode(&secret)
	objects, _ := stored.Objects()
	return objects, nil
}

// InventoryObject reads an entry of Flux's inventory, whose ID is <namespace>_<name>_<group>_<kind>, with "__" for a colon in the name.
func InventoryObject(entry helmv2.ResourceRef) (helmstore.Object, bool) {
	parts := strings.Split(entry.ID, "_")
	last := len(parts) - 1
	if last < 3 {
		return helmstore.Object{}, false
	}
	return helmstore.Object{
		GroupVersionKind: schema.GroupVersionKind{Group: parts[last-1], Version: entry.Version, Kind: parts[last]},
		Namespace:        parts[0],
		Name:             strings.ReplaceAll(strings.Join(parts[1:last-1], "_"), "__", ":"),
	}, true
}
