package helm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const checkpointKind = "HelmUpgrade"

// checkpoint holds the way back, and lets the engine tell from the instance alone which of its writes have happened.
type checkpoint struct {
	Position steps.Position `json:"position,omitzero"`

	FromVersion string `json:"fromVersion,omitempty"`
	// Before and After are the fingerprints of the instance without and with the change.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Sources is the instance's sourcesFingerprint. It is empty if the checkpoint was migrated from version 1.
	Sources string `json:"sources,omitempty"`
	// FormerValues is the JSON of the edits that put the inline values back.
	FormerValues []byte `json:"formerValues,omitempty"`
	// HasReverted says that the former version and values have been written back.
	HasReverted bool `json:"hasReverted,omitempty"`
	// UnreachableSince is when the new chart first couldn't be fetched.
	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
}

// Format implements engines.Checkpoint.
func (checkpoint) Format() engines.Format {
	return engines.Format{Kind: checkpointKind, Version: 2}
}

func newCheckpoint(before, after *appsv1alpha1.ApplicationInstance) (checkpoint, error) {
	c := checkpoint{FromVersion: before.Spec.Chart.Version, Before: fingerprint(before), Sources: sourcesFingerprint(before)}
	err := c.expectChange(before, after)
	return c, err
}

// expectChange records what the upgrade makes of the instance, and the way back from there.
func (c *checkpoint) expectChange(before, after *appsv1alpha1.ApplicationInstance) (err error) {
	c.After, c.FormerValues = fingerprint(after), nil
	if edits := undoEdits(inlineValues(before), inlineValues(after)); len(edits) > 0 {
		c.FormerValues, err = json.Marshal(edits)
	}
	return err
}

func readCheckpoint(run engines.Run) (checkpoint, error) {
	version, err := run.CheckpointVersion()
	if err != nil {
		return checkpoint{}, err
	}
	if version == 1 {
		var old checkpointV1
		err = run.Checkpoint(&old)
		return old.migrate(run.Target), err
	}
	var current checkpoint
	err = run.Checkpoint(&current)
	return current, err
}

func (c checkpoint) changesNothing() bool {
	return c.Before == c.After
}

// matches reports whether an instance has the given fingerprint, and still takes its chart and values from the same places.
func (c checkpoint) matches(instance *appsv1alpha1.ApplicationInstance, wanted string) bool {
	hasSameSources := c.Sources == "" || c.Sources == sourcesFingerprint(instance)
	return hasSameSources && fingerprint(instance) == wanted
}

// fingerprint identifies the two things that an upgrade can change: the version and the inline values.
func fingerprint(instance *appsv1alpha1.ApplicationInstance) string {
	return hashOf(instance.Spec.Chart.Version, inlineValues(instance))
}

// sourcesFingerprint identifies where the chart and the values come from.
func sourcesFingerprint(instance *appsv1alpha1.ApplicationInstance) string {
	var secret, configMap appsv1alpha1.KeyReference
	if values := instance.Spec.Values; values != nil {
		secret, configMap = ptr.Deref(values.SecretRef, secret), ptr.Deref(values.ConfigMapRef, configMap)
	}
	return hashOf(instance.Spec.Chart.URL, secret.Name, secret.Key, configMap.Name, configMap.Key)
}

func hashOf(parts ...any) string {
	hash := sha256.New()
	// Strings and decoded JSON always encode, and a hash accepts every write.
	_ = json.NewEncoder(hash).Encode(parts)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
