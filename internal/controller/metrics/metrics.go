// Package metrics exports the metrics of instances, Operations and FleetOperations. It reads the
// controller's caches, so no reconciler has to know of it.
package metrics

import (
	"context"
	"errors"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Add exports the metrics for as long as this process leads, so that a standby counts nothing twice.
func Add(mgr manager.Manager, all []engines.Engine) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer, err := mgr.GetCache().GetInformer(ctx, &opsv1alpha1.Operation{})
		if err != nil {
			return err
		}
		moves := newTransitions(all)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, current any) {
			moves.observe(old.(*opsv1alpha1.Operation), current.(*opsv1alpha1.Operation))
		}})
		backups := &lastBackups{instances: mgr.GetCache()}
		return errors.Join(err, backups.follow(ctx, mgr.GetCache()),
			ctrlmetrics.Registry.Register(state{mgr.GetCache(), backups}), ctrlmetrics.Registry.Register(fleets{mgr.GetCache()}),
			ctrlmetrics.Registry.Register(moves.finished), ctrlmetrics.Registry.Register(moves.duration), ctrlmetrics.Registry.Register(moves.wait))
	}))
}
