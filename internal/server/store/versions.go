package store

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"
)

const (
	// minSharedVersionBytes spares ordinary objects the comparison.
	minSharedVersionBytes = 6 << 10
	// lookUpPatience matters only while the watch cache is loading, when etcd answers in its place.
	lookUpPatience = time.Second
)

// versionSharingCodec has each new version of a large object point to what is unchanged in the one before.
// The watch cache holds recent versions, so every write of a status would otherwise cost another copy of the spec.
type versionSharingCodec struct {
	runtime.Codec
	key       func(runtime.Object) (string, error)
	newObject func() runtime.Object
	// cache is set once it has been opened with this codec.
	cache atomic.Pointer[storage.Interface]
}

// Decode implements runtime.Decoder.
func (c *versionSharingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := c.Codec.Decode(data, defaults, into)
	// Only etcd's watcher gives nothing to decode into. Its objects go to the cache, where nothing changes them.
	if isForCache := into == nil; isForCache && err == nil && len(data) >= minSharedVersionBytes {
		if previous := c.cached(object); previous != nil {
			shareEqualParts(reflect.ValueOf(object).Elem(), reflect.ValueOf(previous).Elem())
		}
	}
	return object, kind, err
}

// cached returns the cache's version of an object, or nil.
func (c *versionSharingCodec) cached(object runtime.Object) runtime.Object {
	cache := c.cache.Load()
	key, err := c.key(object)
	if cache == nil || err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookUpPatience)
	defer cancel()
	previous := c.newObject()
	if (*cache).Get(ctx, key, storage.GetOptions{ResourceVersion: "0"}, previous) != nil {
		return nil
	}
	return previous
}

// shareEqualParts replaces each part of a value by the other's, where the two are equal. Both have one type.
func shareEqualParts(value, other reflect.Value) {
	if !value.CanSet() {
		return
	}
	if reflect.DeepEqual(value.Interface(), other.Interface()) {
		value.Set(other)
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && !other.IsNil() {
			shareEqualParts(value.Elem(), other.Elem())
		}
	case reflect.Struct:
		for i := range value.NumField() {
			shareEqualParts(value.Field(i), other.Field(i))
		}
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Struct {
			for i := range min(value.Len(), other.Len()) {
				shareEqualParts(value.Index(i), other.Index(i))
			}
		}
	case reflect.Map:
		for _, key := range value.MapKeys() {
			if known := other.MapIndex(key); known.IsValid() && reflect.DeepEqual(value.MapIndex(key).Interface(), known.Interface()) {
				value.SetMapIndex(key, known)
			}
		}
	}
}
