package instance

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// UniqueRelease returns the plugin that refuses a second instance with one release name.
// Two requests at once can both pass; the controller then lets the oldest win.
func UniqueRelease(reader lookup.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		return lookup.Confirmed(reader, func(reader lookup.Reader) error {
			others, err := reader.SameRelease(ctx, r.Object)
			for _, other := range others {
				if other.Name != r.Object.Name {
					return refusal.Invalid(field.Invalid(field.NewPath("spec", "release", "name"), r.Object.Spec.Release.Name,
						fmt.Sprintf("is already used by ApplicationInstance %q; it must be unique in the namespace", other.Name)))
				}
			}
			return err
		})
	}, admission.Create)
}

// NoOrphaning returns the plugin that refuses an orphaning deletion which would uninstall the release all the same.
func NoOrphaning() admission.Interface {
	return rule.Late(func(_ context.Context, r rule.Request[object]) error {
		options, _ := r.GetOperationOptions().(*metav1.DeleteOptions)
		uninstalls := r.Old.Spec.DeletionPolicy != appsv1alpha1.DeletionPolicyOrphan && r.Old.Spec.Mode != appsv1alpha1.ModePlaceholder
		if options == nil || !uninstalls {
			return nil
		}
		//nolint:staticcheck // Old clients still send the deprecated option.
		if ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationOrphan || ptr.Deref(options.OrphanDependents, false) {
			return refusal.Forbidden(opsv1alpha1.CauseOrphanNotSupported, "--cascade=orphan would not keep the release, "+
				"which has no ownerReference; set spec.deletionPolicy to Orphan, then delete the instance")
		}
		return nil
	}, admission.Delete)
}
