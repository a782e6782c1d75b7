package store

import (
	"context"
	"errors"
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// setAsidePrefix begins the keys of objects that are kept, and that no request reaches.
const setAsidePrefix = "/set-aside"

// Tenancy is what a kind needs to tie its objects to their namespaces.
type Tenancy struct {
	Namespaces Namespaces
	// CheckRoom says why the store can't take a write now.
	CheckRoom func() error
	// Outdate makes an object safe to serve after the cluster has moved on without it. It returns false for one not worth keeping.
	Outdate func(Object) bool
}

// ties keeps the objects of former namespaces beside the served ones, in the same etcd and under the same encryption.
type ties struct {
	Tenancy
	kind   *REST
	served storage.Interface
	aside  storage.Interface
	// prefix begins the kind's served keys.
	prefix string
}

// TieToNamespaces has a namespaced kind stamp status.namespaceUID, and serve each object only in that namespace.
func (r *REST) TieToNamespaces(options generic.RESTOptionsGetter, tenancy Tenancy) error {
	own, err := options.GetRESTOptions(r.DefaultQualifiedResource, r.New())
	if err != nil {
		return err
	}
	config := *own.StorageConfig
	// The served objects' storage compacts the whole etcd.
	config.CompactionInterval = 0
	prefix := r.KeyRootFunc(scoped(context.Background(), ""))
	aside, closeAside, err := generic.NewRawStorage(&config, r.NewFunc, r.NewListFunc, setAsidePrefix+prefix)
	if err != nil {
		return fmt.Errorf("opening the storage of %s that are set aside: %w", r.DefaultQualifiedResource, err)
	}
	closeServed := r.DestroyFunc
	r.DestroyFunc = func() {
		closeAside()
		closeServed()
	}
	r.tied.ties = &ties{Tenancy: tenancy, kind: r, served: r.tied.Interface, aside: aside, prefix: prefix}
	return nil
}

// SortByNamespace sets aside the objects of former namespaces, and gives back those that
// a namespace now inherits. It looks at one namespace's name, or with "" at all.
func (r *REST) SortByNamespace(ctx context.Context, namespace string) error {
	t := r.tied.ties
	served, err := t.list(ctx, t.served, path.Join(t.prefix, namespace))
	if err != nil {
		return err
	}
	if err := t.moveWhere(ctx, served, false, t.setAside); err != nil {
		return err
	}
	aside, err := t.list(ctx, t.aside, path.Join(setAsidePrefix, t.prefix, namespace))
	if err != nil {
		return err
	}
	return t.moveWhere(ctx, aside, true, t.giveBack)
}

// SetAside lists the objects of former namespaces.
func (r *REST) SetAside(ctx context.Context) ([]Object, error) {
	return r.tied.list(ctx, r.tied.aside, setAsidePrefix+r.tied.prefix)
}

func (t *ties) moveWhere(ctx context.Context, objects []Object, belonging bool, move func(context.Context, Object) error) error {
	judge := t.Namespaces.judge(ctx)
	for _, object := range objects {
		belongs, err := judge(object)
		if err == nil && belongs == belonging {
			err = move(ctx, object)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", t.kind.DefaultQualifiedResource, klog.KObj(object), err)
		}
	}
	return nil
}

// free sets aside the object with a key if it is a former tenant's, and reports whether the key is free now.
func (t *ties) free(ctx context.Context, key string) (bool, error) {
	object := t.kind.New().(Object)
	if err := t.served.Get(ctx, key, storage.GetOptions{}, object); storage.IsNotFound(err) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if belongs, err := t.Namespaces.judge(ctx)(object); belongs || err != nil {
		return false, err
	}
	return true, t.setAside(ctx, object)
}

// setAside copies first and deletes second, so it can be cut off and done again, by several replicas too.
func (t *ties) setAside(ctx context.Context, object Object) error {
	if err := t.CheckRoom(); err != nil {
		return err
	}
	if kept := unversioned(object); t.Outdate(kept) {
		if err := t.aside.Create(ctx, t.asideKey(object), kept, nil, 0); err != nil && !storage.IsExist(err) {
			return err
		}
	}
	klog.InfoS("Setting aside an object of a former namespace", "resource", t.kind.DefaultQualifiedResource.Resource,
		"object", klog.KObj(object), "namespaceUID", policy.FormerNamespace(object))
	return t.kind.remove(ctx, t.served, t.servedKey(object), object)
}

// giveBack leaves an object where it is while another has its name.
func (t *ties) giveBack(ctx context.Context, object Object) error {
	if err := t.CheckRoom(); err != nil {
		return err
	}
	stored := t.kind.New().(Object)
	err := t.served.Create(ctx, t.servedKey(object), unversioned(object), stored, 0)
	if storage.IsExist(err) {
		err = t.served.Get(ctx, t.servedKey(object), storage.GetOptions{}, stored)
	}
	if err != nil || stored.GetUID() != object.GetUID() {
		return err
	}
	klog.InfoS("Gave an object to the namespace that inherits it",
		"resource", t.kind.DefaultQualifiedResource.Resource, "object", klog.KObj(object))
	return t.kind.remove(ctx, t.aside, t.asideKey(object), object)
}

func (t *ties) servedKey(object Object) string {
	return path.Join(t.prefix, object.GetNamespace(), object.GetName())
}

func (t *ties) asideKey(object Object) string {
	return path.Join(setAsidePrefix, t.servedKey(object), string(object.GetUID()))
}

func (t *ties) list(ctx context.Context, from storage.Interface, key string) ([]Object, error) {
	list := t.kind.NewList()
	if err := from.GetList(scoped(ctx, ""), key, storage.ListOptions{Recursive: true, Predicate: storage.Everything}, list); err != nil {
		return nil, fmt.Errorf("listing %s: %w", t.kind.DefaultQualifiedResource, err)
	}
	var objects []Object
	err := meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(Object))
		return nil
	})
	return objects, err
}

