package helm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var errOverridden = errors.New("a mutating webhook or policy overrides the change")

// isRefused reports whether write would fail in the same way again.
func isRefused(err error) bool {
	return refusal.Final(err) || errors.Is(err, errOverridden)
}

// write gives the target the inputs of wanted, and returns it as Flux then has it. While an edit is held, the spec is left to its editor.
func (u *upgrade) write(
	ctx context.Context, wanted *appsv1alpha1.ApplicationInstance, expected string,
) (stored *appsv1alpha1.ApplicationInstance, isWritten bool, err error) {
	if u.run.Target.Status.HeldEdit == nil || u.dropsFailedEdit() {
		return u.writeSpec(ctx, wanted, expected)
	}
	// If the hold has just ended, the next call finds that out.
	if err := revisions.Release(ctx, u.run.Client, u.run.Target.DeepCopy(), policy.InputsOf(wanted)); err != nil {
		return nil, false, err
	}
	return wanted, true, nil
}

// dropsFailedEdit reports whether this is a rollback that has yet to replace a failed edit in the spec.
func (u *upgrade) dropsFailedEdit() bool {
	return u.replacesFailedEdit() && u.Position.Undo == nil
}

// writeSpec gives the target the inputs of wanted in its spec, and returns it as the server stores it.
//
// A mutating webhook may add to the change, and after a crash the result must not pass for someone else's edit.
// So if a dry run differs from the fingerprint that the checkpoint expects, nothing is written yet: the caller
// records what the dry run returned, and calls again.
func (u *upgrade) writeSpec(
	ctx context.Context, wanted *appsv1alpha1.ApplicationInstance, expected string,
) (stored *appsv1alpha1.ApplicationInstance, isWritten bool, err error) {
	target := u.run.Target
	if isFirstTry := expected == u.fingerprint(wanted); isFirstTry {
		preview, err := patchSpec(ctx, u.run.Client, target, wanted, client.DryRunAll)
		switch {
		case err != nil:
			return nil, false, err
		case u.fingerprint(preview) == expected:
		case preview.Spec.Chart.Version != wanted.Spec.Chart.Version || u.fingerprint(preview) == u.fingerprint(target):
			return nil, false, errOverridden
		default:
			return preview, false, nil
		}
	}
	if stored, err = patchSpec(ctx, u.run.Client, target, wanted); err != nil {
		return nil, false, err
	}
	u.noteSources(stored)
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
		{"add", "/spec/appRef/catalogId", wanted.Spec.AppRef.CatalogID},
		{"add", "/spec/chart", wanted.Spec.Chart},
		{"add", "/spec/values", wanted.Spec.Values},
		{"add", "/spec/secretValues", wanted.Spec.SecretValues},
		{"add", "/spec/integrations", wanted.Spec.Integrations},
		// The server takes the enforced values from here, where the controller is the writer.
		{"add", "/status/catalogValues", wanted.Status.CatalogValues},
	}
	var patch bytes.Buffer
	encoder := json.NewEncoder(&patch)
	// Escapes would take large values past the limit on a request.
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(operations); err != nil {
		return nil, err
	}
	stored := wanted.DeepCopy()
	options = append(options, client.FieldOwner(appsv1alpha1.ManagedByOperator))
	return stored, writer.Patch(ctx, stored, client.RawPatch(types.JSONPatchType, patch.Bytes()), options...)
}
