// Package orphan refuses an orphaning deletion that would uninstall all the same.
package orphan

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// New returns the plugin.
func New() admission.Interface {
	return rule.Late(func(_ context.Context, r rule.Request[*appsv1alpha1.ApplicationInstance]) error {
		options, _ := r.GetOperationOptions().(*metav1.DeleteOptions)
		if options == nil || r.Old.Spec.DeletionPolicy == appsv1alpha1.DeletionPolicyOrphan || r.Old.Spec.Mode == appsv1alpha1.ModePlaceholder {
			return nil
		}
		//nolint:staticcheck // Old clients still send the deprecated option.
		if ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationOrphan || ptr.Deref(options.OrphanDependents, false) {
			return r.Forbid("--cascade=orphan would not keep the release, which has no ownerReference; set spec.deletionPolicy to Orphan, then delete the instance")
		}
		return nil
	}, admission.Delete)
}
