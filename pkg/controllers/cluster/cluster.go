// Package cluster reports, in the Cluster's status, which engines can be used.
package cluster

import (
	"context"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Options configures the controller.
type Options struct {
	// Engines are the ones to report on.
	Engines []engines.Engine
	// APIs says which of their APIs are served.
	APIs *apiwatch.Tracker
}

// Add adds the controller to a manager that has not started.
func Add(mgr manager.Manager, options Options) error {
	kinds := fluxKinds()
	for _, engine := range options.Engines {
		for _, api := range engine.APIs() {
			kinds = append(kinds, api.GroupVersionKind)
		}
		kinds = append(kinds, policy.MinimumOf(engine.Name()).Kinds()...)
	}
	// There is one Cluster, of any name, so one request stands for it.
	only := func(context.Context) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: "cluster"}}}
	}
	return builder.ControllerManagedBy(mgr).
		Named("cluster").
		Watches(&opsv1alpha1.Cluster{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request { return only(ctx) })).
		WatchesRawSource(options.APIs.Changes(only, kinds...)).
		Complete(&reconciler{client: mgr.GetClient(), engines: options.Engines, served: options.APIs.Served, definition: options.APIs.Definition})
}

// fluxKinds are what it takes to install an application.
func fluxKinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind),
		sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind),
		sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind),
	}
}

type reconciler struct {
	client  client.Client
	engines []engines.Engine
	served  func(schema.GroupVersionKind) bool
	// definition returns the CustomResourceDefinition of a kind, or nil.
	definition func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition
}

// Reconcile brings the status up to date. Its patch never names managedNamespaces, which others write.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var list opsv1alpha1.ClusterList
	if err := r.client.List(ctx, &list); err != nil {
		return reconcile.Result{}, err
	}
	for i := range list.Items {
		old := &list.Items[i]
		old.Status.ManagedNamespaces = nil
		cluster := old.DeepCopy()
		r.report(cluster)
		if equality.Semantic.DeepEqual(old.Status, cluster.Status) {
			continue
		}
		// After a conflict, the newer Cluster's event brings us back.
		err := r.client.Status().Patch(ctx, cluster, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{}))
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return reconcile.Result{}, fmt.Errorf("writing the status of Cluster %s: %w", cluster.Name, err)
		}
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) report(cluster *opsv1alpha1.Cluster) {
	status := &cluster.Status
	status.ObservedGeneration, status.Engines = cluster.Generation, nil
	for _, engine := range r.engines {
		entry := opsv1alpha1.EngineStatus{Name: engine.Name(), Available: true}
		if shortfall := policy.MinimumOf(engine.Name()).Shortfall(r.definition); shortfall != "" {
			entry.Available, entry.Message = false, "It "+shortfall
		} else if missing := engines.Missing(engine, r.served); len(missing) > 0 {
			entry.Available, entry.Message = false, "The cluster doesn't serve "+strings.Join(missing, ", ")
		}
		status.Engines = append(status.Engines, entry)
	}

	healthy := metav1.Condition{
		Type: opsv1alpha1.ConditionControllersHealthy, ObservedGeneration: cluster.Generation,
		Status: metav1.ConditionTrue, Reason: "FluxInstalled", Message: "The cluster serves Flux's APIs",
	}
	var missing []string
	for _, kind := range fluxKinds() {
		if !r.served(kind) {
			missing = append(missing, kind.Kind)
		}
	}
	gaps := flux.GapsOf(r.definition(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)))
	switch shortfalls := gaps.Shortfalls(true, true); {
	case len(missing) > 0:
		healthy.Status, healthy.Reason = metav1.ConditionFalse, opsv1alpha1.ReasonDependencyMissing
		healthy.Message = fmt.Sprintf("The cluster doesn't serve Flux's %s; install %s or later", strings.Join(missing, ", "), flux.Minimum)
	case gaps.OwnershipCheck:
		healthy.Status, healthy.Reason = metav1.ConditionFalse, opsv1alpha1.ReasonDependencyMissing
		healthy.Message = "The cluster's helm-controller is too old; install " + flux.Minimum + " or later"
	case len(shortfalls) > 0:
		healthy.Message += ", but " + strings.Join(shortfalls, "; ")
	}
	meta.SetStatusCondition(&status.Conditions, healthy)
}