func unversioned(object Object) Object {
	copied := object.DeepCopyObject().(Object)
	copied.SetResourceVersion("")
	return copied
}

// remove deletes that very object, whatever finalizers it has.
func (r *REST) remove(ctx context.Context, from storage.Interface, key string, object Object) error {
	gone := r.New()
	sameUID := storage.NewUIDPreconditions(string(object.GetUID()))
	err := from.Delete(ctx, key, gone, sameUID, storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{})
	if storage.IsNotFound(err) || storage.IsInvalidObj(err) {
		return nil
	}
	if from == r.served() {
		r.written.raise(gone)
	}
	return err
}

// served returns the storage of the served objects, whatever namespace they are tied to.
func (r *REST) served() storage.Interface {
	if r.tied != nil {
		return r.tied.Interface
	}
	return r.Storage.Storage
}

var errNotWorthKeeping = errors.New("not worth keeping")

// OutdateAll applies a function like Tenancy.Outdate to each object that was last written before a revision.
// No rule or strategy has a say. The kind need not have namespaces.
func (r *REST) OutdateAll(ctx context.Context, before uint64, outdate func(Object) bool) error {
	t := &ties{kind: r, served: r.served(), prefix: r.KeyRootFunc(scoped(ctx, ""))}
	objects, err := t.list(ctx, t.served, t.prefix)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if changed := object.DeepCopyObject().(Object); outdate(changed) && equality.Semantic.DeepEqual(changed, object) {
			continue
		}
		klog.InfoS("Repairing a restored object", "resource", r.DefaultQualifiedResource.Resource, "object", klog.KObj(object))
		stored := r.New()
		err := t.served.GuaranteedUpdate(ctx, t.servedKey(object), stored, false, nil,
			func(existing runtime.Object, _ storage.ResponseMeta) (runtime.Object, *uint64, error) {
				changed := existing.DeepCopyObject().(Object)
				version, err := t.served.Versioner().ObjectResourceVersion(existing)
				if err == nil && version < before && !outdate(changed) {
					err = errNotWorthKeeping
				}
				return changed, nil, err
			}, nil)
		if errors.Is(err, errNotWorthKeeping) {
			err = r.remove(ctx, t.served, t.servedKey(object), object)
		}
		if err != nil && !storage.IsNotFound(err) {
			return fmt.Errorf("%s %s: %w", r.DefaultQualifiedResource, klog.KObj(object), err)
		}
		r.written.raise(stored)
	}
	return nil
}
