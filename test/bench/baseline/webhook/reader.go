package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// reader answers from informers alone, which is the cheapest that a webhook can do.
type reader struct {
	// Reader is nil: the benchmarks' requests need none of its other methods.
	lookup.Reader
	cache   client.Reader
	catalog *templates.Catalog
}

func (r reader) Live() lookup.Reader {
	return r
}

func (r reader) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{}
	return namespace, r.cache.Get(ctx, client.ObjectKey{Name: name}, namespace, client.UnsafeDisableDeepCopy)
}

func (r reader) Cluster(ctx context.Context) (*opsv1alpha1.Cluster, error) {
	var list opsv1alpha1.ClusterList
	err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return policy.Oldest(policy.Pointers(list.Items)), err
}

func (r reader) CatalogEntries(ctx context.Context) ([]*appsv1alpha1.CatalogEntry, error) {
	var list appsv1alpha1.CatalogEntryList
	err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return policy.Pointers(list.Items), err
}

func (r reader) Instance(ctx context.Context, namespace, name string) (*appsv1alpha1.ApplicationInstance, error) {
	instance := &appsv1alpha1.ApplicationInstance{}
	return instance, r.cache.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, instance, client.UnsafeDisableDeepCopy)
}

func (r reader) SameRelease(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]*appsv1alpha1.ApplicationInstance, error) {
	var list appsv1alpha1.ApplicationInstanceList
	err := r.cache.List(ctx, &list, client.MatchingFields{lookup.ReleaseIndex: lookup.ReleaseKey(instance)}, client.UnsafeDisableDeepCopy)
	return policy.Pointers(list.Items), err
}

func (r reader) Unfinished(ctx context.Context, namespace string) ([]*opsv1alpha1.Operation, error) {
	var list opsv1alpha1.OperationList
	err := r.cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(policy.Pointers(list.Items), func(op *opsv1alpha1.Operation) bool { return op.Status.Phase.Terminal() }), err
}

func (r reader) Template(_ context.Context, name string) (lookup.Template, error) {
	builtIn := r.catalog.Named(name)
	if builtIn == nil {
		return lookup.Template{}, apierrors.NewNotFound(opsv1alpha1.Resource("operationtemplates"), name)
	}
	return lookup.Template{OperationTemplate: builtIn.Object, Capability: builtIn.Capability}, nil
}
