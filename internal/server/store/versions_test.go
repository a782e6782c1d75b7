package store

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestVersionsShareWhatIsEqual(t *testing.T) {
	previous := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"same": "a", "changed": "b", "removed": "c"}},
		Spec:       opsv1alpha1.OperationSpec{Parameters: &runtime.RawExtension{Raw: []byte(`{"a":1}`)}},
		Status: opsv1alpha1.OperationStatus{
			Conditions: []metav1.Condition{{Type: "Blocked"}}, Checkpoint: &runtime.RawExtension{Raw: []byte(`{"step":1}`)},
		},
	}
	next := previous.DeepCopy()
	next.Annotations = map[string]string{"same": "a", "changed": "d", "added": "e"}
	next.Spec.Cancel, next.Status.FinishedAt, next.Status.Checkpoint.Raw = new(true), new(metav1.Now()), []byte(`{"step":2}`)
	next.Status.Conditions = []metav1.Condition{{Type: "Running"}, {Type: "Blocked"}}
	wantNext, wantPrevious := next.DeepCopy(), previous.DeepCopy()

	shareEqualParts(reflect.ValueOf(next).Elem(), reflect.ValueOf(previous).Elem())
	if !reflect.DeepEqual(next, wantNext) || !reflect.DeepEqual(previous, wantPrevious) {
		t.Errorf("sharing has changed a version:\n%+v\n%+v", next, previous)
	}
	if next.Spec.Parameters != previous.Spec.Parameters {
		t.Error("the parameters are held twice")
	}
}
