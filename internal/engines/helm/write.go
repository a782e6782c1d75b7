package helm

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var errOverridden = errors.New("a mutating webhook or policy overrides the change")

// isRefused reports whether writeSpec would fail in the same way again.
func isRefused(err error) bool {
	return refusal.Final(err) || errors.Is(err, errOverridden)
}

// writeSpec gives the target the version and inline values of wanted, and returns it as the server stores it.
//
// A mutating webhook may add to the change, and after a crash the result must not pass for someone else's edit.
// So if a dry run differs from the fingerprint that the checkpoint expects, nothing is written yet: the caller
// records what the dry run returned, and calls again.
func (u *upgrade) writeSpec(
	ctx context.Context, wanted *appsv1alpha1.ApplicationInstance, expected string,
) (stored *appsv1alpha1.ApplicationInstance, isWritten bool, err error) {
	target := u.run.Target
	if isFirstTry := expected == fingerprint(wanted); isFirstTry {
		preview, err := patchSpec(ctx, u.run.Client, target, wanted, client.DryRunAll)
		switch {
		case err != nil:
			return nil, false, err
		case preview.Spec.Chart.Version != wanted.Spec.Chart.Version || fingerprint(preview) == fingerprint(target):
			return nil, false, errOverridden
		case fingerprint(preview) != expected:
			return preview, false, nil
		}
	}
	if stored, err = patchSpec(ctx, u.run.Client, target, wanted); err != nil {
		return nil, false, err
	}
	u.Sources = sourcesFingerprint(stored)
	return stored, true, nil
}

// patchSpec fails with a conflict if the instance has changed since current was read.
func patchSpec(
	ctx context.Context, writer client.Writer, current, wanted *appsv1alpha1.ApplicationInstance, options ...client.PatchOption,
) (*appsv1alpha1.ApplicationInstance, error) {
	type patchOperation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	operations := []patchOperation{
		{"replace", "/metadata/resourceVersion", current.ResourceVersion},
		{"replace", "/spec/chart/version", wanted.Spec.Chart.Version},
	}
	if !reflect.DeepEqual(inlineValues(current), inlineValues(wanted)) {
		operations = append(operations, patchOperation{"add", "/spec/values/inline", wanted.Spec.Values.Inline})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	stored := wanted.DeepCopy()
	options = append(options, client.FieldOwner(appsv1alpha1.ManagedByOperator))
	return stored, writer.Patch(ctx, stored, client.RawPatch(types.JSONPatchType, patch), options...)
}
