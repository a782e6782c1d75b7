package fleet

import (
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// RecordOf returns the annotations and the facts of status.admitted that make an Operation a record of its run.
// A cache that trims Operations must keep them. Both are nil for an Operation that no FleetOperation created.
func RecordOf(op *opsv1alpha1.Operation) (annotations, facts map[string]string) {
	if UIDOf(op) == "" {
		return nil, nil
	}
	annotations = pick(op.Annotations, opsv1alpha1.FleetRunAnnotation, opsv1alpha1.FleetStageAnnotation,
		opsv1alpha1.SoakFailedAnnotation, opsv1alpha1.RollsBackAnnotation)
	if op.Status.Admitted != nil && op.Spec.Type == opsv1alpha1.TypeUpgrade {
		facts = pick(op.Status.Admitted.Facts, FactToVersion, FactCatalogID)
	}
	return annotations, facts
}

func pick(all map[string]string, keys ...string) map[string]string {
	picked := map[string]string{}
	for _, key := range keys {
		if value := all[key]; value != "" {
			picked[key] = value
		}
	}
	return picked
}
