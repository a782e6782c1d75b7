// Package storereader answers admission's look-ups from the server's own storage.
package storereader

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Stores is a lookup.Reader on the server's own storage. It keeps no copy of any object.
type Stores struct {
	Instances, Entries, Operations, Schedules, OperationTemplates, RestorePoints, FleetOperations, Clusters *store.REST

	Catalog         *templates.Catalog
	NamespaceCache  corev1listers.NamespaceLister
	NamespaceClient corev1client.NamespaceInterface

	// bypassCaches is set in the copy that Live returns.
	bypassCaches bool
}

var _ lookup.Reader = (*Stores)(nil)

// Live implements lookup.Reader.
func (s *Stores) Live() lookup.Reader {
	live := *s
	live.bypassCaches = true
	return &live
}

// Namespace trusts the cache only where it opens the gate, so a namespace works the moment it is labelled.
func (s *Stores) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	if cached, err := s.NamespaceCache.Get(name); err == nil && policy.Gated(cached) && !s.bypassCaches {
		return cached, nil
	}
	namespace, err := s.NamespaceClient.Get(ctx, name, metav1.GetOptions{})
	return namespace, retryable(err)
}

// Cluster implements lookup.Reader.
func (s *Stores) Cluster(ctx context.Context) (*opsv1alpha1.Cluster, error) {
	clusters, err := list[*opsv1alpha1.Cluster](ctx, s.bypassCaches, s.Clusters, "", nil)
	return policy.Oldest(clusters), err
}

// CatalogEntries implements lookup.Reader.
func (s *Stores) CatalogEntries(ctx context.Context) ([]*appsv1alpha1.CatalogEntry, error) {
	return list[*appsv1alpha1.CatalogEntry](ctx, s.bypassCaches, s.Entries, "", nil)
}

// Instance implements lookup.Reader.
func (s *Stores) Instance(ctx context.Context, namespace, name string) (*appsv1alpha1.ApplicationInstance, error) {
	return live[*appsv1alpha1.ApplicationInstance](ctx, s.Instances, namespace, name)
}

// InstancesIn implements lookup.Reader.
func (s *Stores) InstancesIn(ctx context.Context, namespace string) ([]*appsv1alpha1.ApplicationInstance, error) {
	return list[*appsv1alpha1.ApplicationInstance](ctx, s.bypassCaches, s.Instances, namespace, nil)
}

// SameRelease implements lookup.Reader.
func (s *Stores) SameRelease(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]*appsv1alpha1.ApplicationInstance, error) {
	key := lookup.ReleaseKey(instance)
	if key == "" {
		return nil, nil
	}
	selector := fields.OneTermEqualSelector(lookup.ReleaseIndex, key)
	return list[*appsv1alpha1.ApplicationInstance](ctx, s.bypassCaches, s.Instances, instance.Namespace, selector)
}

// Operation implements lookup.Reader.
func (s *Stores) Operation(ctx context.Context, namespace, name string) (*opsv1alpha1.Operation, error) {
	return live[*opsv1alpha1.Operation](ctx, s.Operations, namespace, name)
}

// Unfinished implements lookup.Reader.
func (s *Stores) Unfinished(ctx context.Context, namespace string) ([]*opsv1alpha1.Operation, error) {
	return list[*opsv1alpha1.Operation](ctx, s.bypassCaches, s.Operations, namespace, unfinishedIn(namespace))
}

// UnfinishedByUID implements lookup.Reader.
func (s *Stores) UnfinishedByUID(ctx context.Context, namespace string, uid types.UID) (*opsv1alpha1.Operation, error) {
	op, err := byUID[*opsv1alpha1.Operation](ctx, s.Operations, namespace, unfinishedIn(namespace), uid)
	if op == nil || op.Status.Phase.Terminal() {
		return nil, err
	}
	return op, nil
}

func unfinishedIn(namespace string) fields.Selector {
	return fields.OneTermEqualSelector(lookup.UnfinishedIndex, namespace)
}

// ScheduleByUID implements lookup.Reader.
func (s *Stores) ScheduleByUID(ctx context.Context, namespace string, uid types.UID) (*opsv1alpha1.OperationSchedule, error) {
	return byUID[*opsv1alpha1.OperationSchedule](ctx, s.Schedules, namespace, nil, uid)
}

