// Package store builds one kind's storage on the generic registry, which supplies
// every verb. It holds what our kinds' strategies and tables have in common.
package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to one of our kinds.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind describes how one kind is stored and shown.
type Kind[T Object] struct {
	Resource   schema.GroupResource
	Singular   string
	ShortNames []string
	Namespaced bool
	New        func() T
	NewList    func() runtime.Object

	Rules Rules[T]
	// Status is nil for a kind without that subresource.
	Status *StatusRules[T]
	// Fields are the selectable fields beside the name and the namespace.
	Fields map[string]func(T) string
	// Indexes are fields that only this process can select by, at a cost that doesn't grow with the store.
	Indexes map[string]func(T) string
	Columns []Column[T]
	// Conceal returns an object as clients may see it, and is optional. It returns its argument if there is nothing
	// to conceal, and otherwise a copy. The strategy must keep what it conceals when an update leaves that out.
	Conceal func(T) T
}

// REST serves a kind's main resource.
type REST struct {
	*genericregistry.Store
	// Status serves the status subresource, if the kind has one.
	Status     rest.Storage
	shortNames []string
	written    highWater
	conceal    concealer
	// tied is nil for a kind that has no namespace.
	tied *tiedStorage
}

// New returns the storage of a kind, and teaches the scheme its field selectors.
func New[T Object](scheme *runtime.Scheme, options generic.RESTOptionsGetter, kind Kind[T]) (*REST, error) {
	kinds, _, err := scheme.ObjectKinds(kind.New())
	if err != nil {
		return nil, err
	}
	if err := scheme.AddFieldLabelConversionFunc(kinds[0], kind.checkSelector); err != nil {
		return nil, err
	}
	main := newStrategy(scheme, kinds[0].GroupVersion(), kind)
	r := &REST{shortNames: kind.ShortNames, conceal: newConcealer(kind.Conceal)}
	indexed := slices.Collect(maps.Keys(kind.Indexes))
	r.Store = &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return kind.New() },
		NewListFunc:               kind.NewList,
		DefaultQualifiedResource:  kind.Resource,
		SingularQualifiedResource: schema.GroupResource{Group: kind.Resource.Group, Resource: kind.Singular},
		CreateStrategy:            main,
		UpdateStrategy:            main,
		DeleteStrategy:            main,
		ResetFieldsStrategy:       main,
		TableConvertor:            table[T](kind.Columns),
		PredicateFunc: func(label labels.Selector, selector fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: selector, GetAttrs: kind.attributes, IndexFields: indexed}
		},
		AfterCreate: func(object runtime.Object, _ *metav1.CreateOptions) { r.written.raise(object) },
		AfterUpdate: func(object runtime.Object, _ *metav1.UpdateOptions) { r.written.raise(object) },
		AfterDelete: func(object runtime.Object, _ *metav1.DeleteOptions) { r.written.raise(object) },
	}
	indexers := cache.Indexers{}
	for name, value := range kind.Indexes {
		indexers[storage.FieldIndex(name)] = func(object any) ([]string, error) { return []string{value(object.(T))}, nil }
	}
	if kind.Namespaced {
		r.tied = &tiedStorage{}
		options = r.tied.under(options)
	}
	if err := r.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options, AttrFunc: kind.attributes, Indexers: &indexers}); err != nil {
		return nil, fmt.Errorf("opening the storage of %s: %w", kind.Resource, err)
	}
	if kind.Status != nil {
		status, rules := *r.Store, statusStrategy[T]{main}
		status.UpdateStrategy, status.ResetFieldsStrategy = rules, rules
		r.Status = &statusREST{&status, r.conceal}
	}
	return r, nil
}

// ShortNames implements rest.ShortNamesProvider.
func (r *REST) ShortNames() []string {
	return r.shortNames
}

// Categories implements rest.CategoriesProvider.
func (r *REST) Categories() []string {
	return []string{"vworkspace"}
}

func (k Kind[T]) attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	typed, ok := object.(T)
	if !ok {
		return nil, nil, fmt.Errorf("%T is not one of %s", object, k.Resource)
	}
	set := fields.Set{}
	set["metadata.name"] = typed.GetName()
	if k.Namespaced {
		set["metadata.namespace"] = typed.GetNamespace()
	}
	for name, value := range k.Fields {
		set[name] = value(typed)
	}
	for name, value := range k.Indexes {
		set[name] = value(typed)
	}
	return typed.GetLabels(), set, nil
}

func (k Kind[T]) checkSelector(label, value string) (string, string, error) {
	known := []string{"metadata.name"}
	if k.Namespaced {
		known = append(known, "metadata.namespace")
	}
	if k.Fields[label] != nil || slices.Contains(known, label) {
		return label, value, nil
	}
	known = append(known, slices.Sorted(maps.Keys(k.Fields))...)
	return "", "", fmt.Errorf("field label not supported: %q; %s can be selected by %s", label, k.Resource.Resource, strings.Join(known, ", "))
}
