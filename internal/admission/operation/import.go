package operation

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// IsImport reports whether a request loads a finished Operation as history.
func IsImport(a admission.Attributes) bool {
	op, isOperation := a.GetObject().(*opsv1alpha1.Operation)
	return isOperation && a.GetOperation() == admission.Create && metav1.HasAnnotation(op.ObjectMeta, opsv1alpha1.ImportedAnnotation)
}

// admitImport admits history. Nothing runs it, so it needs no target, no template and no policy's consent.
func (p *Pipeline) admitImport(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	if !IsImport(r) {
		return nil
	}
	need := access.Need{Right: access.Operations("import", ""), By: "the annotation " + opsv1alpha1.ImportedAnnotation}
	if err := p.Checker.NewSession().Require(ctx, r.GetUserInfo(), need); err != nil {
		return err
	}
	// Without admitted, no engine is ever called for it, not even to clean up.
	status := &r.Object.Status
	status.Admitted, status.Checkpoint, status.Execution, status.ServiceAccountName = nil, nil, nil, ""
	status.RequestedBy = access.WithoutCredentials(access.Record(r.GetUserInfo()))
	return refusal.Invalid(validateImport(r.Object)...)
}

// keepImportedData refuses a deletionPolicy that no engine would carry out.
func keepImportedData(_ context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	if r.Object.Status.Admitted != nil || r.Object.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
		return nil
	}
	return refusal.Invalid(field.Forbidden(field.NewPath("spec", "deletionPolicy"),
		"can't be Delete on an imported Operation; delete its backup with the engine's own tools"))
}

func validateImport(op *opsv1alpha1.Operation) field.ErrorList {
	status := field.NewPath("status")
	errs := fieldcheck.Enum(op.Status.Phase, status.Child("phase"), opsv1alpha1.PhaseSucceeded, opsv1alpha1.PhaseFailed,
		opsv1alpha1.PhaseCancelled)
	errs = append(errs, metavalidation.ValidateConditions(op.Status.Conditions, status.Child("conditions"))...)
	created := op.Annotations[opsv1alpha1.ImportedAnnotation]
	if _, err := time.Parse(time.RFC3339, created); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "annotations").Key(opsv1alpha1.ImportedAnnotation), created,
			"must be the time of the Operation's first creation, such as 2026-05-28T10:00:00Z"))
	}
	if op.Spec.Engine == "" {
		errs = append(errs, field.Required(enginePath, "an imported Operation has no default"))
	}
	if op.Spec.Approvals != nil && op.Spec.Approvals.Claim != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "approvals", "claim"), "can't be verified after the fact; leave it out"))
	}
	return errs
}
