package api

import (
	"context"
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
)

func TestOnlyTheFrontProxyVouchesForAUser(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	const proxyName = "front-proxy-client"
	anonymous := at(n.Addr(cluster.APIServer), rest.AnonymousClientConfig(n.Config))
	signedBy := func(authority *pki.Authority, name string, groups ...string) *rest.Config {
		pair, err := authority.Client(name, groups...)
		harness.Must(t, err)
		config := rest.CopyConfig(anonymous)
		config.CertData, config.KeyData = pair.Cert, pair.Key
		return config
	}
	proxyCA, err := pki.LoadOrCreate(n.Path("pki", "front-proxy-ca"), "front-proxy")
	harness.Must(t, err)
	lookalike, err := pki.NewAuthority("front-proxy")
	harness.Must(t, err)
	badToken := rest.CopyConfig(anonymous)
	badToken.BearerToken = "made-up"
	nobody := n.NewUser(t, "nobody")

	forged := http.Header{"X-Remote-User": {"admin"}, "X-Remote-Group": {"system:masters"}, "X-Remote-Uid": {"0"}}
	calls := []call{
		{method: http.MethodGet, path: collection(instances, n.namespace), header: forged},
		{method: http.MethodDelete, path: collection(instances, n.namespace) + "/app?dryRun=All", header: forged},
		{method: http.MethodGet, path: "/metrics", header: forged},
	}
	for name, c := range map[string]struct {
		config *rest.Config
		code   int
		seenAs string
	}{
		"the front proxy":                      {signedBy(proxyCA, proxyName), 200, ""},
		"no identity":                          {anonymous, 403, "system:anonymous"},
		"a made-up token":                      {badToken, 401, ""},
		"a user":                               {at(n.Addr(cluster.APIServer), nobody.Config), 403, "nobody"},
		"a user with the proxy's name":         {signedBy(n.CA, proxyName), 403, proxyName},
		"another client of the proxy's issuer": {signedBy(proxyCA, "other", "system:masters"), 401, ""},
		"an issuer of the same name":           {signedBy(lookalike, proxyName, "system:masters"), 401, ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, request := range calls {
				request.want(t, c.config, c.code, c.seenAs)
			}
		})
	}
	calls[0].want(t, nobody.Config, 403, "nobody")
	impersonating := call{method: http.MethodGet, path: calls[0].path, header: http.Header{"Impersonate-User": {"admin"}, "Impersonate-Group": {"system:masters"}}}
	impersonating.want(t, at(n.Addr(cluster.APIServer), nobody.Config), 403, "cannot impersonate")
	for _, path := range []string{"/apis", "/openapi/v2", "/debug/pprof/heap", collection(templates, "")} {
		call{method: http.MethodGet, path: path}.want(t, anonymous, 403)
	}
}

func TestRequestsStraightToOurServer(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	user := n.UserWithRoles(t, n.namespace, "bot", "vworkspace:operation:backup")
	post := func(config *rest.Config, kind opsv1alpha1.OperationType, claimedUser string) error {
		return kubernetes.NewForConfigOrDie(at(n.Addr(cluster.APIServer), config)).Discovery().RESTClient().Post().
			AbsPath("/apis/ops.vworkspace.io/v1alpha1/namespaces", n.namespace, "operations").Param("dryRun", "All").
			SetHeader("Content-Type", "application/yaml").SetHeader("X-Remote-User", claimedUser).SetHeader("X-Remote-Group", "system:masters").
			Body([]byte(manifest(t, n.Client, n.operation("op", kind)))).Do(t.Context()).Error()
	}
	harness.Must(t, post(user.Config, opsv1alpha1.TypeBackup, ""))
	wantRefusal(t, post(user.Config, opsv1alpha1.TypeUpgrade, "admin"), 403, "operations/upgrade")
	wantRefusal(t, post(rest.AnonymousClientConfig(user.Config), opsv1alpha1.TypeBackup, "admin"), 403, "system:anonymous")
}

func TestAStartingServerTakesNobodyForAnonymous(t *testing.T) {
	n := newTenant(t)
	n.StopComponent(t, cluster.APIServer)
	proxy := rest.AnonymousClientConfig(n.Config)
	proxy.Host, proxy.CertFile, proxy.KeyFile = "https://"+n.Addr(cluster.APIServer), n.Path("pki", "front-proxy-client.crt"), n.Path("pki", "front-proxy-client.key")
	asProxy, err := rest.HTTPClientFor(proxy)
	harness.Must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, proxy.Host+"/apis", nil)
	harness.Must(t, err)
	request.Header.Set("X-Remote-User", "alice")
	first := make(chan int, 1)
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		if response, err := asProxy.Do(request); err == nil {
			_ = response.Body.Close()
			first <- response.StatusCode
			<-ctx.Done()
		}
	}, 5*time.Millisecond)
	n.StartComponent(t, cluster.APIServer)
	wantEqual(t, "the first answer", <-first, http.StatusOK)
}
