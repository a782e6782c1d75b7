package api

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// call is an HTTP request, for what a client library would refuse to send or would hide of the answer.
type call struct {
	method, path, contentType, body string
	header                          http.Header
}

type answer struct {
	code   int
	body   string
	header http.Header
}

func (c call) send(t *testing.T, config *rest.Config) answer {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	harness.Must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), c.method, config.Host+c.path, strings.NewReader(c.body))
	harness.Must(t, err)
	if c.header != nil {
		request.Header = c.header.Clone()
	}
	if c.contentType != "" {
		request.Header.Set("Content-Type", c.contentType)
	}
	response, err := client.Do(request)
	harness.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	return answer{response.StatusCode, string(body), response.Header}
}

// want sends the request, and checks the status code and that the body has each of the parts.
func (c call) want(t *testing.T, config *rest.Config, code int, parts ...string) answer {
	t.Helper()
	got := c.send(t, config)
	if got.code != code {
		t.Errorf("%s %s: got %d, want %d: %.500s", c.method, c.path, got.code, code, got.body)
	} else {
		harness.WantText(t, got.body, parts...)
	}
	return got
}

// collection returns the path of a resource, in a namespace if one is given.
func collection(resource schema.GroupVersionResource, namespace string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join("/apis", resource.Group, resource.Version, namespace, resource.Resource)
}

// at returns the same identity for a server that is reached without kube-apiserver.
func at(address string, config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + address
	return config
}

// secondServer starts our server once more, on a data folder of its own, and returns its address.
// No APIService points at it, so the other tests don't notice it.
func secondServer(t *testing.T, dataDir string, args ...string) string {
	t.Helper()
	env := harness.Shared(t)
	service, err := env.Processes.Service(cluster.APIServer)
	harness.Must(t, err)
	service.Name += "-" + strings.ReplaceAll(t.Name(), "/", "-")
	port, err := env.ReservePort(service.Name)
	harness.Must(t, err)
	service.Args = slices.Concat(service.Args, []string{"--data-dir=" + dataDir, "--secure-port=" + strconv.Itoa(port), "--audit-log-path="}, args)
	service.Ready = env.Probe("https://" + env.Addr(service.Name) + "/readyz")
	t.Cleanup(func() { harness.Must(t, env.Processes.Stop(service.Name)) })
	harness.Must(t, env.Processes.Start(t.Context(), service))
	return env.Addr(service.Name)
}

// wantCode is for a check that is polled.
func wantCode(got answer, code int) error {
	if got.code != code {
		return fmt.Errorf("got %d, want %d: %.500s", got.code, code, got.body)
	}
	return nil
}
