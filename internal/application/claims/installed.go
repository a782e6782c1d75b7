package claims

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Installed returns the Deployments, StatefulSets and DaemonSets that are in an instance's release, or
// that an object of the release owns. Unlike Application, it believes no label.
func (n *Namespace) Installed(instance *appsv1alpha1.ApplicationInstance) []Workload {
	objects := n.inventories[releaseName(instance)]
	return slices.DeleteFunc(slices.Clone(n.Workloads), func(w Workload) bool {
		isInRelease := objects.Find(appsv1.SchemeGroupVersion.WithKind(w.Kind).GroupKind(), w.Name) != nil
		return w.Selector == nil || !isInRelease && objects.OwnerOf(&w.ObjectMeta) == nil
	})
}
