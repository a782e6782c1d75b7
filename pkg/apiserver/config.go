package apiserver

import (
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	genericserver "k8s.io/apiserver/pkg/server"
	genericfilters "k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/version"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/listgzip"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/openapi"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/screening"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
)

// watchDrainTime lets open watches end in order on shutdown, where they would otherwise hold it up for a minute.
const watchDrainTime = 5 * time.Second

// newConfig applies the library's options, but for admission, which needs the storage first.
func newConfig(o *Options, scheme *runtime.Scheme, catalog *templates.Catalog) (*genericserver.RecommendedConfig, kubernetes.Interface, error) {
	parameters, err := catalog.Properties()
	if err != nil {
		return nil, nil, err
	}
	codecs := serializer.NewCodecFactory(scheme, serializer.WithStreamingCollectionEncodingToProtobuf())
	config := genericserver.NewRecommendedConfig(codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIConfig = openapi.V2(publishedScheme(), version.String())
	config.OpenAPIV3Config = openapi.V3(publishedScheme(), version.String(), parameters)
	config.LongRunningFunc = genericfilters.BasicLongRunningRequestCheck(sets.NewString("watch"), sets.NewString("log"))
	config.ShutdownDelayDuration = o.shutdownDelay
	config.ShutdownWatchTerminationGracePeriod = watchDrainTime
	config.ShutdownSendRetryAfter = true
	config.BuildHandlerChainFunc = func(handler http.Handler, c *genericserver.Config) http.Handler {
		handler = screening.Filter(handler, screening.Options{Scheme: scheme, Codecs: codecs, Versions: servedVersions, MaxBytes: c.MaxRequestBodyBytes})
		handler = genericserver.DefaultBuildHandlerChain(listgzip.Filter(handler), c)
		return withConnectionDrain(handler, c.ShutdownInitiatedNotify(), c.ShutdownDelayDuration)
	}

	options := o.recommended
	options.Etcd.StorageConfig.Codec = store.ShareManagedFields(storageCodec(scheme, codecs))
	options.Etcd.StorageConfig.EncodeVersioner = servedVersions
	if err := options.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, nil, fmt.Errorf("making a self-signed certificate: %w", err)
	}
	withoutHostClients := *options
	withoutHostClients.Admission, withoutHostClients.Features = nil, nil
	if err := withoutHostClients.ApplyTo(config); err != nil {
		return nil, nil, err
	}
	if err := applyForwardedAuthorization(options.Authorization, &config.Config); err != nil {
		return nil, nil, err
	}

	// Priority and fairness on the host limits us; the client's default of five requests a second would only stall admission.
	config.ClientConfig.QPS = -1
	if err := applySelfIssuedCertificate(o, config); err != nil {
		return nil, nil, err
	}
	host, err := kubernetes.NewForConfig(config.ClientConfig)
	if err != nil {
		return nil, nil, err
	}
	config.SharedInformerFactory = informers.NewSharedInformerFactoryWithOptions(host, 0, informers.WithTransform(dropManagedFields))
	return config, host, options.Features.ApplyTo(&config.Config, host, config.SharedInformerFactory)
}

// dropManagedFields trims the cache of namespaces, the only large one. Other kinds are written back.
func dropManagedFields(object any) (any, error) {
	if namespace, ok := object.(*corev1.Namespace); ok {
		namespace.ManagedFields = nil
	}
	return object, nil
}
