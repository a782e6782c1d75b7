// Package revisions keeps the chart and the values of an instance's revisions, and moves what Flux is given while an edit is held.
package revisions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var (
	// ErrNotKept is returned for a revision whose chart and values can't be had. The error that wraps it is fit for a user.
	ErrNotKept = errors.New("is not kept")
	// ErrNotHeld is returned for an instance that holds no edit.
	ErrNotHeld = errors.New("the instance no longer holds an edit")
)

// Inputs returns the chart and the values of one of an instance's revisions. The instance may be
// policy.Released. The reader must be live, and is asked for the instance and for a ControllerRevision.
func Inputs(ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance, number int64,
) (appsv1alpha1.ReleaseInputs, error) {
	var none appsv1alpha1.ReleaseInputs
	if held := instance.Status.HeldEdit; held != nil && held.Revision == number {
		var stored appsv1alpha1.ApplicationInstance
		if err := reader.Get(ctx, client.ObjectKeyFromObject(instance), &stored); err != nil {
			return none, fmt.Errorf("reading the held edit: %w", err)
		}
		if still := stored.Status.HeldEdit; stored.UID == instance.UID && still != nil && still.Revision == number {
			return policy.InputsOf(&stored), nil
		}
	}
	revision := policy.FindRevision(&instance.Status, number)
	if revision == nil {
		return none, fmt.Errorf("revision %d %w; status.revisions lists the last %d", number, ErrNotKept, policy.MaxRevisions)
	}
	if own := policy.InputsOf(instance); policy.InputsDigest(own) == revision.Digest {
		return *own.DeepCopy(), nil
	}
	var kept appsv1.ControllerRevision
	name := Name(instance, revision.Digest)
	err := reader.Get(ctx, client.ObjectKey{Namespace: instance.Namespace, Name: name}, &kept)
	if apierrors.IsNotFound(err) {
		return none, fmt.Errorf("revision %d %w: there is no ControllerRevision %s with its values", number, ErrNotKept, name)
	} else if err != nil {
		return none, fmt.Errorf("reading revision %d: %w", number, err)
	}
	// Others than the controller may be able to write a ControllerRevision, but not the digest.
	var inputs appsv1alpha1.ReleaseInputs
	if err := json.Unmarshal(kept.Data.Raw, &inputs); err != nil || policy.InputsDigest(inputs) != revision.Digest {
		return none, fmt.Errorf("revision %d %w: ControllerRevision %s has been replaced", number, ErrNotKept, name)
	}
	// Encoding has escaped some characters that stored values have as they are.
	freeform.Normalize(inputs.Enforced, nil)
	if inputs.Values != nil {
		freeform.Normalize(inputs.Values.Inline, nil)
	}
	return inputs, nil
}

// Release gives Flux other inputs while an edit is held, and leaves the spec as it is. The target may be policy.Released.
// It fails with a Conflict if the target has been changed since it was read, and otherwise brings the target up to date.
func Release(ctx context.Context, writer client.Client, target *appsv1alpha1.ApplicationInstance, inputs appsv1alpha1.ReleaseInputs) error {
	if target.Status.HeldEdit == nil {
		return ErrNotHeld
	}
	// A merge patch would drop the nulls in the values.
	body, err := json.Marshal([]struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}{
		{"replace", "/metadata/resourceVersion", target.ResourceVersion},
		{"add", "/status/heldEdit/released", inputs},
	})
	if err != nil {
		return fmt.Errorf("encoding the inputs: %w", err)
	}
	stored := &appsv1alpha1.ApplicationInstance{}
	stored.Namespace, stored.Name = target.Namespace, target.Name
	err = writer.Status().Patch(ctx, stored, client.RawPatch(types.JSONPatchType, body))
	if apierrors.IsInvalid(err) && writer.Get(ctx, client.ObjectKeyFromObject(target), stored) == nil && stored.Status.HeldEdit == nil {
		// The patch has found no heldEdit to change.
		return ErrNotHeld
	} else if err != nil {
		return fmt.Errorf("writing status.heldEdit.released: %w", err)
	}
	*target = *policy.Released(stored)
	return nil
}
