package helm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const checkpointKind = "HelmUpgrade"

// checkpoint holds the way back, and lets the engine tell from the instance alone which of its writes have happened.
type checkpoint struct {
	Position steps.Position `json:"position,omitzero"`

	// Stops are the versions on the way to ToVersion. Each has a leg, and the last leg leads to ToVersion.
	Stops     []string `json:"stops,omitempty"`
	ToVersion string   `json:"toVersion,omitempty"`
	// SetsAllInputs says that the upgrade is to a revision, and so concerns more than the version and the inline values.
	SetsAllInputs bool `json:"setsAllInputs,omitempty"`
	leg
}

// leg is the part of the checkpoint that begins anew at each stop.
type leg struct {
	FromVersion string `json:"fromVersion,omitempty"`
	// Before and After are the fingerprints of the instance without and with the change. After is empty until that is worked out.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Sources is the instance's sourcesFingerprint. It is empty with SetsAllInputs, and if the checkpoint was migrated from version 1.
	Sources string `json:"sources,omitempty"`
	// FormerValues is the JSON of the edits that put the inline values back.
	FormerValues []byte `json:"formerValues,omitempty"`
	// FormerInputs is the JSON of the other inputs that are put back: the enforced values, and with SetsAllInputs the rest.
	FormerInputs []byte `json:"formerInputs,omitempty"`
	// HasReverted says that the former inputs have been written back.
	HasReverted bool `json:"hasReverted,omitempty"`
	// UnreachableSince is when the new chart first couldn't be fetched.
	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
}

// Format implements engines.Checkpoint.
func (checkpoint) Format() engines.Format {
	return engines.Format{Kind: checkpointKind, Version: 3}
}

// checkpointV2 lacks the fields for stops and revisions, and means the same by the others. Examples are in testdata/checkpoints/v2.
type checkpointV2 checkpoint

// Format implements engines.Checkpoint.
func (checkpointV2) Format() engines.Format {
	return engines.Format{Kind: checkpointKind, Version: 2}
}

// beginLeg takes the instance as it is for what a failure goes back to.
func (c *checkpoint) beginLeg(instance *appsv1alpha1.ApplicationInstance) {
	c.leg = leg{FromVersion: instance.Spec.Chart.Version, Before: c.fingerprint(instance)}
	c.noteSources(instance)
}

func (c *checkpoint) noteSources(instance *appsv1alpha1.ApplicationInstance) {
	if !c.SetsAllInputs {
		c.Sources = sourcesFingerprint(instance)
	}
}

// expectChange records what the leg makes of the instance, and the way back from there.
func (c *checkpoint) expectChange(before, after *appsv1alpha1.ApplicationInstance) (err error) {
	c.After, c.FormerInputs = c.fingerprint(after), nil
	if c.FormerValues, err = encodeUndo(inlineValues(before), inlineValues(after)); err != nil {
		return err
	}
	former := withoutInlineValues(policy.InputsOf(before))
	switch {
	case c.SetsAllInputs:
		c.FormerInputs, err = json.Marshal(former)
	case former.Enforced != nil:
		c.FormerInputs, err = json.Marshal(appsv1alpha1.ReleaseInputs{Enforced: former.Enforced})
	}
	return err
}

// reverted returns the changed instance as it was at the start of the leg.
func (c checkpoint) reverted(instance *appsv1alpha1.ApplicationInstance) (*appsv1alpha1.ApplicationInstance, error) {
	var former appsv1alpha1.ReleaseInputs
	if len(c.FormerInputs) > 0 {
		if err := json.Unmarshal(c.FormerInputs, &former); err != nil {
			return nil, fmt.Errorf("decoding the former inputs: %w", err)
		}
		freeform.Normalize(former.Enforced, nil)
	}
	if !c.SetsAllInputs {
		enforced := former.Enforced
		former = policy.InputsOf(instance)
		former.Enforced = enforced
	}
	before := policy.WithInputs(instance, former)
	before.Spec.Chart.Version = c.FromVersion
	var err error
	if values := before.Spec.Values; values != nil && (values.Inline != nil || len(c.FormerValues) > 0) {
		values.Inline, err = undone(inlineValues(instance), c.FormerValues)
	}
	return before, err
}

// withoutInlineValues empties the inline values, and keeps only whether there were any.
func withoutInlineValues(inputs appsv1alpha1.ReleaseInputs) appsv1alpha1.ReleaseInputs {
	if inputs.Values != nil && inputs.Values.Inline != nil {
		values := *inputs.Values
		values.Inline, inputs.Values = &runtime.RawExtension{Raw: []byte("{}")}, &values
	}
	return inputs
}

func readCheckpoint(run engines.Run) (checkpoint, error) {
	version, err := run.CheckpointVersion()
	if err != nil {
		return checkpoint{}, err
	}
	var current checkpoint
	switch version {
	case 1:
		var old checkpointV1
		err = run.Checkpoint(&old)
		current = old.migrate(run.Target)
	case 2:
		err = run.Checkpoint((*checkpointV2)(&current))
	default:
		err = run.Checkpoint(&current)
	}
	return current, err
}

func (c checkpoint) changesNothing() bool {
	return c.Before == c.After
}

// matches reports whether an instance has the given fingerprint, and still takes its chart and values from the same places.
func (c checkpoint) matches(instance *appsv1alpha1.ApplicationInstance, wanted string) bool {
	hasSameSources := c.Sources == "" || c.Sources == sourcesFingerprint(instance)
	return hasSameSources && c.fingerprint(instance) == wanted
}

// fingerprint identifies what the upgrade can change of all that a tenant writes.
func (c checkpoint) fingerprint(instance *appsv1alpha1.ApplicationInstance) string {
	if !c.SetsAllInputs {
		return hashOf(instance.Spec.Chart.Version, inlineValues(instance))
	}
	others := withoutInlineValues(policy.InputsOf(instance))
	others.Enforced = nil
	return hashOf(others, inlineValues(instance))
}

// sourcesFingerprint identifies where the chart and the values come from.
func sourcesFingerprint(instance *appsv1alpha1.ApplicationInstance) string {
	var secret, configMap appsv1alpha1.KeyReference
	if values := instance.Spec.Values; values != nil {
		secret, configMap = ptr.Deref(values.SecretRef, secret), ptr.Deref(values.ConfigMapRef, configMap)
	}
	parts := []any{instance.Spec.Chart.URL, secret.Name, secret.Key, configMap.Name, configMap.Key}
	for _, value := range instance.Spec.SecretValues {
		parts = append(parts, value)
	}
	return hashOf(parts...)
}

func hashOf(parts ...any) string {
	hash := sha256.New()
	// Strings, API types and decoded JSON always encode, and a hash accepts every write.
	_ = json.NewEncoder(hash).Encode(parts)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
