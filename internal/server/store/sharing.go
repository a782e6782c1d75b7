package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

// These bound what is kept for sharing at 4 MiB, keys included.
const sharedSets, maxSharedSet = 256, 8 << 10

// Sharing returns a codec whose decoded objects share equal sets of managed fields. Those are a
// quarter of a cached object, and the same for most objects of a kind. The library replaces a set,
// and never changes its bytes.
func Sharing(codec runtime.Codec) runtime.Codec {
	return sharing{codec, lru.New(sharedSets)}
}

type sharing struct {
	runtime.Codec
	sets *lru.Cache
}

func (s sharing) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := s.Codec.Decode(data, defaults, into)
	if meta, ok := object.(metav1.Object); ok && err == nil {
		for _, entry := range meta.GetManagedFields() {
			s.share(entry.FieldsV1)
		}
	}
	return object, kind, err
}

func (s sharing) share(set *metav1.FieldsV1) {
	if set == nil || len(set.GetRawBytes()) > maxSharedSet {
		return
	}
	key := set.GetRawString()
	if known, ok := s.sets.Get(key); ok {
		*set = known.(metav1.FieldsV1)
		return
	}
	s.sets.Add(key, *set)
}
