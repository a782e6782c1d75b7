package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

// Together these keep the cache of field sets under 4 MiB, keys included.
const (
	maxSharedSets     = 256
	maxSharedSetBytes = 8 << 10
)

// ShareManagedFields returns a codec whose decoded objects point to one copy of each distinct set of
// managed fields. That saves memory in the watch cache, where most objects of a kind have equal sets.
// It is safe because the library replaces a set, and never writes into its bytes.
func ShareManagedFields(codec runtime.Codec) runtime.Codec {
	return sharingCodec{codec, lru.New(maxSharedSets)}
}

type sharingCodec struct {
	runtime.Codec
	sets *lru.Cache
}

func (s sharingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := s.Codec.Decode(data, defaults, into)
	if meta, ok := object.(metav1.Object); ok && err == nil {
		for _, entry := range meta.GetManagedFields() {
			s.share(entry.FieldsV1)
		}
	}
	return object, kind, err
}

func (s sharingCodec) share(set *metav1.FieldsV1) {
	if set == nil || len(set.GetRawBytes()) > maxSharedSetBytes {
		return
	}
	key := set.GetRawString()
	if known, ok := s.sets.Get(key); ok {
		*set = known.(metav1.FieldsV1)
		return
	}
	s.sets.Add(key, *set)
}
