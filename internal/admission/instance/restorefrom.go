package instance

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
)

// IgnoreAppliedRestoreFrom returns the plugin that lets spec.restoreFrom be added to Git, or changed there, while the release
// exists. Validation would refuse that, and so hold up every later change from Git for a field that has nothing left to do.
func IgnoreAppliedRestoreFrom() admission.Interface {
	return rule.Early(func(ctx context.Context, r rule.Request[object]) error {
		applied, stored := r.Object.Spec.RestoreFrom, r.Old.Spec.RestoreFrom
		hasRelease := r.Old.Status.HelmReleaseRef != nil
		if applied != nil && hasRelease && r.IsApply() && !equality.Semantic.DeepEqual(applied, stored) {
			r.Object.Spec.RestoreFrom = stored.DeepCopy()
			rule.Warn(ctx, []string{"spec.restoreFrom: nothing is restored and the field stays as it was, because it acts only " +
				"when an instance is created; to bring a backup's data into this one, create a Restore with inPlace"})
		}
		return nil
	}, admission.Update)
}
