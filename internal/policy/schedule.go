package policy

import (
	"k8s.io/apimachinery/pkg/api/equality"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// SameRequest reports whether an edit of a schedule leaves its requester's request as it was.
// A change of the spec is a new request, and so is a new value of the annotation that renews
// it. Suspending or resuming is not.
func SameRequest(edited, old *opsv1alpha1.OperationSchedule) bool {
	renewal := edited.Annotations[opsv1alpha1.RenewAnnotation]
	renewed := renewal != "" && renewal != old.Annotations[opsv1alpha1.RenewAnnotation]
	spec := edited.Spec
	spec.Suspend = old.Spec.Suspend
	return !renewed && equality.Semantic.DeepEqual(spec, old.Spec)
}
