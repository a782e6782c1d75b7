package operation

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The controller rewrites a status of another generation. For imported history, that held up new Operations for minutes.
func TestImportedHistoryIsStoredAsObserved(t *testing.T) {
	op := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Generation: 1, Annotations: map[string]string{opsv1alpha1.ImportedAnnotation: "2026-05-28T10:00:00Z"}},
		Status:     opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseSucceeded, ObservedGeneration: 7, Conditions: []metav1.Condition{{Type: "Succeeded"}}},
	}
	prepareCreate(op)
	if op.Status.ObservedGeneration != 1 || op.Status.Conditions[0].ObservedGeneration != 1 {
		t.Errorf("got %+v", op.Status)
	}
}
