package bundle

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// formatVersion rises only if an older release must not act on what a later one has written.
const formatVersion = 1

// Description is what the controller knew of an application at a backup.
type Description struct {
	Version     int                            `json:"version"`
	Source      opsv1alpha1.RestorePointSource `json:"source"`
	Consistency opsv1alpha1.Consistency        `json:"consistency,omitempty"`
	Images      []string                       `json:"images,omitempty"`
	// Requests is the bytes that the chart asked for, by claim. A claim may have been expanded since, and Helm could not shrink it.
	Requests map[string]int64 `json:"requests,omitempty"`
	// Manifest is nil, and Digest empty, if the backup holds only volumes.
	Manifest *opsv1alpha1.RestorePointManifest `json:"manifest,omitempty"`
	// Digest is the SHA-256 of the encoded Bundle.
	Digest string `json:"digest,omitempty"`
	// Secrets tells whether the Bundle's Secrets have changed since. A weak password could be guessed
	// from a fingerprint, so none goes into a checkpoint, a status or anything else that a tenant reads.
	Secrets []Fingerprint `json:"secrets,omitempty"`
	// Repository is set by engine volsync alone.
	Repository *Repository `json:"repository,omitempty"`
}

// Fingerprint stands for a Secret's data.
type Fingerprint struct {
	Name string `json:"name"`
	Sum  string `json:"sum"`
}

// Bundle is an application's Secrets and ConfigMaps.
type Bundle struct {
	Objects []Object `json:"objects,omitempty"`
}

// The kinds of Object.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// Role says what an Object is to the application.
type Role string

const (
	// RoleChart is that of a Secret which the chart or one of its hooks renders.
	RoleChart Role = "Chart"
	// RoleValues is that of the object which spec.values refers to.
	RoleValues Role = "Values"
	// RoleSecretValues is that of a Secret which only spec.secretValues refers to.
	RoleSecretValues Role = "SecretValues"
	// RoleRepository is that of the credentials for the chart's repository.
	RoleRepository Role = "Repository"
	// RoleUsed is that of any other object that the workloads use.
	RoleUsed Role = "Used"
)

// Object is a Secret or a ConfigMap, without what ties it to one cluster.
type Object struct {
	Kind        string            `json:"kind"`
	Name        string            `json:"name"`
	Role        Role              `json:"role"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Type        corev1.SecretType `json:"type,omitempty"`
	Immutable   bool              `json:"immutable,omitempty"`
	// Data is a Secret's data, or a ConfigMap's binaryData. Text is a ConfigMap's data.
	Data map[string][]byte `json:"data,omitempty"`
	Text map[string]string `json:"text,omitempty"`
}

// String returns the kind and the name.
func (o Object) String() string {
	return o.Kind + " " + o.Name
}

// Find returns an object, or nil.
func (b *Bundle) Find(kind, name string) *Object {
	if i := slices.IndexFunc(b.Objects, func(o Object) bool { return o.Kind == kind && o.Name == name }); i >= 0 {
		return &b.Objects[i]
	}
	return nil
}

// HoldsApplication reports whether a backup has a manifest and a Bundle. The Description may be nil.
func (d *Description) HoldsApplication() bool {
	return d != nil && d.Manifest != nil && d.Digest != ""
}

// OnlyVolumes returns the Description of a backup whose Bundle could not be stored.
func (d Description) OnlyVolumes() Description {
	d.Manifest, d.Digest, d.Secrets, d.Requests = nil, "", nil, nil
	return d
}

// ChangedSecrets names the backup's Secrets that a namespace now has other data in, or lacks.
func (d *Description) ChangedSecrets(ctx context.Context, reader client.Reader, namespace string) ([]string, error) {
	var changed []string
	for _, recorded := range d.Secrets {
		var secret corev1.Secret
		err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: recorded.Name}, &secret)
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Secret %s: %w", recorded.Name, err)
		}
		if err != nil || d.fingerprint(secret.Data) != recorded.Sum {
			changed = append(changed, recorded.Name)
		}
	}
	return changed, nil
}

// fingerprint differs from one backup to the next for the same data.
func (d *Description) fingerprint(data map[string][]byte) string {
	sum := hmac.New(sha256.New, []byte(d.Source.OperationUID))
	for _, key := range slices.Sorted(maps.Keys(data)) {
		sum.Write(fmt.Appendf(nil, "%q%q", key, data[key]))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
