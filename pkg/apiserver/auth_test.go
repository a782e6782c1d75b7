package apiserver

import (
	"os"
	"path/filepath"
	"testing"

	genericoptions "k8s.io/apiserver/pkg/server/options"
)

func TestTenantsShareNoLimitOnReviews(t *testing.T) {
	const kubeconfig = `
clusters: [{name: host, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: host, context: {cluster: host}}]
current-context: host`
	options := genericoptions.NewDelegatingAuthorizationOptions()
	options.RemoteKubeConfigFile = filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(options.RemoteKubeConfigFile, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := reviewClient(options)
	if err != nil {
		t.Fatal(err)
	}
	if limiter := client.RESTClient().GetRateLimiter(); limiter != nil {
		t.Errorf("reviews are limited to %g a second", limiter.QPS())
	}
}
