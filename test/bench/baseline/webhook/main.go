// The webhook command gives the baseline's CRDs our own validation and admission rules.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/discovery"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/general"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/instance"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/bench/baseline"
)

func main() {
	port := flag.Int("port", 0, "The port on loopback.")
	certificates := flag.String("cert-dir", "", "The folder of webhook.crt and webhook.key.")
	pprof := flag.String("pprof", "", "The address that serves profiles.")
	flag.Parse()
	log.SetLogger(klog.Background())
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certificates, CertName: "webhook.crt", KeyName: "webhook.key"})
	if err := run(signals.SetupSignalHandler(), server, *pprof); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, server webhook.Server, pprof string) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), baseline.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := manager.New(config.GetConfigOrDie(), manager.Options{
		Scheme: scheme, WebhookServer: server, PprofBindAddress: pprof, Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultTransform: trim},
	})
	if err != nil {
		return err
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &appsv1alpha1.ApplicationInstance{}, lookup.ReleaseIndex, func(object client.Object) []string {
		return []string{lookup.ReleaseKey(object.(*appsv1alpha1.ApplicationInstance))}
	})
	if err != nil {
		return err
	}
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{VeleroNamespace: "velero"}))
	if err != nil {
		return err
	}
	checker, err := newChecker(mgr.GetConfig())
	if err != nil {
		return err
	}
	apis, err := discovery.NewDiscoveryClientForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	objects := reader{cache: mgr.GetCache(), catalog: catalog}
	pipeline := &operation.Pipeline{
		Reader: objects, Checker: checker, Catalog: catalog, Host: mgr.GetAPIReader(), Discovery: apis, Clock: clock.RealClock{},
	}
	mgr.GetWebhookServer().Register("/validate", &webhook.Admission{Handler: judge{scheme: scheme, rules: admission.NewChainHandler(
		general.Gate(objects),
		pipeline.Plugin(),
		general.OneCluster(objects),
		instance.UniqueRelease(objects),
		general.ClusterID(objects),
		instance.Rights(checker),
		instance.Policy(objects, checker),
	)}})
	return mgr.Start(ctx)
}

// newChecker asks the authorizer as our server does: each time, in protobuf, and with no limit on the rate.
func newChecker(config *rest.Config) (*access.Checker, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	reviews, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: reviews, WebhookRetryBackoff: genericoptions.DefaultAuthWebhookRetryBackoff(),
	}.New()
	return &access.Checker{Authorizer: host}, err
}

// trim keeps the cache as small as the look-ups allow.
func trim(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
	}
	if app, ok := item.(*appsv1alpha1.ApplicationInstance); ok {
		app.Spec.Values, app.Status = nil, appsv1alpha1.ApplicationInstanceStatus{}
	}
	return item, nil
}
