// Package operationimport admits finished Operations as history. Nothing runs
// them, so they need no target, no template and no policy's consent.
package operationimport

import (
	"context"
	"time"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

// New returns the plugin.
func New(checker *access.Checker) admission.Interface {
	admit := func(ctx context.Context, r rule.Request[operation]) error {
		if !isImport(r) {
			return nil
		}
		if err := checker.Require(ctx, r, r.Caller(), access.Operations("import", ""), "the annotation "+opsv1alpha1.ImportedAnnotation+" needs"); err != nil {
			return err
		}
		// Without admitted, no engine is ever called for it, not even to clean up.
		status := &r.Object.Status
		status.Admitted, status.Checkpoint, status.ServiceAccountName = nil, nil, ""
		status.RequestedBy = access.Record(r.GetUserInfo())
		return r.Invalid(validate(r.Object)...)
	}
	keepData := func(_ context.Context, r rule.Request[operation]) error {
		if r.Object.Status.Admitted != nil || r.Object.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
			return nil
		}
		return r.Invalid(field.Forbidden(field.NewPath("spec", "deletionPolicy"), "can't be Delete on an imported Operation; delete its backup with the engine's own tools"))
	}
	return admission.NewChainHandler(rule.Early(admit, admission.Create), rule.Late(keepData, admission.Create, admission.Update))
}

func validate(op operation) field.ErrorList {
	status := field.NewPath("status")
	errs := fieldcheck.Enum(op.Status.Phase, status.Child("phase"), opsv1alpha1.PhaseSucceeded, opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseCancelled)
	errs = append(errs, metavalidation.ValidateConditions(op.Status.Conditions, status.Child("conditions"))...)
	created := op.Annotations[opsv1alpha1.ImportedAnnotation]
	if _, err := time.Parse(time.RFC3339, created); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "annotations").Key(opsv1alpha1.ImportedAnnotation), created,
			"must be the time of the Operation's first creation, such as 2026-05-28T10:00:00Z"))
	}
	if op.Spec.Engine == "" {
		errs = append(errs, field.Required(field.NewPath("spec", "engine"), "an imported Operation has no default"))
	}
	if op.Spec.Approvals != nil && op.Spec.Approvals.Claim != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "approvals", "claim"), "can't be verified after the fact; leave it out"))
	}
	return errs
}

func isImport(a admission.Attributes) bool {
	op, ok := a.GetObject().(operation)
	if !ok || a.GetOperation() != admission.Create || a.GetSubresource() != "" {
		return false
	}
	_, marked := op.Annotations[opsv1alpha1.ImportedAnnotation]
	return marked
}
