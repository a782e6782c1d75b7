package plans

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A plan that has failed is tried again, since a repository may have been down. The longer the Upgrade has waited, the more rarely.
const (
	shortestRetry = time.Minute
	longestRetry  = time.Hour
)

// checker deletes the plan of a waiting Upgrade once it is out of date, which has the planner compute it again.
type checker struct {
	*cluster
	// kept is a cache of the kept plans' metadata.
	kept client.Reader
	// wakeOn replaces the objects whose changes bring an Operation back.
	wakeOn func(reconcile.Request, []engines.Watch) error
}

// Reconcile takes the name of an Operation.
func (c *checker) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	op := &opsv1alpha1.Operation{}
	if err := c.cache.Get(ctx, request.NamespacedName, op, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	// A planOnly Upgrade ends with the first plan that is kept, so that one must stay.
	if !policy.WantsPlan(op) || policy.IsPlanOnly(op) {
		return reconcile.Result{}, c.wakeOn(request, nil)
	}
	kept, err := c.keptFor(ctx, c.kept, op)
	if kept == nil {
		return reconcile.Result{}, err
	}
	s, err := c.readSubject(ctx, op)
	if s == nil || err != nil {
		return reconcile.Result{}, err
	}
	if err := c.wakeOn(request, s.watches()); err != nil {
		return reconcile.Result{}, err
	}
	if keptplan.IsBasedOn(kept, s.basis) {
		if !keptplan.HasFailed(kept) {
			return reconcile.Result{}, nil
		}
		keptAt := kept.CreationTimestamp.Time
		retryAt := keptAt.Add(min(max(keptAt.Sub(op.CreationTimestamp.Time), shortestRetry), longestRetry))
		if left := retryAt.Sub(c.clock.Now()); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
	}
	doomed := secretMetadata()
	doomed.Namespace, doomed.Name = kept.Namespace, kept.Name
	if err := c.live.Delete(ctx, doomed, client.Preconditions{UID: &kept.UID}); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("deleting the plan that is out of date: %w", err)
	}
	return reconcile.Result{}, nil
}
