package embeddedetcd

import (
	"errors"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// InProcess has each kind's storage call etcd's functions, where the library's would go through gRPC.
// It is the library's storage and watch cache all the same; only their client differs.
func (s *Server) InProcess(options generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return inProcess{s, options}
}

type inProcess struct {
	server  *Server
	options generic.RESTOptionsGetter
}

func (p inProcess) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := p.options.GetRESTOptions(resource, example)
	options.Decorator = p.open
	return options, err
}

// open does the work of newETCD3Storage and StorageWithCacher in k8s.io/apiserver, which can't be given
// another client. test/upstream fails when they change.
func (p inProcess) open(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
) (_ storage.Interface, _ factory.DestroyFunc, err error) {
	var closers []func()
	destroy := sync.OnceFunc(func() {
		for i := len(closers) - 1; i >= 0; i-- {
			closers[i]()
		}
	})
	defer func() {
		if err != nil {
			destroy()
		}
	}()
	// The library finds etcd's features by asking each endpoint, so the client must have one.
	client, err := kubernetes.New(clientv3.Config{Endpoints: []string{p.server.Endpoint}, Logger: logger(p.server.logLevel)})
	if err != nil {
		return nil, nil, err
	}
	direct := v3client.New(p.server.etcd.Server)
	client.KV, client.Watcher = etcd3.NewETCDLatencyTracker(direct.KV), direct.Watcher
	// Close returns the error of the context that it has just cancelled, so there is nothing to report.
	closers = append(closers, func() { _ = errors.Join(client.Close(), direct.Close()) })

	var compactor etcd3.Compactor
	if config.CompactionInterval > 0 {
		// All kinds get the same compactor, and the first to close stops it. They close only at shutdown.
		shared := etcd3.StartCompactorPerEndpoint(client.Client, config.CompactionInterval)
		compactor, closers = shared, append(closers, shared.Stop)
	}
	transformer, versioner := config.Transformer, storage.APIObjectVersioner{}
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	decoder := etcd3.NewDefaultDecoder(config.Codec, versioner)
	reportsCorruptObjects := feature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if reportsCorruptObjects {
		transformer, decoder = etcd3.WithCorruptObjErrorHandlingTransformer(transformer), etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	plain, err := etcd3.New(client, compactor, config.Codec, newObject, newList, config.Prefix, prefix, config.GroupResource,
		transformer, config.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		return nil, nil, err
	}
	closers = append(closers, plain.Close)
	var store storage.Interface = plain
	if reportsCorruptObjects {
		store = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, config.GroupResource)
	}
	watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: store, Versioner: versioner, Codec: config.Codec, GroupResource: config.GroupResource, ResourcePrefix: prefix,
		EventsHistoryWindow: config.EventsHistoryWindow, KeyFunc: key, NewFunc: newObject, NewListFunc: newList,
		GetAttrsFunc: attributes, IndexerFuncs: triggers, Indexers: indexers,
	})
	if err != nil {
		return nil, nil, err
	}
	delegator := cacher.NewCacheDelegator(watchCache, store)
	closers = append(closers, watchCache.Stop, delegator.Stop)
	return delegator, destroy, nil
}
