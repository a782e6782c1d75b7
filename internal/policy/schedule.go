package policy

import (
	"k8s.io/apimachinery/pkg/api/equality"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// SameRequest reports whether two versions of a schedule ask for the same work at the
// same times. Suspending or resuming is no new request.
func SameRequest(a, b *opsv1alpha1.OperationSchedule) bool {
	spec := a.Spec
	spec.Suspend = b.Spec.Suspend
	return equality.Semantic.DeepEqual(spec, b.Spec)
}
