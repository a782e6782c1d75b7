package limits

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// freeBytes of each object don't count, so that ordinary history never reaches the limit.
	freeBytes = 8 << 10
	// entryBytes is what a label or an annotation takes in memory beside its text. Tiny ones would otherwise weigh next to nothing.
	entryBytes = 64
)

// object is one of our kinds.
type object interface {
	metav1.Object
	// Size is that of its protobuf, as it is stored.
	Size() int
}

// weight is what counts against a namespace's limits.
type weight struct {
	operations, bytes int64
}

func (w weight) plus(other weight) weight {
	return weight{w.operations + other.operations, w.bytes + other.bytes}
}

// beyond returns by how much a weight exceeds another, in each part.
func (w weight) beyond(other weight) weight {
	return weight{max(w.operations-other.operations, 0), max(w.bytes-other.bytes, 0)}
}

// sizeOf takes nil for an object that doesn't exist.
func sizeOf(o object) int64 {
	if o == nil {
		return 0
	}
	return int64(o.Size() + entryBytes*(len(o.GetLabels())+len(o.GetAnnotations())))
}

// weigh takes nil for an object that doesn't exist.
func weigh(o object) weight {
	if belongsToFleet(o) {
		return weight{}
	}
	w := weight{bytes: max(sizeOf(o)-freeBytes, 0)}
	if op, isOperation := o.(*opsv1alpha1.Operation); isOperation && !op.Status.Phase.Terminal() {
		w.operations = 1
	}
	return w
}

// belongsToFleet reads only what no tenant can write.
func belongsToFleet(o object) bool {
	switch typed := o.(type) {
	case *opsv1alpha1.Operation:
		return typed.Status.Admitted != nil && typed.Status.Admitted.Fleet != nil
	case *opsv1alpha1.RestorePoint:
		return typed.Status.Source.FleetOperationUID != ""
	}
	return false
}
