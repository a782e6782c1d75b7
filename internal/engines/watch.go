package engines

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds that several engines wait on.
var (
	PodKind   = corev1.SchemeGroupVersion.WithKind("Pod")
	ClaimKind = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
)

// Watch names objects whose changes may end a wait. The controller needs the rights to list and watch them.
type Watch struct {
	Kind schema.GroupVersionKind
	// Namespace is empty for a kind that has none.
	Namespace string
	// FieldSelector, Labels and NamePrefix narrow the watch, if set. Each FieldSelector costs a connection of its own.
	FieldSelector string
	Labels        labels.Set
	NamePrefix    string
}

// Matches reports whether an object of the watch's kind and namespace is one that it names.
func (w Watch) Matches(object metav1.Object) bool {
	selector := labels.ValidatedSetSelector(w.Labels)
	return strings.HasPrefix(object.GetName(), w.NamePrefix) && selector.Matches(labels.Set(object.GetLabels()))
}

// WatchAll names every object of these kinds in the Operation's namespace.
func (r Run) WatchAll(kinds ...schema.GroupVersionKind) []Watch {
	watches := make([]Watch, len(kinds))
	for i, kind := range kinds {
		watches[i] = Watch{Kind: kind, Namespace: r.Operation.Namespace}
	}
	return watches
}
