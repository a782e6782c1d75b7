package applicationinstance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// composedLabel marks the Secrets in which Flux gets spec.secretValues, with their release's name.
// They are written with the deployer's rights.
const composedLabel = "apps.vworkspace.io/composed"

// keepComposed returns the Secret for a revision of spec.secretValues, and creates it if need be.
func (p *pass) keepComposed(ctx context.Context, stated layers.Stated, revision string) (metav1.Object, error) {
	name, err := stated.ComposedName(p.instance, revision)
	if err != nil {
		return nil, err
	}
	existing := metadataOf(corev1.SchemeGroupVersion.WithKind(secretKind))
	switch found, err := p.read(ctx, p.caches.secrets, secretKind, name, existing); {
	case err != nil:
		return nil, err
	case found && !flux.Owns(p.instance, existing):
		return nil, fmt.Errorf("writing Secret %s: %w", name, errTaken)
	case found:
		return existing, nil
	}

	secrets, err := p.readLayer(ctx, flux.SecretValues(p.instance), stated.Below)
	if _, isProblem := errors.AsType[*layers.Problem](err); isProblem || err == nil && secrets.revision != revision {
		// A Secret has changed since it was judged.
		return nil, errBehind
	} else if err != nil {
		return nil, err
	}
	document, _ := stated.ForFlux(secrets.merged)
	encoded, err := freeform.Encode(document)
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.instance.Namespace, Name: name, Labels: p.labels()},
		Immutable:  new(true), Data: map[string][]byte{flux.ValuesKey: yamlSafe(encoded.Raw)},
	}
	secret.Labels[composedLabel] = p.instance.Spec.Release.Name
	deployer, err := p.deployer(p.instance.Namespace)
	if err != nil {
		return nil, err
	}
	if err := deployer.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
		return nil, errBehind
	} else if err != nil {
		return nil, fmt.Errorf("writing Secret %s, in which Flux gets spec.secretValues: %w", name, err)
	}
	p.note.wrote(secretKind, secret, p.clock.Now())
	return secret, nil
}

// deleteComposed deletes the release's composed Secrets, but for one. Some may be from an instance that had it before.
func (p *pass) deleteComposed(ctx context.Context, except string) error {
	list := metadataListOf(secretKind)
	if err := owned(ctx, p.caches.secrets, p.instance.Namespace, composedKey(p.instance.Spec.Release.Name), list); err != nil {
		return err
	}
	for _, item := range list.Items {
		// A user's own copy of one may have kept the label.
		isComposed := strings.HasPrefix(item.Name, p.instance.Spec.Release.Name+layers.ComposedInfix)
		if !isComposed || item.Name == except || item.DeletionTimestamp != nil {
			continue
		}
		deployer, err := p.deployer(p.instance.Namespace)
		if err != nil {
			return err
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: item.Namespace, Name: item.Name}}
		if err := deployer.Delete(ctx, secret, client.Preconditions{UID: ptr.To(item.UID)}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Secret %s: %w", item.Name, err)
		}
	}
	return nil
}

func composedKey(release string) string {
	return "composed/" + release
}
