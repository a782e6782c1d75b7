package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// InheritsAnnotation lists, on a namespace, former namespaces of its name by FormerNamespace, comma-separated. It gets their objects.
	InheritsAnnotation = "ops.vworkspace.io/inherits"
	// SetAsideConfigMap counts, in the server's namespace, the objects of former namespaces. Its keys are NAME.UID.
	SetAsideConfigMap = "vworkspace-set-aside"

	// unknownNamespace stands in for the UID that an earlier release didn't record.
	unknownNamespace = "unknown"
	// clockSlack allows for the difference between our clock and kube-apiserver's.
	clockSlack = 2 * time.Second
)

// NamespaceUID returns an object's status.namespaceUID, or nil if its kind has none.
func NamespaceUID(object any) *types.UID {
	switch object := object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		return &object.Status.NamespaceUID
	case *opsv1alpha1.Operation:
		return &object.Status.NamespaceUID
	case *opsv1alpha1.OperationSchedule:
		return &object.Status.NamespaceUID
	case *opsv1alpha1.RestorePoint:
		return &object.Status.NamespaceUID
	}
	return nil
}

// FormerNamespace names, for InheritsAnnotation, the namespace that an object of a namespaced kind was created in.
func FormerNamespace(object metav1.Object) string {
	return cmp.Or(string(*NamespaceUID(object)), unknownNamespace)
}

// BelongsTo tells an object of this very namespace from one of an earlier namespace of that name. The namespace is nil if there is none.
//
// System is kube-system, whose age is the cluster's, or nil. An object without a recorded UID goes by its age. One that is older
// than the cluster is from a store that an administrator has moved here, where every namespace is new and its age says nothing.
func BelongsTo(object metav1.Object, namespace, system *corev1.Namespace) bool {
	if namespace == nil {
		return false
	}
	uid := *NamespaceUID(object)
	if uid == namespace.UID || uid == "" && (!predates(object, namespace) || system != nil && predates(object, system)) {
		return true
	}
	inherited := strings.Split(strings.ReplaceAll(namespace.Annotations[InheritsAnnotation], " ", ""), ",")
	return slices.Contains(inherited, FormerNamespace(object))
}

func predates(object metav1.Object, namespace *corev1.Namespace) bool {
	stored := object.GetCreationTimestamp().Time
	// Imported history keeps the creation time of its original. Its first write tells when it came here.
	if writes := object.GetManagedFields(); object.GetAnnotations()[opsv1alpha1.ImportedAnnotation] != "" && len(writes) > 0 {
		at := func(write metav1.ManagedFieldsEntry) time.Time { return cmp.Or(write.Time, &metav1.Time{}).Time }
		stored = at(slices.MinFunc(writes, func(a, b metav1.ManagedFieldsEntry) int { return at(a).Compare(at(b)) }))
	}
	return namespace.CreationTimestamp.Sub(stored) > clockSlack
}