// FleetOperationByUID implements lookup.Reader.
func (s *Stores) FleetOperationByUID(ctx context.Context, uid types.UID) (*opsv1alpha1.FleetOperation, error) {
	return byUID[*opsv1alpha1.FleetOperation](ctx, s.FleetOperations, "", nil, uid)
}

// RestorePoint implements lookup.Reader.
func (s *Stores) RestorePoint(ctx context.Context, namespace, name string) (*opsv1alpha1.RestorePoint, error) {
	point, err := live[*opsv1alpha1.RestorePoint](ctx, s.RestorePoints, namespace, name)
	if err != nil {
		return nil, err
	}
	// A store that was restored from a snapshot can hold the points of a former namespace of this name.
	home, err := s.Live().Namespace(ctx, namespace)
	if apierrors.IsNotFound(err) || err == nil && home.UID != point.Status.NamespaceUID {
		return nil, apierrors.NewNotFound(opsv1alpha1.Resource("restorepoints"), name)
	}
	return point, err
}

// Template takes a built-in template from this release's code, whatever another replica has stored.
func (s *Stores) Template(ctx context.Context, name string) (lookup.Template, error) {
	if builtIn := s.Catalog.Named(name); builtIn != nil {
		return s.describe(builtIn.Object), nil
	}
	if templates.Reserved(name) {
		return lookup.Template{}, apierrors.NewNotFound(opsv1alpha1.Resource("operationtemplates"), name)
	}
	template, err := live[*opsv1alpha1.OperationTemplate](ctx, s.OperationTemplates, "", name)
	if err != nil {
		return lookup.Template{}, err
	}
	return s.describe(template), nil
}

// Templates implements lookup.Reader.
func (s *Stores) Templates(ctx context.Context) ([]lookup.Template, error) {
	stored, err := list[*opsv1alpha1.OperationTemplate](ctx, s.bypassCaches, s.OperationTemplates, "", nil)
	var all []lookup.Template
	for _, builtIn := range s.Catalog.BuiltIns() {
		all = append(all, s.describe(builtIn.Object))
	}
	for _, template := range stored {
		if !templates.Reserved(template.Name) {
			all = append(all, s.describe(template))
		}
	}
	slices.SortFunc(all, func(a, b lookup.Template) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

func (s *Stores) describe(template *opsv1alpha1.OperationTemplate) lookup.Template {
	described := lookup.Template{OperationTemplate: template}
	if builtIn, missing := s.Catalog.For(template.Spec.Type, template.Spec.Engine); missing == nil {
		described.Capability = builtIn.Capability
	}
	return described
}

func live[T runtime.Object](ctx context.Context, storage *store.REST, namespace, name string) (T, error) {
	object, err := storage.Live(ctx, namespace, name)
	typed, _ := object.(T)
	return typed, retryable(err)
}

// byUID returns the current state of the object with a UID, or nil. The cache only supplies
// its name. If the cache lacks the object, which another replica may just have stored, it lists live.
func byUID[T store.Object](ctx context.Context, storage *store.REST, namespace string, among fields.Selector, uid types.UID) (T, error) {
	var none T
	for _, bypassCache := range []bool{false, true} {
		candidates, err := list[T](ctx, bypassCache, storage, namespace, among)
		if err != nil {
			return none, err
		}
		if index := slices.IndexFunc(candidates, func(object T) bool { return object.GetUID() == uid }); index >= 0 {
			current, err := live[T](ctx, storage, namespace, candidates[index].GetName())
			if apierrors.IsNotFound(err) || err == nil && current.GetUID() != uid {
				return none, nil
			}
			return current, err
		}
	}
	return none, nil
}

func list[T runtime.Object](ctx context.Context, bypassCache bool, storage *store.REST, namespace string, selector fields.Selector,
) ([]T, error) {
	read := storage.Cached
	if bypassCache {
		read = storage.LiveList
	}
	listed, err := read(ctx, namespace, selector)
	if err != nil {
		return nil, retryable(err)
	}
	var items []T
	err = meta.EachListItem(listed, func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	})
	return items, retryable(err)
}

func retryable(err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return err
	}
	return refusal.Unavailable("policy can't be read", err)
}
