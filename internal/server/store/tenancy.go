package store

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// Our store isn't the cluster's, so an object can outlast its namespace: in a snapshot, while we are
// uninstalled, or when a namespace's finalizers are forced. Another tenant may then get the name.
// This file keeps such objects from every request in that namespace, and setaside.go takes them out.

var errFormerTenants = errors.New("the object belongs to a former namespace of this name")

// tiedStorage lies under every verb and subresource of a namespaced kind. Lists and watches of all namespaces pass as they are.
type tiedStorage struct {
	storage.Interface
	// ties is nil until TieToNamespaces has been called.
	*ties
}

// under has the storage that the options open lie under this one.
func (s *tiedStorage) under(options generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return tiedOptions{options, s}
}

type tiedOptions struct {
	options generic.RESTOptionsGetter
	tied    *tiedStorage
}

func (o tiedOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := o.options.GetRESTOptions(resource, example)
	open := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (_ storage.Interface, destroy factory.DestroyFunc, err error) {
		sharing, codec := *config, &versionSharingCodec{Codec: config.Codec, key: key, newObject: newObject}
		sharing.Codec = codec
		o.tied.Interface, destroy, err = open(&sharing, prefix, key, newObject, newList, attributes, triggers, indexers)
		codec.cache.Store(&o.tied.Interface)
		return o.tied, destroy, err
	}
	return options, err
}

func (s *tiedStorage) applies(ctx context.Context) bool {
	return s.ties != nil && request.NamespaceValue(ctx) != ""
}

func (s *tiedStorage) stamp(ctx context.Context, object runtime.Object) error {
	name := request.NamespaceValue(ctx)
	namespace, err := s.Namespaces.get(ctx, name)
	if err != nil {
		return err
	}
	if namespace == nil {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), name)
	}
	*policy.NamespaceUID(object) = namespace.UID
	return nil
}

// Create implements storage.Interface.
func (s *tiedStorage) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	if !s.applies(ctx) {
		return s.Interface.Create(ctx, key, object, out, ttl)
	}
	if err := s.stamp(ctx, object); err != nil {
		return err
	}
	err := s.Interface.Create(ctx, key, object, out, ttl)
	if !storage.IsExist(err) {
		return err
	}
	if freed, freeErr := s.free(ctx, key); freeErr != nil {
		return freeErr
	} else if !freed {
		return err
	}
	return s.Interface.Create(ctx, key, object, out, ttl)
}

// GuaranteedUpdate implements storage.Interface. An apply creates its object this way.
func (s *tiedStorage) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	if !s.applies(ctx) {
		return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, update, cached)
	}
	guarded := func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		if isNew := existing.(Object).GetUID() == ""; isNew {
			created, ttl, err := update(existing, response)
			if err != nil {
				return nil, nil, err
			}
			return created, ttl, s.stamp(ctx, created)
		}
		if belongs, err := s.Namespaces.judge(ctx)(existing); err != nil {
			return nil, nil, err
		} else if !belongs {
			return nil, nil, errFormerTenants
		}
		return update(existing, response)
	}
	err := s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, guarded, cached)
	if !errors.Is(err, errFormerTenants) {
		return err
	}
	if _, err := s.free(ctx, key); err != nil {
		return err
	}
	return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, guarded, nil)
}

// Get implements storage.Interface. A deletion begins with it too.
func (s *tiedStorage) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	if err := s.Interface.Get(ctx, key, options, out); err != nil || !s.applies(ctx) || out.(Object).GetUID() == "" {
		return err
	}
	belongs, err := s.Namespaces.judge(ctx)(out)
	if belongs {
		return nil
	}
	if err == nil && !options.IgnoreNotFound {
		err = storage.NewKeyNotFoundError(key, 0)
	}
	if zeroErr := runtime.SetZeroValue(out); zeroErr != nil {
		return zeroErr
	}
	return err
}

// GetList implements storage.Interface. A list at an old resource version still has what has been set aside since.
func (s *tiedStorage) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	if err := s.Interface.GetList(ctx, key, options, list); err != nil || !s.applies(ctx) {
		return err
	}
	judge, kept := s.Namespaces.judge(ctx), make([]runtime.Object, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		belongs, err := judge(item)
		if belongs {
			kept = append(kept, item)
		}
		return err
	})
	if err != nil || len(kept) == meta.LenList(list) {
		return err
	}
	return meta.SetList(list, kept)
}

// Watch implements storage.Interface. A watch from an old resource version would replay a former tenant's objects.
func (s *tiedStorage) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	if !s.applies(ctx) {
		return s.Interface.Watch(ctx, key, options)
	}
	// The watcher must hear of the last deletions in its namespace, though that may be gone by then.
	atStart, err := s.Namespaces.get(ctx, request.NamespaceValue(ctx))
	if err != nil {
		return nil, err
	}
	events, err := s.Interface.Watch(ctx, key, options)
	if err != nil {
		return nil, err
	}
	// Reading a status costs a copy of the object, so each is judged once.
	passed := map[types.UID]bool{}
	return relay(ctx, events, func(event watch.Event) (watch.Event, bool) {
		if event.Type == watch.Bookmark || event.Type == watch.Error {
			return event, true
		}
		object := event.Object
		uid := object.(Object).GetUID()
		belongs := passed[uid]
		if !belongs {
			if shared, ok := object.(sharedObject); ok {
				object = shared.GetObject()
			}
			var err error
			if belongs = s.Namespaces.belongs(object.(Object), atStart); !belongs {
				belongs, err = s.Namespaces.judge(ctx)(object)
			}
			if err != nil {
				return watch.Event{Type: watch.Error, Object: &apierrors.NewServiceUnavailable(err.Error()).ErrStatus}, true
			}
		}
		if passed[uid] = true; !belongs || event.Type == watch.Deleted {
			delete(passed, uid)
		}
		return event, belongs
	}), nil
}
