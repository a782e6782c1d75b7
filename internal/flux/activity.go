package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Conditions returns the conditions of a HelmRelease or a source, and nil for any other object.
func Conditions(object client.Object) []metav1.Condition {
	switch object := object.(type) {
	case *helmv2.HelmRelease:
		return object.Status.Conditions
	case *sourcev1.OCIRepository:
		return object.Status.Conditions
	case *sourcev1.HelmRepository:
		return object.Status.Conditions
	case *sourcev1.HelmChart:
		return object.Status.Conditions
	default:
		return nil
	}
}

// InHand reports whether one of Flux's workers is occupied with a Helm action or a fetch for an object.
// The check that Flux makes at each interval leaves Ready as it is, and doesn't count.
func InHand(object client.Object) bool {
	conditions := Conditions(object)
	ready := meta.FindStatusCondition(conditions, fluxmeta.ReadyCondition)
	return meta.IsStatusConditionTrue(conditions, fluxmeta.ReconcilingCondition) && is(ready, metav1.ConditionUnknown)
}
