package instance

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// WarnOfLateEffects returns the plugin that warns of an edit which is stored, but acts later than its writer may expect, or never.
func WarnOfLateEffects() admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		rule.Warn(ctx, lateEffects(r.Object, r.Old))
		return nil
	}, admission.Update)
}

func lateEffects(changed, old object) []string {
	spec, was := &changed.Spec, &old.Spec
	var warnings []string
	if old.DeletionTimestamp != nil {
		if spec.DeletionProtection && !was.DeletionProtection {
			warnings = append(warnings, "spec.deletionProtection: the instance is already being deleted, and this doesn't stop that")
		}
		if spec.DeletionPolicy != was.DeletionPolicy && was.DeletionPolicy == appsv1alpha1.DeletionPolicyDelete {
			warnings = append(warnings, "spec.deletionPolicy: the instance is already being deleted; if its uninstall has begun, this won't keep its claims")
		}
		return warnings
	}
	suspended := meta.FindStatusCondition(old.Status.Conditions, appsv1alpha1.ConditionSuspended)
	isHeld := suspended != nil && suspended.Reason == appsv1alpha1.ReasonOperationInProgress
	if isHeld && spec.Stopped != was.Stopped {
		warnings = append(warnings, "spec.stopped: an Operation holds the instance, so this takes effect when it has ended")
	}
	changesRelease := !equality.Semantic.DeepEqual(spec.Chart, was.Chart) || !equality.Semantic.DeepEqual(spec.Values, was.Values) ||
		!equality.Semantic.DeepEqual(spec.Integrations, was.Integrations) || !slices.Equal(spec.SecretValues, was.SecretValues)
	if changesRelease && spec.Stopped {
		warnings = append(warnings, "spec.stopped is true, so this change is deployed only when the instance is started")
	}
	return warnings
}
