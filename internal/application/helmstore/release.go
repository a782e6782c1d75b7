// Package helmstore reads the Secrets in which Helm stores the revisions of a release.
// A tenant may be able to write them, so they are read as hostile input.
package helmstore

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// SecretType is the type of the Secrets that hold a revision.
const SecretType corev1.SecretType = "helm.sh/release.v1"

// A Secret's one MiB of gzip can hold a GiB, and a few MiB of JSON a million empty hooks.
const (
	MaxBytes = 32 << 20
	MaxHooks = 1000
)

// These are all that is said about a bad payload: a decoder's own error can quote it.
var (
	ErrMalformed    = errors.New("it does not hold a Helm release")
	ErrTooLarge     = fmt.Errorf("it is larger than the limit of %d MiB when decompressed", MaxBytes>>20)
	ErrTooManyHooks = fmt.Errorf("it has more than the limit of %d hooks", MaxHooks)
)

// Release is one revision, as far as we read it.
type Release struct {
	// Manifest is the YAML of all objects but the hooks. It holds the data of Secrets.
	Manifest string
	Hooks    []Hook
	// Values is the JSON of the values that Helm was given. It holds what came from a Secret.
	Values []byte
	// Inputs is the same for revisions with the same chart version and values.
	Inputs string
}

// Hook is an object that Helm creates before or after an action.
type Hook struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Manifest string `json:"manifest"`
}

// SecretName returns the name of the Secret that holds a revision.
func SecretName(release string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, revision)
}

// Decode returns the revision that a Secret holds.
func Decode(secret *corev1.Secret) (Release, error) {
	payload, err := Payload(secret)
	if err != nil {
		return Release{}, err
	}
	var stored struct {
		Manifest string          `json:"manifest"`
		Hooks    hookList        `json:"hooks"`
		Values   json.RawMessage `json:"config"`
		Chart    struct {
			Metadata struct {
				Version string `json:"version"`
			} `json:"metadata"`
		} `json:"chart"`
	}
	if err := json.Unmarshal(payload, &stored); errors.Is(err, ErrTooManyHooks) {
		return Release{}, ErrTooManyHooks
	} else if err != nil {
		return Release{}, ErrMalformed
	}
	inputs := sha256.Sum256(append(slices.Clip(stored.Values), stored.Chart.Metadata.Version...))
	return Release{Manifest: stored.Manifest, Hooks: stored.Hooks, Values: stored.Values, Inputs: fmt.Sprintf("%x", inputs[:16])}, nil
}

// Payload returns the JSON of a revision.
func Payload(secret *corev1.Secret) ([]byte, error) {
	payload, err := base64.StdEncoding.AppendDecode(nil, secret.Data["release"])
	if err != nil || secret.Type != SecretType {
		return nil, ErrMalformed
	}
	if bytes.HasPrefix(payload, []byte{0x1f, 0x8b, 0x08}) {
		return gunzip(payload)
	}
	return payload, nil
}

// gunzip measures the stream before it keeps any, so that a bomb is refused without taking memory.
func gunzip(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, ErrMalformed
	}
	size, err := io.Copy(io.Discard, io.LimitReader(reader, MaxBytes+1))
	if err != nil {
		return nil, ErrMalformed
	}
	if size > MaxBytes {
		return nil, ErrTooLarge
	}
	if err := reader.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, ErrMalformed
	}
	plain := make([]byte, size)
	if _, err := io.ReadFull(reader, plain); err != nil {
		return nil, ErrMalformed
	}
	return plain, nil
}

// hookList stops decoding at MaxHooks.
type hookList []Hook

func (l *hookList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first != nil && first != json.Delim('[') {
		return ErrMalformed
	}
	for decoder.More() {
		if len(*l) == MaxHooks {
			return ErrTooManyHooks
		}
		var next Hook
		if err := decoder.Decode(&next); err != nil {
			return err
		}
		*l = append(*l, next)
	}
	return nil
}
