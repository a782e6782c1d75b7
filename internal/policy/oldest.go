package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Oldest settles a race between objects that must be unique. It returns nil for none.
func Oldest[T metav1.Object](objects []T) T {
	if len(objects) == 0 {
		var none T
		return none
	}
	return slices.MinFunc(objects, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// Pointers gives a list's items in the form that this package takes, without copying them.
func Pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
