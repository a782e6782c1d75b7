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
	Instances, Entries, Operations, Schedules, OperationTemplates, Clusters *store.REST

	Catalog         *templates.Catalog
	NamespaceCache  corev1listers.NamespaceLister
	NamespaceClient corev1client.NamespaceInterface
}

var _ lookup.Reader = (*Stores)(nil)

// Namespace trusts the cache only where it opens the gate, so a namespace works the moment it is labelled.
func (s *Stores) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	if cached, err := s.NamespaceCache.Get(name); err == nil && policy.Gated(cached) {
		return cached, nil
	}
	namespace, err := s.NamespaceClient.Get(ctx, name, metav1.GetOptions{})
	return namespace, retryable(err)
}

// Cluster implements lookup.Reader.
func (s *Stores) Cluster(ctx context.Context) (*opsv1alpha1.Cluster, error) {
	clusters, err := cached[*opsv1alpha1.Cluster](ctx, s.Clusters, "", nil)
	return policy.Oldest(clusters), err
}

// CatalogEntries implements lookup.Reader.
func (s *Stores) CatalogEntries(ctx context.Context) ([]*appsv1alpha1.CatalogEntry, error) {
	return cached[*appsv1alpha1.CatalogEntry](ctx, s.Entries, "", nil)
}

// CatalogEntry implements lookup.Reader.
func (s *Stores) CatalogEntry(ctx context.Context, name string) (*appsv1alpha1.CatalogEntry, error) {
	return live[*appsv1alpha1.CatalogEntry](ctx, s.Entries, "", name)
}

// Instance implements lookup.Reader.
func (s *Stores) Instance(ctx context.Context, namespace, name string) (*appsv1alpha1.ApplicationInstance, error) {
	return live[*appsv1alpha1.ApplicationInstance](ctx, s.Instances, namespace, name)
}

// SameRelease implements lookup.Reader.
func (s *Stores) SameRelease(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]*appsv1alpha1.ApplicationInstance, error) {
	key := lookup.ReleaseKey(instance)
	if key == "" {
		return nil, nil
	}
	return cached[*appsv1alpha1.ApplicationInstance](ctx, s.Instances, instance.Namespace, fields.OneTermEqualSelector(lookup.ReleaseIndex, key))
}

// Operation implements lookup.Reader.
func (s *Stores) Operation(ctx context.Context, namespace, name string) (*opsv1alpha1.Operation, error) {
	return live[*opsv1alpha1.Operation](ctx, s.Operations, namespace, name)
}

// Unfinished implements lookup.Reader.
func (s *Stores) Unfinished(ctx context.Context, namespace string) ([]*opsv1alpha1.Operation, error) {
	return cached[*opsv1alpha1.Operation](ctx, s.Operations, namespace, fields.OneTermEqualSelector(lookup.UnfinishedIndex, namespace))
}

// Schedule implements lookup.Reader.
func (s *Stores) Schedule(ctx context.Context, namespace string, uid types.UID) (*opsv1alpha1.OperationSchedule, error) {
	all, err := cached[*opsv1alpha1.OperationSchedule](ctx, s.Schedules, namespace, nil)
	index := slices.IndexFunc(all, func(schedule *opsv1alpha1.OperationSchedule) bool { return schedule.UID == uid })
	if index < 0 {
		return nil, err
	}
	schedule, err := live[*opsv1alpha1.OperationSchedule](ctx, s.Schedules, namespace, all[index].Name)
	if apierrors.IsNotFound(err) || err == nil && schedule.UID != uid {
		return nil, nil
	}
	return schedule, err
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
	stored, err := cached[*opsv1alpha1.OperationTemplate](ctx, s.OperationTemplates, "", nil)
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

func cached[T runtime.Object](ctx context.Context, storage *store.REST, namespace string, selector fields.Selector) ([]T, error) {
	list, err := storage.Cached(ctx, namespace, selector)
	if err != nil {
		return nil, retryable(err)
	}
	var items []T
	err = meta.EachListItem(list, func(item runtime.Object) error {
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
