package validation

import (
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxEditMessage is the limit on a condition's message, which this one becomes.
const maxEditMessage = 32 * 1024

func validateRevisions(revisions []appsv1alpha1.Revision, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, revision := range revisions {
		errs = append(errs, fieldcheck.Enum(revision.Outcome, path.Index(i).Child("outcome"),
			appsv1alpha1.RevisionPending, appsv1alpha1.RevisionDeployed, appsv1alpha1.RevisionFailed, appsv1alpha1.RevisionSuperseded)...)
	}
	return errs
}

// validateHeldEdit checks the parts that a status write can change. What is released may be
// a spec that an earlier release of ours accepted, so it is not held to all of today's rules.
func validateHeldEdit(instance *appsv1alpha1.ApplicationInstance, path *field.Path) field.ErrorList {
	held := instance.Status.HeldEdit
	if held == nil {
		return nil
	}
	errs := fieldcheck.Enum(held.Phase, path.Child("phase"), appsv1alpha1.HeldEditPending, appsv1alpha1.HeldEditFailed)
	if held.Operation != "" {
		errs = append(errs, fieldcheck.Name(held.Operation, path.Child("operation"), utilvalidation.IsDNS1123Subdomain, "")...)
	}
	if len(held.Message) > maxEditMessage {
		errs = append(errs, field.TooLong(path.Child("message"), nil, maxEditMessage))
	}
	if ready := held.ReleasedReady; ready != nil {
		errs = append(errs, metavalidation.ValidateCondition(*ready, path.Child("releasedReady"))...)
	}
	released, path := held.Released, path.Child("released")
	if released.Chart == nil || instance.Spec.Chart == nil || released.Chart.Name != instance.Spec.Chart.Name {
		errs = append(errs, field.Required(path.Child("chart"), "a chart of the name that spec.chart has, or Flux would uninstall the release"))
	}
	if released.Values != nil {
		errs = append(errs, freeform.Validate(released.Values.Inline, freeform.MaxValuesBytes, path.Child("values", "inline"))...)
	}
	return append(errs, freeform.Validate(released.Enforced, freeform.MaxValuesBytes, path.Child("enforced"))...)
}
