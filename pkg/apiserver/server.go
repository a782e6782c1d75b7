package apiserver

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	hostscheme "github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/fleetoperation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/plan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/report"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/restorepoint"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/storereader"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/apps/applicationinstance"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/apps/catalogentry"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/operationschedule"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/operationtemplate"
)

// newServer takes the embedded etcd, or nil.
func newServer(ctx context.Context, o *Options, etcd *embeddedetcd.Server) (*genericserver.GenericAPIServer, *tenancy, error) {
	catalog, err := templates.NewCatalog(all.Engines(o.engines))
	if err != nil {
		return nil, nil, err
	}
	scheme := serverScheme()
	config, host, err := newConfig(o, scheme, catalog)
	if err != nil {
		return nil, nil, err
	}
	awaitFrontProxyCA(ctx, config.Authentication.RequestHeaderConfig)
	if flags := o.recommended.Etcd; etcd != nil && flags.EnableWatchCache && len(flags.WatchCacheSizes) == 0 {
		config.RESTOptionsGetter = etcd.InProcess(config.RESTOptionsGetter)
	}
	stores, err := newStores(scheme, config, host, catalog)
	if err != nil {
		return nil, nil, err
	}
	tenants, err := newTenancy(o, config, host, stores, etcd)
	if err != nil {
		return nil, nil, err
	}
	exact, err := hostAuthorizer(o.recommended.Authorization, 0)
	if err != nil {
		return nil, nil, err
	}
	checker := &access.Checker{Authorizer: exact}
	hostObjects, err := client.New(config.ClientConfig, client.Options{Scheme: hostscheme.New()})
	if err != nil {
		return nil, nil, err
	}
	if err := applyAdmission(o, config, host, hostObjects, stores, checker, roomCheck{etcd}); err != nil {
		return nil, nil, err
	}
	server, err := config.Complete().New("vworkspace-apiserver", genericserver.NewEmptyDelegate())
	if err != nil {
		return nil, nil, err
	}
	logs := operation.WithKeptLogs(operation.NewLogREST(stores.Operations, host.CoreV1()), host.CoreV1().Secrets(o.engines.KeptLogsNamespace), exact)
	manifests := restorepoint.NewManifestREST(stores, all.Archives(o.engines), archive.Uncached(hostObjects, o.engines.KeptLogsNamespace))

	return server, tenants, errors.Join(
		installGroup(server, &config.Config, scheme, appsv1alpha1.GroupName, storageByVersion{"v1alpha1": {
			"applicationinstances":              stores.Instances,
			"applicationinstances/status":       stores.Instances.Status,
			"applicationinstances/capabilities": applicationinstance.NewCapabilitiesREST(stores, checker),
			"applicationinstances/report":       report.NewREST(stores, checker, hostObjects),
			"catalogentries":                    stores.Entries,
			"catalogentries/status":             stores.Entries.Status,
		}}),
		installGroup(server, &config.Config, scheme, opsv1alpha1.GroupName, storageByVersion{"v1alpha1": {
			"operations":                stores.Operations,
			"operations/status":         stores.Operations.Status,
			"operations/log":            logs,
			"operations/plan":           plan.NewREST(stores, checker, hostObjects, o.engines.KeptLogsNamespace),
			"operationschedules":        stores.Schedules,
			"operationschedules/status": stores.Schedules.Status,
			"operationtemplates":        stores.OperationTemplates,
			"restorepoints":             stores.RestorePoints,
			"restorepoints/status":      stores.RestorePoints.Status,
			"restorepoints/manifest":    manifests,
			"fleetoperations":           stores.FleetOperations,
			"fleetoperations/status":    stores.FleetOperations.Status,
			"clusters":                  stores.Clusters,
			"clusters/status":           stores.Clusters.Status,
		}}),
		server.AddPostStartHook("storage-readiness", server.StorageReadinessHook.Hook),
		server.AddPostStartHook("built-in-templates", func(ctx genericserver.PostStartHookContext) error {
			installBuiltIns(ctx, stores)
			return nil
		}),
	)
}

func newStores(scheme *runtime.Scheme, config *genericserver.RecommendedConfig, host kubernetes.Interface, catalog *templates.Catalog) (*storereader.Stores, error) {
	stores := &storereader.Stores{
		Catalog:         catalog,
		NamespaceCache:  config.SharedInformerFactory.Core().V1().Namespaces().Lister(),
		NamespaceClient: host.CoreV1().Namespaces(),
	}
	var errs []error
	opened := func(storage *store.REST, err error) *store.REST {
		errs = append(errs, err)
		return storage
	}
	stores.Instances = opened(applicationinstance.NewREST(scheme, config.RESTOptionsGetter))
	stores.Entries = opened(catalogentry.NewREST(scheme, config.RESTOptionsGetter))
	stores.Operations = opened(operation.NewREST(scheme, config.RESTOptionsGetter))
	stores.Schedules = opened(operationschedule.NewREST(scheme, config.RESTOptionsGetter))
	stores.OperationTemplates = opened(operationtemplate.NewREST(scheme, config.RESTOptionsGetter, catalog))
	stores.RestorePoints = opened(restorepoint.NewREST(scheme, config.RESTOptionsGetter))
	stores.FleetOperations = opened(fleetoperation.NewREST(scheme, config.RESTOptionsGetter))
	stores.Clusters = opened(cluster.NewREST(scheme, config.RESTOptionsGetter))
	return stores, errors.Join(errs...)
}

// installBuiltIns tries once before the server is ready, and then in the background: a store
// that takes no writes, as when it is full, must still serve reads.
func installBuiltIns(ctx context.Context, stores *storereader.Stores) {
	try := func(ctx context.Context) bool {
		err := operationtemplate.InstallBuiltIns(ctx, stores.OperationTemplates, stores.Catalog)
		if err != nil {
			klog.ErrorS(err, "The built-in templates are not stored yet")
		}
		return err == nil
	}
	if !try(ctx) {
		// The only error is the end of the context.
		go func() {
			_ = wait.PollUntilContextCancel(ctx, 10*time.Second, false, func(ctx context.Context) (bool, error) { return try(ctx), nil })
		}()
	}
}
