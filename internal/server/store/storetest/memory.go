// Package storetest runs a kind's storage in memory, for the tests of its strategy.
package storetest

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

// Memory stands in for etcd and the watch cache. It ignores preconditions, and serves one kind.
type Memory struct {
	// Interface is nil: the generic registry calls none of its other methods in these tests.
	storage.Interface
	// Watches receives each watch as it begins. The test sends its events.
	Watches chan *watch.FakeWatcher

	mutex   sync.Mutex
	objects map[string]runtime.Object
	frozen  map[string]runtime.Object
	version uint64
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{objects: map[string]runtime.Object{}, Watches: make(chan *watch.FakeWatcher, 16)}
}

// FreezeCache has each list that accepts an older version show the objects as they are now.
func (m *Memory) FreezeCache() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.frozen = maps.Clone(m.objects)
}

// GetRESTOptions implements generic.RESTOptionsGetter.
func (m *Memory) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	open := func(*storagebackend.ConfigForResource, string, func(runtime.Object) (string, error), func() runtime.Object,
		func() runtime.Object,
		storage.AttrFunc, storage.IndexerFuncs, *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		return m, func() {}, nil
	}
	return generic.RESTOptions{StorageConfig: &storagebackend.ConfigForResource{}, ResourcePrefix: resource.Resource, Decorator: open}, nil
}

// Versioner implements storage.Interface.
func (*Memory) Versioner() storage.Versioner {
	return storage.APIObjectVersioner{}
}

// ReadinessCheck implements storage.Interface.
func (*Memory) ReadinessCheck() error {
	return nil
}

// Create implements storage.Interface.
func (m *Memory) Create(_ context.Context, key string, object, out runtime.Object, _ uint64) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.objects[key] != nil {
		return storage.NewKeyExistsError(key, 0)
	}
	return m.put(key, object, out)
}

// Get implements storage.Interface.
func (m *Memory) Get(_ context.Context, key string, _ storage.GetOptions, out runtime.Object) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.objects[key] == nil {
		return storage.NewKeyNotFoundError(key, 0)
	}
	assign(out, m.objects[key])
	return nil
}

// GuaranteedUpdate implements storage.Interface.
func (m *Memory) GuaranteedUpdate(_ context.Context, key string, out runtime.Object, mayCreate bool, _ *storage.Preconditions,
	update storage.UpdateFunc, _ runtime.Object,
) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	old := m.objects[key]
	if old == nil && !mayCreate {
		return storage.NewKeyNotFoundError(key, 0)
	}
	old = cmp.Or(old, out)
	version, err := m.Versioner().ObjectResourceVersion(old)
	if err != nil {
		return err
	}
	object, _, err := update(old.DeepCopyObject(), storage.ResponseMeta{ResourceVersion: version})
	if err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(object, old) {
		assign(out, old)
		return nil
	}
	return m.put(key, object, out)
}

// Delete implements storage.Interface.
func (m *Memory) Delete(ctx context.Context, key string, out runtime.Object, _ *storage.Preconditions, _ storage.ValidateObjectFunc,
	_ runtime.Object, _ storage.DeleteOptions,
) error {
	err := m.Get(ctx, key, storage.GetOptions{}, out)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.objects, key)
	return err
}

// GetList implements storage.Interface. Like the watch cache's, its items share memory with the store.
func (m *Memory) GetList(_ context.Context, prefix string, options storage.ListOptions, list runtime.Object) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	objects := m.objects
	if m.frozen != nil && options.ResourceVersion != "" {
		objects = m.frozen
	}
	var items []runtime.Object
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if matches, err := options.Predicate.Matches(objects[key]); err != nil {
			return err
		} else if matches && strings.HasPrefix(key, prefix) {
			items = append(items, objects[key])
		}
	}
	return meta.SetList(list, items)
}

// Watch implements storage.Interface.
func (m *Memory) Watch(context.Context, string, storage.ListOptions) (watch.Interface, error) {
	watcher := watch.NewFakeWithChanSize(1, false)
	m.Watches <- watcher
	return watcher, nil
}

func (m *Memory) put(key string, object, out runtime.Object) error {
	m.version++
	m.objects[key] = object.DeepCopyObject()
	err := m.Versioner().UpdateObject(m.objects[key], m.version)
	assign(out, m.objects[key])
	return err
}

func assign(to, from runtime.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
}
