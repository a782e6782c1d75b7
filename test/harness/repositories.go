package harness

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
	"github.com/vworkspace-io/vworkspace-apiserver/test/registry"
)

// Repository is a source of charts that lasts as long as its test.
type Repository struct {
	// URL is what an instance's spec.chart.url takes.
	URL string
	// Username and Password are set if the repository asks for them.
	Username, Password string
	// CA is set if the repository speaks TLS.
	CA []byte

	push func(testing.TB, Chart)
}

// Push adds charts to the repository.
func (r *Repository) Push(t testing.TB, charts ...Chart) *Repository {
	t.Helper()
	for _, chart := range charts {
		r.push(t, chart)
	}
	return r
}

// Registry returns a path of the cluster's plain-HTTP registry that no other test uses.
func (e *Env) Registry() *Repository {
	url := e.ChartRegistry() + "/" + strings.ToLower(rand.Text()[:10])
	return &Repository{URL: url, push: func(t testing.TB, chart Chart) {
		t.Helper()
		e.Helm(t, "push", "--plain-http", string(chart), url)
	}}
}

// Copy publishes a chart of a Registry under another "name:tag", which helm push can't.
func (r *Repository) Copy(t testing.TB, from, to string) {
	t.Helper()
	host, path, _ := strings.Cut(strings.TrimPrefix(r.URL, "oci://"), "/")
	url := func(chart string) string {
		return "http://" + host + "/v2/" + path + "/" + strings.Replace(chart, ":", "/manifests/", 1)
	}
	manifest, err := http.Get(url(from))
	Must(t, err)
	defer func() { _ = manifest.Body.Close() }()
	put, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url(to), manifest.Body)
	Must(t, err)
	put.Header.Set("Content-Type", manifest.Header.Get("Content-Type"))
	response, err := http.DefaultClient.Do(put)
	Must(t, err)
	Must(t, response.Body.Close())
	if response.StatusCode != http.StatusCreated {
		t.Fatalf("PUT %s: %s", url(to), response.Status)
	}
}

// PrivateRegistry starts an OCI registry with a password and a CA of its own.
func (e *Env) PrivateRegistry(t testing.TB) *Repository {
	t.Helper()
	handler, err := registry.New(t.TempDir(), io.Discard)
	Must(t, err)
	r := &Repository{Username: "tenant", Password: rand.Text()}
	r.URL = "oci://" + r.serveTLS(t, r.requirePassword(handler)) + "/charts"
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	writeFile(t, caFile, string(r.CA))
	r.push = func(t testing.TB, chart Chart) {
		t.Helper()
		e.Helm(t, "push", "--ca-file", caFile, "--username", r.Username, "--password", r.Password, string(chart), r.URL)
	}
	return r
}

// HelmRepository starts a classic Helm repository that speaks plain HTTP.
func (e *Env) HelmRepository(t testing.TB) *Repository {
	t.Helper()
	r, handler := e.classicRepository(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// TLSHelmRepository starts a classic Helm repository with a CA of its own.
func (e *Env) TLSHelmRepository(t testing.TB) *Repository {
	t.Helper()
	r, handler := e.classicRepository(t)
	r.URL = "https://" + r.serveTLS(t, handler)
	return r
}

func (e *Env) classicRepository(t testing.TB) (*Repository, http.Handler) {
	dir := t.TempDir()
	return &Repository{push: func(t testing.TB, chart Chart) {
		t.Helper()
		archive, err := os.ReadFile(string(chart))
		Must(t, err)
		writeFile(t, filepath.Join(dir, filepath.Base(string(chart))), string(archive))
		e.Helm(t, "repo", "index", dir)
	}}, http.FileServer(http.Dir(dir))
}

// CredentialsSecret returns, not yet created, the Secret that a private registry needs as secretRef.
func (r *Repository) CredentialsSecret(namespace, name string) *corev1.Secret {
	host, _, _ := strings.Cut(strings.TrimPrefix(r.URL, "oci://"), "/")
	config := fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, host, r.Username, r.Password)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)},
	}
}

// CASecret returns, not yet created, the Secret that a repository with TLS needs as certSecretRef.
func (r *Repository) CASecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data:       map[string][]byte{"ca.crt": r.CA},
	}
}

// serveTLS serves handler under a new CA, and returns the address.
func (r *Repository) serveTLS(t testing.TB, handler http.Handler) string {
	t.Helper()
	authority, err := pki.NewAuthority("chart-repository")
	Must(t, err)
	pair, err := authority.Server()
	Must(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	Must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests cause failed handshakes on purpose.
	server.StartTLS()
	t.Cleanup(server.Close)
	r.CA = authority.Cert
	return server.Listener.Addr().String()
}

func (r *Repository) requirePassword(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if username, password, _ := request.BasicAuth(); username != r.Username || password != r.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}
