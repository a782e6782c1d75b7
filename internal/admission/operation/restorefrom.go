package operation

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const restoreFromRule = "restorefrom"

var restoreFromPath = field.NewPath("spec", "restoreFrom")

// mandateOfInstance lets the Restore that an instance's spec.restoreFrom calls for act for whoever created the instance.
func (r *review) mandateOfInstance(ctx context.Context, uid types.UID) (mandate, error) {
	notDue := func(why string) (mandate, error) {
		return mandate{}, refusal.Conflict(opsv1alpha1.CauseRestoreNotDue, "the label %s is refused: %s", opsv1alpha1.RestoreFromLabel, why)
	}
	target := r.target
	switch {
	case target == nil || target.UID != uid:
		return notDue("it must hold the UID of the Operation's target")
	case target.Spec.RestoreFrom == nil || !policy.AwaitsRestore(&target.Status) || target.Status.Restore.RequestedBy == nil:
		return notDue("the target is not waiting for a spec.restoreFrom")
	case !r.isRestoreOfTarget():
		return notDue("this is not the Restore that the target's spec.restoreFrom calls for")
	}
	unfinished, err := r.Reader.Live().Unfinished(ctx, r.namespace())
	if err != nil {
		return mandate{}, err
	}
	for _, other := range unfinished {
		// The store refuses one of the same name.
		if other.Labels[opsv1alpha1.RestoreFromLabel] == string(uid) && other.Name != r.Operation.Name {
			return notDue(fmt.Sprintf("Operation %q is restoring the target already", other.Name))
		}
	}
	return mandate{requester: access.FromInstance(target.Status.Restore.RequestedBy), via: restoreFromPath.String()}, nil
}

// isRestoreOfTarget reports whether the controller sent that Restore and no more, and no webhook has pointed it elsewhere.
func (r *review) isRestoreOfTarget() bool {
	wanted, sent := policy.RestoreFor(r.target, r.decision.Spec.Engine).Spec, r.Sent.Spec.DeepCopy()
	freeform.Normalize(sent.Parameters, wanted.Parameters)
	if !equality.Semantic.DeepEqual(*sent, wanted) || r.decision.Spec.Type != wanted.Type || r.decision.Spec.Parameters == nil {
		return false
	}
	var parameters policy.RestoreParameters
	err := json.Unmarshal(r.decision.Spec.Parameters.Raw, &parameters)
	return err == nil && parameters.InPlace && parameters.RestorePoint == r.target.Spec.RestoreFrom.Name
}

// checkRestorePoint holds the Restore of a spec.restoreFrom to the point that the instance was created for, and the instance to that point.
func (r *review) checkRestorePoint(ctx context.Context) error {
	if !claims.StartsInstance(r.Operation) {
		return nil
	}
	point, err := r.readRestorePoint(ctx, r.target, func(need access.Need) error { return r.require(ctx, need) })
	switch {
	case err != nil:
		return err
	case point.UID != r.target.Status.Restore.RestorePointUID:
		return refusePoint(point.Name, "is not the RestorePoint that had this name when the instance was created")
	case point.Status.Engine != r.decision.Spec.Engine:
		return refusal.Invalid(field.Invalid(enginePath, r.decision.Spec.Engine, "must be the RestorePoint's, "+string(point.Status.Engine)))
	case point.Status.Chart == nil:
		return refusePoint(point.Name, "records no chart and no release, so nothing can be installed over its data; restore it with a Restore")
	}
	return refusal.Invalid(differences(&r.target.Spec, point.Status.Chart)...)
}

// readRestorePoint returns the point of an instance's spec.restoreFrom. The rights in another
// namespace come first, so that nobody who lacks them can tell a point that exists from one that doesn't.
func (p *Pipeline) readRestorePoint(ctx context.Context, instance *appsv1alpha1.ApplicationInstance, require func(access.Need) error,
) (*opsv1alpha1.RestorePoint, error) {
	key := policy.RestorePointOf(instance)
	if key.Namespace != instance.Namespace || key.Namespace == p.ControllerNamespace {
		for _, right := range claims.RightsIn(key.Namespace, restoreFromPath.Child("namespace")) {
			path := right.Field.String()
			if err := require(access.Need{Right: right.ResourceAttributes, By: path, Field: path}); err != nil {
				return nil, err
			}
		}
	}
	point, err := p.Reader.RestorePoint(ctx, key.Namespace, key.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, refusePoint(key.Name, fmt.Sprintf("there is no such RestorePoint; kubectl -n %s get restorepoints lists them", key.Namespace))
	case err == nil && point.Status.Engine == "":
		return nil, refusePoint(key.Name, "the controller has yet to describe this RestorePoint; try again")
	}
	return point, err
}

func refusePoint(name, why string) error {
	return refusal.Invalid(field.Invalid(restoreFromPath.Child("name"), name, why))
}

// differences compares a spec with the release that wrote a backup's data. An older backup may not record all of that.
func differences(spec *appsv1alpha1.ApplicationInstanceSpec, backedUp *opsv1alpha1.RestorePointChart) field.ErrorList {
	release, chart := ptr.Deref(spec.Release, appsv1alpha1.ReleaseSpec{}), ptr.Deref(spec.Chart, appsv1alpha1.ChartSpec{})
	var errs field.ErrorList
	if backedUp.Release != "" && backedUp.Release != release.Name {
		errs = append(errs, field.Invalid(field.NewPath("spec", "release", "name"), release.Name,
			fmt.Sprintf("must be the RestorePoint's, %q, since its claims and Secrets are named after the release", backedUp.Release)))
	}
	if backedUp.Name != "" && backedUp.Name != chart.Name {
		errs = append(errs, field.Invalid(field.NewPath("spec", "chart", "name"), chart.Name,
			fmt.Sprintf("must be the RestorePoint's, %q", backedUp.Name)))
	}
	if backedUp.Version != "" && !flux.SameVersion(backedUp.Version, chart.Version) {
		errs = append(errs, field.Invalid(field.NewPath("spec", "chart", "version"), chart.Version,
			fmt.Sprintf("must be the RestorePoint's, %q, which wrote the data; upgrade afterwards", backedUp.Version)))
	}
	return errs
}
