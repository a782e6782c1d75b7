package applicationinstance

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// listedVersionsChanged passes the few writes of an entry's status that can change an available version.
// An entry's creation, its deletion and a change of its spec concern every instance, and have a watch of their own.
var listedVersionsChanged = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	DeleteFunc: func(event.DeleteEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		old, _ := e.ObjectOld.(*appsv1alpha1.CatalogEntry)
		entry, _ := e.ObjectNew.(*appsv1alpha1.CatalogEntry)
		return !slices.EqualFunc(old.Status.Versions, entry.Status.Versions, func(a, b appsv1alpha1.ChartVersion) bool {
			return a.Version == b.Version
		})
	},
}

// ofChart finds the instances of an entry's chart.
func (r router) ofChart(ctx context.Context, object client.Object) []reconcile.Request {
	entry, _ := object.(*appsv1alpha1.CatalogEntry)
	return r.listIf(ctx, func(instance *appsv1alpha1.ApplicationInstance) bool {
		return policy.Pins(entry, policy.Released(instance).Spec.Chart)
	})
}
