package apiserver

import (
	"fmt"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/rest"
	genericserver "k8s.io/apiserver/pkg/server"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/fastjson"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/typeconverter"
)

// storageByVersion holds a group's storage by version, and then by resource, such as "operations/status".
type storageByVersion = map[string]map[string]rest.Storage

// installGroup serves each version of a group that has storage. The scheme gives their order of preference.
//
// It does the work of GenericAPIServer.InstallAPIGroup, with the library's handlers. It exists only
// because that method can't be given another TypeConverter. The tests compare the two.
func installGroup(
	server *genericserver.GenericAPIServer, config *genericserver.Config, scheme *runtime.Scheme, name string, storage storageByVersion,
) error {
	info := genericserver.NewDefaultAPIGroupInfo(name, scheme, runtime.NewParameterCodec(scheme), serializer.NewCodecFactory(scheme))
	kinds, versionsByResource, err := describeResources(scheme, name, storage)
	if err != nil {
		return err
	}
	converter, err := typeconverter.New(config.OpenAPIV3Config, kinds...)
	if err != nil {
		return fmt.Errorf("describing the kinds of %s: %w", name, err)
	}

	group := metav1.APIGroup{Name: name}
	for _, version := range info.PrioritizedVersions {
		if len(storage[version.Version]) == 0 {
			continue
		}
		err := installVersion(server, &endpoints.APIGroupVersion{
			Root:                        genericserver.APIGroupPrefix,
			GroupVersion:                version,
			Storage:                     storage[version.Version],
			AllServedVersionsByResource: versionsByResource,
			OptionsExternalVersion:      info.OptionsExternalVersion,
			ParameterCodec:              info.ParameterCodec,
			Serializer:                  fastjson.Wrap(info.NegotiatedSerializer),
			TypeConverter:               converter,

			Creater:               scheme, //nolint:misspell // The library's spelling.
			Typer:                 scheme,
			Convertor:             scheme,
			ConvertabilityChecker: scheme,
			Defaulter:             scheme,
			UnsafeConvertor:       runtime.UnsafeObjectConvertor(scheme),
			Namer:                 meta.NewAccessor(),

			EquivalentResourceRegistry: server.EquivalentResourceRegistry,
			Authorizer:                 server.Authorizer,
			Admit:                      config.AdmissionControl,
			MinRequestTimeout:          time.Duration(config.MinRequestTimeout) * time.Second,
			MaxRequestBodyBytes:        config.MaxRequestBodyBytes,
		})
		if err != nil {
			return fmt.Errorf("serving %s: %w", version, err)
		}
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
	}
	if len(group.Versions) == 0 {
		return fmt.Errorf("group %s has no storage for any version that the scheme prefers", name)
	}
	group.PreferredVersion = group.Versions[0]
	server.DiscoveryGroupManager.AddGroup(group)
	server.Handler.GoRestfulContainer.Add(discovery.NewAPIGroupHandler(server.Serializer, group).WebService())
	return nil
}

// describeResources returns an empty object of each kind in each version, and the versions that serve each resource.
func describeResources(scheme *runtime.Scheme, group string, storage storageByVersion) ([]runtime.Object, map[string][]string, error) {
	var kinds []runtime.Object
	versionsByResource := map[string][]string{}
	for versionName, resources := range storage {
		version := schema.GroupVersion{Group: group, Version: versionName}
		for resource, store := range resources {
			kind, err := endpoints.GetResourceKind(version, store, scheme)
			if err != nil {
				return nil, nil, fmt.Errorf("finding the kind of %s in %s: %w", resource, version, err)
			}
			object, err := scheme.New(kind)
			if err != nil {
				return nil, nil, err
			}
			kinds = append(kinds, object)
			versionsByResource[resource] = append(versionsByResource[resource], version.String())
		}
	}
	return kinds, versionsByResource, nil
}

// installVersion adds one version's routes, and registers its storage for discovery, readiness and shutdown.
func installVersion(server *genericserver.GenericAPIServer, routes *endpoints.APIGroupVersion) error {
	discovered, storedVersions, err := routes.InstallREST(server.Handler.GoRestfulContainer)
	if err != nil {
		return err
	}
	version := routes.GroupVersion
	server.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, apidiscoveryv2.APIVersionDiscovery{
		Version: version.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent, Resources: discovered,
	})
	if server.FeatureGate.Enabled(features.StorageVersionAPI) && server.FeatureGate.Enabled(features.APIServerIdentity) {
		server.StorageVersionManager.AddResourceInfo(storedVersions...)
	}
	for resource, store := range routes.Storage {
		server.RegisterDestroyFunc(store.Destroy)
		if checked, ok := store.(rest.StorageWithReadiness); ok {
			server.StorageReadinessHook.RegisterStorage(metav1.GroupVersionResource(version.WithResource(resource)), checked)
		}
	}
	return nil
}
