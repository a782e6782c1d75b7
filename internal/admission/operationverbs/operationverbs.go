// Package operationverbs authorizes each write of an Operation by its type. It runs in
// admission, which every route passes: create, update, patch, apply, delete and deletecollection.
package operationverbs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

type need struct {
	verb, why string
}

func annotated(log *audit.AuditContext) bool {
	if !log.Enabled() {
		return false
	}
	_, set := log.GetEventAnnotation(access.AuditPrefix + "type")
	return set
}

// New returns the plugin.
func New(checker *access.Checker) admission.Interface {
	require := func(ctx context.Context, r rule.Request[operation], users []user.Info, op operation, needs []need) error {
		// A key is set once in a request. Where that has several Operations, each check names its own.
		if !annotated(audit.AuditContextFrom(ctx)) {
			audit.AddAuditAnnotations(ctx, access.AuditPrefix+"type", string(op.Spec.Type), access.AuditPrefix+"template", op.Spec.Template)
		}
		for _, n := range needs {
			if err := checker.Require(ctx, r, users, access.Type(n.verb, op.Namespace, op.Spec.Type, op.Spec.Template), n.why+" needs"); err != nil {
				return err
			}
		}
		return nil
	}
	return admission.NewChainHandler(
		// A creation is authorized before any engine looks something up for it.
		rule.Early(func(ctx context.Context, r rule.Request[operation]) error {
			users, err := checker.Answerable(ctx, r.GetUserInfo(), r.Object)
			if err != nil {
				return err
			}
			return require(ctx, r, users, r.Object, toCreate(r.Object))
		}, admission.Create),
		rule.Late(func(ctx context.Context, r rule.Request[operation]) error {
			return require(ctx, r, r.Caller(), r.Old, toUpdate(r.Object, r.Old))
		}, admission.Update),
		rule.Late(func(ctx context.Context, r rule.Request[operation]) error {
			return require(ctx, r, r.Caller(), r.Old, []need{{"delete", fmt.Sprintf("deleting %s %q", r.Old.Spec.Type, r.Old.Name)}})
		}, admission.Delete),
	)
}

func toCreate(op operation) []need {
	// The server itself makes the parent a child's owner.
	var stamped opsv1alpha1.Operation
	for _, owner := range op.OwnerReferences {
		if parent := policy.ParentUID(op); parent != "" && owner.UID == parent {
			stamped.OwnerReferences = append(stamped.OwnerReferences, owner)
		}
	}
	needs, _ := special(op, &stamped)
	return append([]need{{"create", "an Operation of type " + string(op.Spec.Type)}}, needs...)
}

func toUpdate(op, old operation) []need {
	needs, other := special(op, old)
	approvals, was := ptr.Deref(op.Spec.Approvals, opsv1alpha1.Approvals{}), ptr.Deref(old.Spec.Approvals, opsv1alpha1.Approvals{})
	// A decision that comes with a new claim is the server's own.
	if approvals.Decision != was.Decision && approvals.Claim == was.Claim {
		needs = append(needs, need{"approve", "setting spec.approvals.decision"})
	}
	other = other || approvals.Claim != was.Claim || !ptr.Equal(approvals.Required, was.Required) ||
		!maps.Equal(op.Labels, old.Labels) || !slices.Equal(op.Finalizers, old.Finalizers) || op.GenerateName != old.GenerateName
	// kubectl's record of an apply is covered by the verbs of what it records, if it records anything.
	if other || !rule.SameAnnotations(op, old) || len(needs) == 0 && changedOtherwise(op, old) {
		needs = append(needs, need{"update", "this change"})
	}
	return needs
}

// special returns the rows for cancelling and for arranging a deletion, and whether
// those same fields change in some other way.
func special(op, old operation) (needs []need, other bool) {
	spec, was := &op.Spec, &old.Spec
	for _, row := range []struct {
		changed, sets bool
		need
	}{
		{!ptr.Equal(spec.Cancel, was.Cancel), spec.CancelRequested(), need{"cancel", "setting spec.cancel"}},
		{spec.DeletionPolicy != was.DeletionPolicy, spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete, need{"delete", "setting spec.deletionPolicy to Delete"}},
		{!ptr.Equal(spec.TTLSecondsAfterFinished, was.TTLSecondsAfterFinished), spec.TTLSecondsAfterFinished != nil, need{"delete", "setting spec.ttlSecondsAfterFinished"}},
		{len(rule.Added(op.OwnerReferences, old.OwnerReferences)) > 0, true, need{"delete", "setting an ownerReference"}},
		{len(rule.Added(old.OwnerReferences, op.OwnerReferences)) > 0, false, need{}},
	} {
		if row.changed && row.sets {
			needs = append(needs, row.need)
		} else if row.changed {
			other = true
		}
	}
	return needs, other
}

// changedOtherwise leaves no change without a row, whatever fields are added later.
func changedOtherwise(op, old operation) bool {
	return op.Generation != old.Generation || !maps.Equal(op.Annotations, old.Annotations) ||
		!equality.Semantic.DeepEqual(op.OwnerReferences, old.OwnerReferences) || !equality.Semantic.DeepEqual(op.ManagedFields, old.ManagedFields)
}
