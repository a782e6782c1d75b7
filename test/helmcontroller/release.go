package main

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/kube"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// release is one pass's handle on a Helm release. Its clients all act as the
// HelmRelease's ServiceAccount.
type release struct {
	hr      *helmv2.HelmRelease
	chart   *chartv2.Chart
	values  map[string]any
	helm    *action.Configuration
	journal *journal
	client  client.Client
}

func newRelease(ctx context.Context, base *rest.Config, hr *helmv2.HelmRelease) (*release, error) {
	config := rest.CopyConfig(base)
	if name := hr.Spec.ServiceAccountName; name != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: fmt.Sprintf("system:serviceaccount:%s:%s", hr.Namespace, name)}
	}
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(direct)
	getter := &clientGetter{
		config: config, namespace: hr.GetReleaseNamespace(),
		discovery: cached, mapper: restmapper.NewDeferredDiscoveryRESTMapper(cached),
	}
	rel := &release{hr: hr, helm: action.NewConfiguration()}
	if rel.client, err = client.New(config, client.Options{Mapper: getter.mapper}); err != nil {
		return nil, err
	}
	if err := rel.helm.Init(getter, hr.Status.StorageNamespace, "secret"); err != nil {
		return nil, err
	}
	rel.journal = &journal{Driver: rel.helm.Releases.Driver}
	rel.helm.Releases.Driver = rel.journal
	rel.helm.KubeClient = &pollingClient{Interface: kube.New(getter), waiter: waiter{ctx: ctx, client: rel.client}}
	return rel, nil
}

// clientGetter gives Helm its clients without the on-disk cache that kubectl's getter keeps.
type clientGetter struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
	mapper    apimeta.RESTMapper
}

func (g *clientGetter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g *clientGetter) ToRESTMapper() (apimeta.RESTMapper, error) { return g.mapper, nil }

func (g *clientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g *clientGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{
		Context: clientcmdapi.Context{Namespace: g.namespace},
	})
}
