// Package fleet carries out FleetOperations: it begins their runs, creates their Operations stage by stage, and watches over soaks.
//
// A run's record is its Operations and its status, so a process may end at any write. Looking at a whole
// fleet, a survey, takes time in proportion to its size, so surveys are spaced in the same proportion.
// Between them, the Operations that the last one found due are created as room appears.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	workers = 4
	// maxBackoff keeps a run that met an outage from going on much later than need be.
	maxBackoff = 15 * time.Second
)

// Add adds the controller to a manager that has not started.
func Add(ctx context.Context, mgr manager.Manager) error {
	var errs []error
	storeOf := func(object client.Object, indexers toolscache.Indexers) toolscache.Indexer {
		informer, err := mgr.GetCache().GetInformer(ctx, object)
		indexed, ok := informer.(toolscache.SharedIndexInformer)
		if !ok {
			errs = append(errs, fmt.Errorf("watching %T: %w", object, cmp.Or(err, errors.New("its informer has no store"))))
			return nil
		}
		errs = append(errs, indexed.AddIndexers(indexers))
		return indexed.GetIndexer()
	}
	caches := Caches{
		Fleets: storeOf(&opsv1alpha1.FleetOperation{}, nil), Operations: storeOf(&opsv1alpha1.Operation{}, indexers),
		Instances: storeOf(&appsv1alpha1.ApplicationInstance{}, nil), Namespaces: storeOf(&corev1.Namespace{}, nil),
		Entries: storeOf(&appsv1alpha1.CatalogEntry{}, nil), Clusters: storeOf(&opsv1alpha1.Cluster{}, nil),
	}
	recorder, err := eventqueue.Add(mgr)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	r := New(caches, mgr.GetClient(), mgr.GetAPIReader(), recorder, clock.RealClock{})
	return builder.TypedControllerManagedBy[Identity](mgr).
		Named("fleetoperation").
		WithOptions(controller.TypedOptions[Identity]{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[Identity](100*time.Millisecond, maxBackoff),
		}).
		Watches(&opsv1alpha1.FleetOperation{}, handler.TypedEnqueueRequestsFromMapFunc(forFleet)).
		Watches(&opsv1alpha1.Operation{}, handler.TypedEnqueueRequestsFromMapFunc(forOperation)).
		Watches(&appsv1alpha1.ApplicationInstance{}, handler.TypedEnqueueRequestsFromMapFunc(r.forInstance)).
		Watches(&corev1.Namespace{}, handler.TypedEnqueueRequestsFromMapFunc(r.unfinishedFleets)).
		Complete(r)
}

func forFleet(_ context.Context, fleet client.Object) []Identity {
	return []Identity{{fleet.GetName(), fleet.GetUID()}}
}

// forOperation also finds a FleetOperation that was deleted while no controller ran.
func forOperation(_ context.Context, object client.Object) []Identity {
	op := object.(*opsv1alpha1.Operation)
	if admitted := op.Status.Admitted; fleetpolicy.UIDOf(op) != "" && admitted != nil && admitted.Fleet != nil {
		return []Identity{{admitted.Fleet.Name, admitted.Fleet.UID}}
	}
	return nil
}

// forInstance sees each state of an instance, and so a fault that is over before the next survey.
func (r *Reconciler) forInstance(ctx context.Context, instance client.Object) []Identity {
	for _, m := range r.memories.Range {
		m.(*memory).vigil.note(instance.(*appsv1alpha1.ApplicationInstance))
	}
	return r.unfinishedFleets(ctx, instance)
}

func (r *Reconciler) unfinishedFleets(context.Context, client.Object) []Identity {
	var unfinished []Identity
	for _, fleet := range all[opsv1alpha1.FleetOperation](r.caches.Fleets) {
		if fleet.Status.Phase.Unfinished() {
			unfinished = append(unfinished, Identity{fleet.Name, fleet.UID})
		}
	}
	return unfinished
}
