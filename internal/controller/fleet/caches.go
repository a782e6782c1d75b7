package fleet

import (
	toolscache "k8s.io/client-go/tools/cache"
)

// Caches are stores that are read without copying. Nothing that they return may be changed.
type Caches struct {
	Fleets, Operations, Instances, Namespaces, Entries, Clusters toolscache.Indexer
}

// NewCaches returns empty caches, for a caller that fills them without informers.
func NewCaches() Caches {
	store := func() toolscache.Indexer { return toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil) }
	return Caches{
		Operations: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexers),
		Fleets:     store(), Instances: store(), Namespaces: store(), Entries: store(), Clusters: store(),
	}
}

func all[T any](store toolscache.Store) []*T {
	objects := store.List()
	typed := make([]*T, len(objects))
	for i, object := range objects {
		typed[i] = object.(*T)
	}
	return typed
}

// find returns nil if the store lacks the key.
func find[T any](store toolscache.Store, key string) *T {
	// A store in memory has no error to give.
	object, _, _ := store.GetByKey(key)
	typed, _ := object.(*T)
	return typed
}
