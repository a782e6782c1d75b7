package inplace

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// factUndoneUID pins the Restore that undoOperation named.
const factUndoneUID = "undoneUID"

// admitUndo checks that undoOperation names a Restore of the same instance that has replaced volumes, and that no backup is named too.
func admitUndo(ctx context.Context, request engines.Request, name string) (engines.Admission, error) {
	path := engines.ParametersPath("undoOperation")
	invalid := func(format string, args ...any) (engines.Admission, error) {
		return engines.Admission{Errors: field.ErrorList{field.Invalid(path, name, fmt.Sprintf(format, args...))}}, nil
	}
	var supplied map[string]json.RawMessage
	if err := request.SuppliedParameters(&supplied); err != nil {
		return engines.Admission{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(supplied)) {
		if isOurs := key == "undoOperation" || key == "retainFor" || key == "inPlace" && string(supplied[key]) != "false"; !isOurs {
			return engines.Admission{Errors: field.ErrorList{field.Forbidden(engines.ParametersPath(key),
				"may not be set together with undoOperation, which puts retained volumes back in place and reads no backup")}}, nil
		}
	}
	var earlier opsv1alpha1.Operation
	switch err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}, &earlier); {
	case apierrors.IsNotFound(err):
		return invalid("no such Operation in this namespace; an administrator can still bind the volumes that it retained by hand")
	case err != nil:
		return engines.Admission{}, fmt.Errorf("reading Operation %s: %w", name, err)
	case earlier.Spec.Type != opsv1alpha1.TypeRestore:
		return invalid("is a %s; must be a Restore in place", earlier.Spec.Type)
	case earlier.Spec.TargetRef.Name != request.Target.Name:
		return invalid("restored instance %s; make that the target", earlier.Spec.TargetRef.Name)
	case earlier.Status.Phase != opsv1alpha1.PhaseSucceeded:
		return invalid("has not succeeded; a Restore that fails or is cancelled puts the old volumes back itself")
	case earlier.Status.Outputs[Output] == "":
		return invalid("replaced no volume, so there is nothing to put back")
	}
	facts := map[string]string{factUndoneUID: string(earlier.UID)}
	for _, key := range []string{factRevertTo, factSecrets} {
		if value := ptr.Deref(earlier.Status.Admitted, opsv1alpha1.Admitted{}).Facts[key]; value != "" {
			facts[key] = value
		}
	}
	return engines.Admission{Facts: facts}, nil
}

// planUndo takes the volumes that an earlier Restore has retained for the new ones.
func (r *restore) planUndo(ctx context.Context) (engines.Result, error) {
	name := r.parameters.UndoOperation
	earlier := &restore{run: engines.Run{Operation: &opsv1alpha1.Operation{}}}
	err := r.run.Client.Get(ctx, client.ObjectKey{Namespace: r.run.Operation.Namespace, Name: name}, earlier.run.Operation)
	if client.IgnoreNotFound(err) != nil {
		return engines.Result{}, fmt.Errorf("reading Operation %s: %w", name, err)
	}
	if err != nil || string(earlier.run.Operation.UID) != r.run.Operation.Status.Admitted.Facts[factUndoneUID] {
		return fail(reasonNothingToUndo,
			"Restore %s has been deleted; an administrator can still bind the volumes that it retained by hand", name), nil
	}
	if err := earlier.load(); err != nil {
		return engines.Result{}, err
	}
	r.Origin, r.Claims = staging.Origin{ChartVersion: earlier.ChartVersion}, nil
	for _, c := range earlier.Claims {
		if c.oldVolume() == "" {
			continue
		}
		like := &claims.ClaimRecord{
			Name: c.Name, Labels: c.Old.Labels, Annotations: c.Old.Annotations, Size: c.Old.Size, StorageClassName: c.Old.Class,
		}
		back := replacedClaim{Name: c.Name, Like: like, New: c.Old.volumeRef}
		volume, err := r.newVolume(ctx, back)
		if err != nil {
			return engines.Result{}, err
		}
		if volume == nil || volume.Annotations[retainedAnnotation] != name || volume.Status.Phase == corev1.VolumeBound {
			return fail(reasonNothingToUndo,
				"volume %s of claim %s is no longer retained by Restore %s: it has expired, been deleted or been put back",
				c.Old.Volume, c.Name, name), nil
		}
		r.Claims = append(r.Claims, back)
	}
	if len(r.Claims) == 0 {
		return fail(reasonNothingToUndo, "Restore %s replaced no volume", name), nil
	}
	for _, check := range []func(context.Context) (*engines.Result, error){r.checkSource, r.survey} {
		if refused, err := check(ctx); refused != nil || err != nil {
			return steps.OrError(refused, err)
		}
	}
	return steps.Wait("putting back what Restore %s replaced", name), nil
}
