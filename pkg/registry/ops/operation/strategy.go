package operation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

var rules = store.Rules[object]{
	Finalizer:      opsv1alpha1.Finalizer,
	Spec:           func(op object) any { return &op.Spec },
	PrepareCreate:  prepareCreate,
	PrepareUpdate:  prepareUpdate,
	ValidateCreate: func(_ context.Context, op object) field.ErrorList { return opsvalidation.ValidateOperation(op) },
	ValidateUpdate: func(_ context.Context, op, old object) field.ErrorList {
		return opsvalidation.ValidateOperationUpdate(op, old)
	},
}

var statusRules = store.StatusRules[object]{
	CopySpec:   func(to, from object) { to.Spec = from.Spec },
	CopyStatus: func(to, from object) { to.Status = from.Status },
	Prepare: func(op, old object) {
		op.Status.RequestedBy, op.Status.Admitted = old.Status.RequestedBy, old.Status.Admitted
	},
	Validate: func(op, old object) field.ErrorList {
		return append(opsvalidation.ValidateOperationStatusUpdate(op, old), validatePlanOnly(op)...)
	},
}

// validatePlanOnly stops a controller of an earlier release, as during a roll-out. That would overlook
// planOnly and upgrade without approval, but it records its work in the status before it begins.
func validatePlanOnly(op object) field.ErrorList {
	if !policy.IsPlanOnly(op) || op.Status.Checkpoint == nil && op.Status.EngineRef == nil {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("status"), "a planOnly Upgrade does no work; upgrade the controller")}
}

// concealCredentials hides the requester's credentials, which are stored only to authorize the Operation's children.
func concealCredentials(op object) object {
	if !access.HasCredentials(op.Status.RequestedBy) {
		return op
	}
	shown := *op
	shown.Status.RequestedBy = access.WithoutCredentials(op.Status.RequestedBy)
	return &shown
}

// prepareCreate keeps two fields of the status, which admission has stamped over whatever the client sent.
func prepareCreate(op object) {
	op.UID = policy.NewOperationUID()
	// Admission leaves a final phase only on history that it has allowed to be imported.
	if created, err := time.Parse(time.RFC3339, op.Annotations[opsv1alpha1.ImportedAnnotation]); err == nil && op.Status.Phase.Terminal() {
		op.CreationTimestamp = metav1.NewTime(created)
		// Otherwise the controller would rewrite all of history, ahead of new Operations.
		op.Status.ObservedGeneration = op.Generation
		for i := range op.Status.Conditions {
			op.Status.Conditions[i].ObservedGeneration = op.Generation
		}
	} else {
		op.Status = opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, RequestedBy: op.Status.RequestedBy, Admitted: op.Status.Admitted}
	}
	op.Spec.DeletionPolicy = cmp.Or(op.Spec.DeletionPolicy, opsv1alpha1.DeletionPolicyRetain)
	freeform.Normalize(op.Spec.Parameters, nil)
	metav1.SetMetaDataLabel(&op.ObjectMeta, appsv1alpha1.InstanceLabel, op.Spec.TargetRef.Name)
	metav1.SetMetaDataLabel(&op.ObjectMeta, opsv1alpha1.ExcludeFromBackupLabel, "true")
}

// prepareUpdate gives omitted fields their stored values, so that sending the original manifest again changes nothing.
func prepareUpdate(op, old object) {
	freeform.Normalize(op.Spec.Parameters, old.Spec.Parameters)
	sent := op.DeepCopy()

	spec, stored := &op.Spec, &old.Spec
	spec.Engine = cmp.Or(spec.Engine, stored.Engine)
	spec.Template = cmp.Or(spec.Template, stored.Template)
	spec.Timeout = cmp.Or(spec.Timeout, stored.Timeout)
	spec.DeletionPolicy = cmp.Or(spec.DeletionPolicy, stored.DeletionPolicy)
	spec.Cancel = cmp.Or(spec.Cancel, stored.Cancel)
	if stored.Approvals != nil {
		approvals := ptr.Deref(spec.Approvals, opsv1alpha1.Approvals{})
		approvals.Required = cmp.Or(approvals.Required, stored.Approvals.Required)
		approvals.Decision = cmp.Or(approvals.Decision, stored.Approvals.Decision)
		approvals.Claim = cmp.Or(approvals.Claim, stored.Approvals.Claim)
		approvals.ApprovedBy = cmp.Or(approvals.ApprovedBy, stored.Approvals.ApprovedBy)
		approvals.ApprovedAt = cmp.Or(approvals.ApprovedAt, stored.Approvals.ApprovedAt)
		spec.Approvals = &approvals
	}
	for _, label := range []string{appsv1alpha1.InstanceLabel, opsv1alpha1.ExcludeFromBackupLabel} {
		metav1.SetMetaDataLabel(&op.ObjectMeta, label, old.Labels[label])
	}

	// The field manager has already taken the omissions for removals.
	if !equality.Semantic.DeepEqual(sent.Spec, op.Spec) && unchanged(op, old) {
		op.ManagedFields = old.ManagedFields
	}
}

func unchanged(op, old object) bool {
	return equality.Semantic.DeepEqual(op.Spec, old.Spec) && maps.Equal(op.Labels, old.Labels) &&
		maps.Equal(op.Annotations, old.Annotations) && slices.Equal(op.Finalizers, old.Finalizers) &&
		equality.Semantic.DeepEqual(op.OwnerReferences, old.OwnerReferences)
}
