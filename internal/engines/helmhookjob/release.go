package helmhookjob

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// release is one revision of a Helm release.
type release struct {
	name     string
	revision int
	hooks    []hook
}

// readRelease returns the target's current revision. Flux's history says which that is:
// anyone who can write a Secret could label one as newer.
func readRelease(ctx context.Context, reader client.Reader, target *appsv1alpha1.ApplicationInstance) (release, error) {
	notInstalled := podrun.Fail(reasonReleaseNotFound, "ApplicationInstance %s has no installed Helm release; wait until it is installed, and create a new Operation", target.Name)
	if target.Spec.Release == nil {
		return release{}, notInstalled
	}
	name := target.Spec.Release.Name
	helmRelease := &helmv2.HelmRelease{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: target.Namespace, Name: name}, helmRelease); client.IgnoreNotFound(err) != nil {
		return release{}, fmt.Errorf("reading HelmRelease %s: %w", name, err)
	}
	current := helmRelease.Status.History.Latest()
	if helmRelease.Labels[appsv1alpha1.InstanceLabel] != target.Name || current == nil || current.Status == "uninstalled" {
		return release{}, notInstalled
	}

	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: target.Namespace, Name: helmstore.SecretName(name, current.Version)}
	if err := reader.Get(ctx, key, secret); apierrors.IsNotFound(err) {
		return release{}, podrun.Fail(reasonReleaseNotFound, "Secret %s, which holds the installed Helm release, is gone", key.Name)
	} else if err != nil {
		return release{}, fmt.Errorf("reading Secret %s: %w", key.Name, err)
	}
	hooks, err := decodeHooks(secret)
	if err != nil {
		return release{}, podrun.Fail(reasonReleaseUnreadable, "Secret %s can't be used: %v", key.Name, err)
	}
	return release{name: name, revision: current.Version, hooks: hooks}, nil
}

func decodeHooks(secret *corev1.Secret) ([]hook, error) {
	stored, err := helmstore.Decode(secret)
	hooks := make([]hook, len(stored.Hooks))
	for i, found := range stored.Hooks {
		hooks[i] = hook(found)
	}
	return hooks, err
}
