package rule

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/dump"
)

// Added returns the items that are in now and weren't in before.
func Added[T any](now, before []T) []T {
	known := sets.New[string]()
	for _, item := range before {
		known.Insert(dump.ForHash(item))
	}
	return slices.DeleteFunc(slices.Clone(now), func(item T) bool { return known.Has(dump.ForHash(item)) })
}

// SameAnnotations compares two objects' annotations. It ignores kubectl's record of the
// last apply, which changes along with any field that kubectl apply changes.
func SameAnnotations(a, b metav1.Object) bool {
	without := func(object metav1.Object) map[string]string {
		annotations := maps.Clone(object.GetAnnotations())
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		return annotations
	}
	return maps.Equal(without(a), without(b))
}

// ChangesMetadata reports whether an update changes the labels, annotations, finalizers or generateName.
func ChangesMetadata(object, old metav1.Object) bool {
	return !maps.Equal(object.GetLabels(), old.GetLabels()) || !SameAnnotations(object, old) ||
		!slices.Equal(object.GetFinalizers(), old.GetFinalizers()) || object.GetGenerateName() != old.GetGenerateName()
}

// ChangesBookkeeping reports whether an update changes what goes along with other changes: managed fields and kubectl's
// record of an apply with every write, and the generation with every change of the spec. Ask it only when nothing else
// has changed. It then also covers fields that are added later.
func ChangesBookkeeping(object, old metav1.Object) bool {
	return object.GetGeneration() != old.GetGeneration() || !maps.Equal(object.GetAnnotations(), old.GetAnnotations()) ||
		!equality.Semantic.DeepEqual(object.GetOwnerReferences(), old.GetOwnerReferences()) ||
		!equality.Semantic.DeepEqual(object.GetManagedFields(), old.GetManagedFields())
}
