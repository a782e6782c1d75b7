package applicationinstance

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
)

// protectSecrets has Helm leave the Secrets of a release with claims. Once a revision that dropped one is
// deployed, the Secret stays if a claim has been dropped too, and is otherwise deleted as Helm would have.
func (p *pass) protectSecrets(ctx context.Context) error {
	if !p.mayChangeApplication() {
		return nil
	}
	data, instance := p.application.data, string(p.instance.UID)
	var hasClaims, droppedClaims bool
	for i := range p.application.claims {
		claim := &p.application.claims[i]
		hasClaims, droppedClaims = hasClaims || data.Holds(claim), droppedClaims || data.Dropped(claim)
	}
	secrets := metadataListOf(secretKind)
	if err := owned(ctx, p.caches.secrets, p.instance.Namespace, secretsKey(data.Name), secrets); err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(secretKind))
		var err error
		switch dropped := data.DroppedSecret(&secret, instance) && p.application.newest().Status == helmstore.Deployed; {
		case dropped && droppedClaims:
			err = p.change(ctx, &secret, func(secret client.Object) { keptdata.KeepSecret(secret) })
		case dropped:
			err = p.deleteSecret(ctx, secret.DeepCopy())
		case hasClaims:
			err = p.change(ctx, &secret, func(secret client.Object) { data.ProtectSecret(secret, instance) })
		}
		if err != nil {
			return fmt.Errorf("keeping Secret %s with the release's claims: %w", secret.Name, err)
		}
	}
	return nil
}

// deleteSecret deletes a Secret unless it has changed since the cache saw it.
func (p *pass) deleteSecret(ctx context.Context, secret *metav1.PartialObjectMetadata) error {
	writer, err := p.writerOf(secret)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(writer.Delete(ctx, secret, client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}))
}
