package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// stallingEtcd returns the URL of a proxy to etcd. Once stalled is set, it drops what watches report, so a server's caches fall behind.
func stallingEtcd(t *testing.T, etcd string, stalled *atomic.Bool) string {
	t.Helper()
	var grpc http.Protocols
	grpc.SetUnencryptedHTTP2(true)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: etcd})
	forward.Transport, forward.FlushInterval = &http.Transport{Protocols: &grpc}, -1
	forward.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, "/Watch") {
			response.Body = stallingBody{response.Body, stalled}
		}
		return nil
	}
	server := httptest.NewUnstartedServer(forward)
	server.Config.Protocols = &grpc
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

type stallingBody struct {
	io.ReadCloser
	stalled *atomic.Bool
}

func (b stallingBody) Read(into []byte) (int, error) {
	for {
		if n, err := b.ReadCloser.Read(into); err != nil || !b.stalled.Load() {
			return n, err
		}
	}
}

func TestAReplicaWithAnOutdatedCacheRefusesNothingForThat(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	etcd, prefix := n.Addr(cluster.Etcd), "--etcd-prefix=/"+n.namespace
	clientOf := func(address string, user *harness.User) client.Client {
		direct, err := client.New(at(address, user.Config), client.Options{Scheme: n.Client.Scheme(), Mapper: n.Client.RESTMapper()})
		harness.Must(t, err)
		return direct
	}
	current := clientOf(secondServer(t, "", "--etcd-servers=http://"+etcd, prefix), n.User)
	harness.Must(t, current.Create(t.Context(), n.instance("app")))
	noBackups := &opsv1alpha1.Cluster{Spec: opsv1alpha1.ClusterSpec{NamespacePolicies: []opsv1alpha1.NamespacePolicy{
		{Name: "all", AllowedOperationTemplates: []string{"upgrade.helm"}},
	}}}
	noBackups.Name = "local"
	harness.Must(t, current.Create(t.Context(), noBackups))

	t.Run("outdated", func(t *testing.T) {
		var stalled atomic.Bool
		address := secondServer(t, "", "--etcd-servers="+stallingEtcd(t, etcd, &stalled), prefix)
		controller := clientOf(address, n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller"))
		stalled.Store(true)

		schedule, parent := n.schedule("s", opsv1alpha1.TypeBackup), n.operation("parent", opsv1alpha1.TypeUpgrade)
		harness.Must(t, current.Delete(t.Context(), noBackups))
		harness.Must(t, current.Create(t.Context(), schedule))
		harness.Must(t, current.Create(t.Context(), parent))
		harness.Must(t, current.Status().Patch(t.Context(), parent, merge(`{"status":{"phase":"Running"}}`)))
		for _, op := range []*opsv1alpha1.Operation{n.child(parent), tick(schedule, 1)} {
			harness.Must(t, controller.Create(t.Context(), op))
		}
	})
}
