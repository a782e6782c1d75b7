package helmhookjob

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const releaseSecretType corev1.SecretType = "helm.sh/release.v1"

// A Secret's one MiB of gzip can hold a GiB, and a few MiB of JSON a million empty hooks.
const (
	maxReleaseBytes = 32 << 20
	maxHooks        = 1000
)

// These are all that is said about a bad payload: a decoder's own error can quote it.
var (
	errMalformed    = errors.New("it does not hold a Helm release")
	errTooLarge     = fmt.Errorf("it is larger than the limit of %d MiB when decompressed", maxReleaseBytes>>20)
	errTooManyHooks = fmt.Errorf("it has more than the limit of %d hooks", maxHooks)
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
	key := client.ObjectKey{Namespace: target.Namespace, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, current.Version)}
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
	payload, err := base64.StdEncoding.AppendDecode(nil, secret.Data["release"])
	if err != nil || secret.Type != releaseSecretType {
		return nil, errMalformed
	}
	if bytes.HasPrefix(payload, []byte{0x1f, 0x8b, 0x08}) {
		if payload, err = gunzip(payload); err != nil {
			return nil, err
		}
	}
	var stored struct {
		Hooks hookList `json:"hooks"`
	}
	if err := json.Unmarshal(payload, &stored); errors.Is(err, errTooManyHooks) {
		return nil, errTooManyHooks
	} else if err != nil {
		return nil, errMalformed
	}
	return stored.Hooks, nil
}

// gunzip measures the stream before it keeps any, so that a bomb is refused without taking memory.
func gunzip(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, errMalformed
	}
	size, err := io.Copy(io.Discard, io.LimitReader(reader, maxReleaseBytes+1))
	if err != nil {
		return nil, errMalformed
	}
	if size > maxReleaseBytes {
		return nil, errTooLarge
	}
	if err := reader.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, errMalformed
	}
	plain := make([]byte, size)
	if _, err := io.ReadFull(reader, plain); err != nil {
		return nil, errMalformed
	}
	return plain, nil
}

// hookList stops decoding at maxHooks.
type hookList []hook

func (l *hookList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first != nil && first != json.Delim('[') {
		return errMalformed
	}
	for decoder.More() {
		if len(*l) == maxHooks {
			return errTooManyHooks
		}
		var next hook
		if err := decoder.Decode(&next); err != nil {
			return err
		}
		*l = append(*l, next)
	}
	return nil
}
