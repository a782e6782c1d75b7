package api

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// hostProxy stands between our server and kube-apiserver, and drops the requests whose path holds cut.
type hostProxy struct {
	kubeconfig string
	cut        atomic.Pointer[string]
}

func newHostProxy(t *testing.T, env *harness.Env) *hostProxy {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", env.ComponentKubeconfigPath(cluster.APIServer))
	harness.Must(t, err)
	host, err := url.Parse(config.Host)
	harness.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(host)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.Transport, err = rest.TransportFor(config)
	harness.Must(t, err)
	p := &hostProxy{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cut := p.cut.Load(); cut != nil && strings.Contains(r.URL.Path, *cut) {
			// A GET that loses its connection is retried for ten seconds.
			if r.Method == http.MethodGet {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	config.Host = server.URL
	config.CAData, err = certutil.EncodeCertificates(server.Certificate())
	harness.Must(t, err)
	harness.Must(t, cluster.WriteKubeconfig(p.kubeconfig, config))
	return p
}

func TestWhatCannotBeJudgedIsRefused(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	proxy := newHostProxy(t, n.Env)
	// The long cache keeps the ordinary verb allowed, so that a request gets as far as the check of its type.
	address := secondServer(t, t.TempDir(), "--kubeconfig="+proxy.kubeconfig, "--authorization-kubeconfig="+proxy.kubeconfig,
		"--authorization-webhook-cache-authorized-ttl=1h")
	admin, ann := at(address, n.Config), at(address, n.UserWithRoles(t, n.namespace, "ann", "vworkspace:edit").Config)
	creation := func(name string) call {
		return call{method: http.MethodPost, path: collection(operations, n.namespace), contentType: yamlType, body: manifest(t, n.Client, n.operation(name, opsv1alpha1.TypeUpgrade))}
	}
	instance := call{method: http.MethodPost, path: collection(instances, n.namespace), contentType: yamlType, body: manifest(t, n.Client, n.instance("app"))}
	instance.want(t, ann, 201)
	creation("before").want(t, ann, 201)
	retryable := func(c call, why string) {
		t.Helper()
		wantEqual(t, "Retry-After", c.want(t, ann, 503, why).header.Get("Retry-After"), "1")
	}

	proxy.cut.Store(new("subjectaccessreviews"))
	retryable(creation("during"), "the authorizer can't be reached")
	call{method: http.MethodGet, path: collection(instances, n.namespace)}.want(t, ann, 500)
	call{method: http.MethodGet, path: collection(operations, n.namespace) + "/during"}.want(t, admin, 404)
	proxy.cut.Store(nil)
	creation("during").want(t, ann, 201)

	// A namespace that the cache doesn't show as gated is read live.
	n.Kubectl(t, "label", "namespace", n.namespace, "managed-by-")
	app := collection(instances, n.namespace) + "/app"
	edit := call{method: http.MethodPatch, path: app + "?dryRun=All", contentType: mergeType, body: `{"spec":{"suspend":true}}`}
	n.Eventually(t, func() error { return wantCode(edit.send(t, ann), 403) })
	proxy.cut.Store(new("/namespaces/" + n.namespace))
	retryable(edit, "policy can't be read")
	retryable(creation("unread"), "policy can't be read")
	for _, path := range []string{collection(operations, n.namespace) + "/before", app} {
		call{method: http.MethodDelete, path: path}.want(t, ann, 200)
		call{method: http.MethodPatch, path: path, contentType: mergeType, body: `{"metadata":{"finalizers":null}}`}.want(t, ann, 200)
		call{method: http.MethodGet, path: path}.want(t, ann, 404)
	}
}

func TestARevokedRightIsForgotten(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:edit")
	direct := at(secondServer(t, t.TempDir(), "--authorization-webhook-cache-authorized-ttl=2s"), ann.Config)
	list := call{method: http.MethodGet, path: collection(instances, n.namespace)}
	list.want(t, direct, 200)
	n.Kubectl(t, "delete", "rolebindings", "--all", "--namespace", n.namespace)
	n.Eventually(t, func() error { return wantCode(list.send(t, direct), 403) })
	list.want(t, ann.Config, 403)
}
