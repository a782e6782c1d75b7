package instance

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// stampStatus lets the controller report on revisions and on a held edit. It puts back all else of the stamps, and all of them
// for anyone else: whoever could move or drop status.heldEdit could deploy anything without its guards.
func (s stamper) stampStatus(ctx context.Context, r rule.Request[object]) error {
	changed, old := r.Object, r.Old
	revisions, written := changed.Status.Revisions, changed.Status.HeldEdit
	defaults := defaultsOf(changed)
	copyStamps(changed, old)
	// Until its first release is written, an instance can take the defaults of the release that it adopts, or of the backup that it restores.
	takesDefaults := old.Status.HelmReleaseRef == nil && !equality.Semantic.DeepEqual(defaults, defaultsOf(old))
	isReport := !equality.Semantic.DeepEqual(revisions, old.Status.Revisions) || !equality.Semantic.DeepEqual(written, old.Status.HeldEdit)
	if !isReport && !takesDefaults {
		return nil
	}
	if isDelegate, err := s.checker.NewSession().IsDelegate(ctx, r.GetUserInfo(), old.Namespace); !isDelegate {
		return err
	}
	if takesDefaults {
		if errs := freeform.Validate(defaults, freeform.MaxValuesBytes, catalogValuesPath.Child("defaults")); len(errs) > 0 {
			return refusal.Invalid(errs...)
		}
		freeform.Normalize(defaults, nil)
		changed.Status.CatalogValues = &appsv1alpha1.CatalogValues{Defaults: defaults}
		setEnforced(changed, policy.InputsOf(old).Enforced)
	}
	for _, reported := range revisions {
		own := policy.FindRevision(&changed.Status, reported.Number)
		if own != nil && own.Operation == reported.Operation && own.Outcome != appsv1alpha1.RevisionDeployed {
			own.Outcome = reported.Outcome
		}
	}
	switch held := changed.Status.HeldEdit; {
	case held == nil:
	case written == nil:
		endHold(changed, old)
	case written.Revision == held.Revision:
		if isPending(held) {
			held.Phase, held.Operation, held.Message = written.Phase, cmp.Or(held.Operation, written.Operation), written.Message
		}
		held.ReleasedReady = written.ReleasedReady
		return s.moveReleased(ctx, changed, old, written.Released)
	}
	return nil
}

func defaultsOf(instance object) *runtime.RawExtension {
	return ptr.Deref(instance.Status.CatalogValues, appsv1alpha1.CatalogValues{}).Defaults
}

// endHold drops status.heldEdit if that gives Flux nothing new.
func endHold(changed, old object) {
	switch released := old.Status.HeldEdit.Released; {
	case policy.SameInputs(released, policy.InputsOf(old)):
		// The Upgrade may have brought newer enforced values than the edit had.
		setEnforced(changed, released.Enforced)
		changed.Status.HeldEdit = nil
	case policy.IsMarkedRestored(old):
		// The controller has found that the edit was deployed after the snapshot.
		changed.Status.HeldEdit = nil
	}
}

// moveReleased takes other released inputs from an Operation that is running.
func (s stamper) moveReleased(ctx context.Context, changed, old object, released appsv1alpha1.ReleaseInputs) error {
	held := changed.Status.HeldEdit
	freeform.Normalize(inlineOf(released.Values), inlineOf(held.Released.Values))
	freeform.Normalize(released.Enforced, held.Released.Enforced)
	if equality.Semantic.DeepEqual(released, held.Released) {
		return nil
	}
	op, err := changingOperation(ctx, s.reader, old)
	if op == nil {
		return err
	}
	held.Released = released
	// Without an observedGeneration, it tells that the controller has yet to hand these inputs to Flux.
	held.ReleasedReady = &metav1.Condition{
		Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionUnknown, Reason: appsv1alpha1.ReasonReconciling,
		Message: "Waiting for the controller", LastTransitionTime: metav1.NewTime(s.clock.Now()).Rfc3339Copy(),
	}
	// The stops and the way back of an edit's own Upgrade are part of that edit. Validation refuses inputs without a chart.
	if !policy.DeploysEdit(op) && released.Chart != nil {
		s.addRevision(changed, released, requesterOf(op), op.Name)
	}
	return nil
}
