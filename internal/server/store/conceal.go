package store

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
)

// The methods of REST in this file pass all that a client can see through Kind.Conceal: each response,
// the object that a patch is applied to, and the objects that admission hands to webhooks.

// Get implements rest.Getter.
func (r *REST) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := r.Store.Get(ctx, name, options)
	return r.conceal.object(object), err
}

// List implements rest.Lister.
func (r *REST) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	return r.conceal.list(r.Store.List(ctx, options))
}

// Watch implements rest.Watcher.
func (r *REST) Watch(ctx context.Context, options *metainternalversion.ListOptions) (watch.Interface, error) {
	events, err := r.Store.Watch(ctx, options)
	if err != nil || r.conceal == nil {
		return events, err
	}
	return newConcealingWatch(ctx, events, r.conceal), nil
}

// Create implements rest.Creater.
//
//nolint:misspell // The library's spelling.
func (r *REST) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	object, err := r.Store.Create(ctx, object, r.conceal.validator(validate), options)
	return r.conceal.object(object), err
}

// Update implements rest.Updater.
func (r *REST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, validateCreate rest.ValidateObjectFunc,
	validateUpdate rest.ValidateObjectUpdateFunc, allowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	object, created, err := r.Store.Update(ctx, name, r.conceal.updateInfo(info),
		r.conceal.validator(validateCreate), r.conceal.updateValidator(validateUpdate), allowCreate, options)
	return r.conceal.object(object), created, err
}

// Delete implements rest.GracefulDeleter.
func (r *REST) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
) (runtime.Object, bool, error) {
	object, deleted, err := r.Store.Delete(ctx, name, r.conceal.validator(validate), options)
	return r.conceal.object(object), deleted, err
}

// DeleteCollection implements rest.CollectionDeleter.
func (r *REST) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	listOptions *metainternalversion.ListOptions,
) (runtime.Object, error) {
	return r.conceal.list(r.Store.DeleteCollection(ctx, r.conceal.validator(validate), options, listOptions))
}

// concealer is Kind.Conceal for any object. It is nil for a kind that conceals nothing, and its methods then change nothing.
type concealer func(runtime.Object) runtime.Object

func newConcealer[T Object](conceal func(T) T) concealer {
	if conceal == nil {
		return nil
	}
	return func(object runtime.Object) runtime.Object {
		if typed, ok := object.(T); ok {
			return conceal(typed)
		}
		return object
	}
}

func (c concealer) object(object runtime.Object) runtime.Object {
	if c == nil {
		return object
	}
	return c(object)
}

// list overwrites the list's items. They are its own, though what they point to may be the cache's.
func (c concealer) list(list runtime.Object, err error) (runtime.Object, error) {
	if c == nil || err != nil {
		return list, err
	}
	return list, meta.EachListItem(list, func(item runtime.Object) error {
		if shown := c(item); shown != item {
			reflect.ValueOf(item).Elem().Set(reflect.ValueOf(shown).Elem())
		}
		return nil
	})
}

func (c concealer) validator(validate rest.ValidateObjectFunc) rest.ValidateObjectFunc {
	if c == nil || validate == nil {
		return validate
	}
	return func(ctx context.Context, object runtime.Object) error { return validate(ctx, c(object)) }
}

func (c concealer) updateValidator(validate rest.ValidateObjectUpdateFunc) rest.ValidateObjectUpdateFunc {
	if c == nil || validate == nil {
		return validate
	}
	return func(ctx context.Context, object, old runtime.Object) error { return validate(ctx, c(object), c(old)) }
}

// updateInfo keeps a JSON patch from copying or testing a concealed value.
func (c concealer) updateInfo(info rest.UpdatedObjectInfo) rest.UpdatedObjectInfo {
	if c == nil {
		return info
	}
	return concealingUpdate{info, c}
}

type concealingUpdate struct {
	rest.UpdatedObjectInfo
	conceal concealer
}

func (u concealingUpdate) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	return u.UpdatedObjectInfo.UpdatedObject(ctx, u.conceal(old))
}
