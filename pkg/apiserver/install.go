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
	"k8s.io/apiserver/pkg/registry/rest"
	genericserver "k8s.io/apiserver/pkg/server"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/fastjson"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/fieldtypes"
)

// install serves a group of one version with the library's handlers. It follows GenericAPIServer.InstallAPIGroup,
// which has no place for our field types. Compare them when k8s.io/apiserver is upgraded.
func install(server *genericserver.GenericAPIServer, config *genericserver.Config, scheme *runtime.Scheme, version schema.GroupVersion, resources map[string]rest.Storage) error {
	var examples []runtime.Object
	served := map[string][]string{}
	for name, storage := range resources {
		examples, served[name] = append(examples, storage.New()), []string{version.String()}
		server.RegisterDestroyFunc(storage.Destroy)
		if checked, ok := storage.(rest.StorageWithReadiness); ok {
			server.StorageReadinessHook.RegisterStorage(metav1.GroupVersionResource(version.WithResource(name)), checked)
		}
	}
	types, err := fieldtypes.New(config.OpenAPIV3Config, examples...)
	if err != nil {
		return fmt.Errorf("describing the kinds of %s: %w", version, err)
	}
	defaults := genericserver.NewDefaultAPIGroupInfo(version.Group, scheme, runtime.NewParameterCodec(scheme), serializer.NewCodecFactory(scheme))
	routes := endpoints.APIGroupVersion{
		Root: genericserver.APIGroupPrefix, GroupVersion: version, Storage: resources, AllServedVersionsByResource: served,
		OptionsExternalVersion: defaults.OptionsExternalVersion, ParameterCodec: defaults.ParameterCodec, Serializer: fastjson.Wrap(defaults.NegotiatedSerializer),
		Creater: scheme, //nolint:misspell // The library's spelling.
		Typer:   scheme, Convertor: scheme, ConvertabilityChecker: scheme, Defaulter: scheme,
		UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme), Namer: meta.NewAccessor(), TypeConverter: types,
		EquivalentResourceRegistry: server.EquivalentResourceRegistry, Authorizer: server.Authorizer, Admit: config.AdmissionControl,
		MinRequestTimeout: time.Duration(config.MinRequestTimeout) * time.Second, MaxRequestBodyBytes: config.MaxRequestBodyBytes,
	}
	listed, _, err := routes.InstallREST(server.Handler.GoRestfulContainer)
	if err != nil {
		return fmt.Errorf("serving %s: %w", version, err)
	}
	server.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, apidiscoveryv2.APIVersionDiscovery{
		Version: version.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent, Resources: listed,
	})
	only := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version}
	group := metav1.APIGroup{Name: version.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
	server.DiscoveryGroupManager.AddGroup(group)
	server.Handler.GoRestfulContainer.Add(discovery.NewAPIGroupHandler(server.Serializer, group).WebService())
	return nil
}
