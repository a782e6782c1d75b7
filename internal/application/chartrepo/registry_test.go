package chartrepo

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
)

// marker stands for whatever an error must not quote.
const marker = "hunter2"

// TestMain sends whatever is not for loopback to a proxy of its own, which answers with 418.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
	proxy.Close()
}

// serve returns the chart "app" of a server. The scheme is that of the repository's URL.
func serve(t *testing.T, scheme string, withTLS bool, handler http.HandlerFunc) Repository {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	repository := Repository{URL: scheme + "://" + server.Listener.Addr().String() + "/charts", Chart: "app", AllowPlainHTTP: !withTLS}
	if !withTLS {
		server.Start()
		return repository
	}
	server.StartTLS()
	repository.TLS = map[string][]byte{caKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	return repository
}

// listed returns each version as "version=appVersion", or the error.
func listed(t *testing.T, repository Repository) string {
	t.Helper()
	client, err := repository.Open()
	if err != nil {
		return err.Error()
	}
	defer client.Close()
	versions, err := client.Versions(t.Context())
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, version := range versions {
		words = append(words, strings.TrimSuffix(version.Version+"="+version.AppVersion, "="))
	}
	return strings.Join(words, " ")
}

func want(t *testing.T, what string, got any, part string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, part) || strings.Contains(text, marker) {
		t.Errorf("%s: got %.300q, want %q", what, text, part)
	}
}

// pagedTags serves two tags a page.
func pagedTags(tags ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		first, _ := strconv.Atoi(r.URL.Query().Get("from"))
		if first+2 < len(tags) {
			w.Header().Set("Link", fmt.Sprintf(`<%s?from=%d>; rel="next"`, r.URL.Path, first+2))
		}
		_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags[first:min(first+2, len(tags))]})
	}
}

func TestARegistrysTagsAreFollowedOverPages(t *testing.T) {
	tags := pagedTags("1.10.0", "latest", "1.9.0_build", "sha256-ab.sig", "v2.0.0", "1.10.0", "2.0.0-rc.1")
	const all = "v2.0.0 2.0.0-rc.1 1.10.0 1.9.0+build"
	private, plain := serve(t, "oci", true, tags), serve(t, "oci", false, tags)
	want(t, "with the CA", listed(t, private), all)
	want(t, "plain HTTP where it is allowed", listed(t, plain), all)
	private.TLS, plain.AllowPlainHTTP = nil, false
	want(t, "without the CA", listed(t, private), "certSecretRef")
	want(t, "plain HTTP elsewhere", listed(t, plain), "chartSources.insecure")
}

func TestEndlessListsEnd(t *testing.T) {
	want(t, "pages", listed(t, serve(t, "oci", false, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "<"+r.URL.Path+`>; rel="next"`)
		_, _ = io.WriteString(w, `{"tags":["1.0.0"]}`)
	})), "more than 1000 pages")
	want(t, "one page", listed(t, serve(t, "oci", false, endless(`{"tags":[`, `"1.0.0",`))), "too large")
}

func endless(start, repeated string) http.HandlerFunc {
	block := strings.Repeat(repeated, 64<<10/len(repeated))
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, err := io.WriteString(w, start); err == nil; {
			_, err = io.WriteString(w, block)
		}
	}
}

func TestTheNewestAreKeptAndNightlyBuildsDontCrowdThemOut(t *testing.T) {
	var tags []string
	for i := range 3000 {
		tags = append(tags, fmt.Sprintf("1.%d.0", i), fmt.Sprintf("2.0.0-nightly.%d", i))
	}
	versions := strings.Fields(listed(t, serve(t, "oci", false, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
	})))
	if len(versions) != chartref.MaxListedVersions || versions[0] != "2.0.0-nightly.2999" || versions[maxPreReleases] != "1.2999.0" {
		t.Errorf("got %d versions: %.200s", len(versions), strings.Join(versions, " "))
	}
}

func TestARegistrysTokenIsFetchedWithItsCredentials(t *testing.T) {
	repository := serve(t, "oci", true, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == marker:
			_, _ = io.WriteString(w, `{"token":"granted"}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			pagedTags("1.0.0")(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="test"`)
			http.Error(w, `{"errors":[{"code":"DENIED","message":"`+marker+`"}]}`, http.StatusUnauthorized)
		}
	})
	own := strings.Split(repository.URL, "/")[2]
	for host, result := range map[string]string{own: "1.0.0", "https://" + own + "/v2/": "1.0.0", "else.example": "refuses access"} {
		config := fmt.Sprintf(`{"auths":{%q:{"username":"ann","password":%q}}}`, host, marker)
		repository.Credentials = map[string][]byte{".dockerconfigjson": []byte(config)}
		want(t, "credentials for "+host, listed(t, repository), result)
	}
	repository.Credentials = map[string][]byte{".dockerconfigjson": []byte(marker)}
	want(t, "a malformed Secret", listed(t, repository), "dockerconfigjson")
}

func TestAChartIsFetchedFromARegistry(t *testing.T) {
	digest := func(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }
	const config, archive = `{"appVersion":"7\u001b[31m"}`, "the archive"
	manifest := fmt.Sprintf(`{"config":{"digest":%q,"size":%d},"layers":[{"mediaType":"provenance"},{"mediaType":%q,"digest":%q,"size":%d}]}`,
		digest(config), len(config), chartMediaType, digest(archive), len(archive))
	repository := serve(t, "oci", false, func(w http.ResponseWriter, r *http.Request) {
		content, exists := map[string]string{"1.0.0_build": manifest, digest(config): config, digest(archive): archive}[path.Base(r.URL.Path)]
		if w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json"); !exists {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, content)
	})
	got, err := repository.Fetch(t.Context(), "1.0.0+build", int64(len(archive)))
	if err != nil || string(got.Data) != archive || got.Digest != digest(manifest) {
		t.Errorf("got %q with digest %s, %v", got.Data, got.Digest, err)
	}
	_, err = repository.Fetch(t.Context(), "1.0.0+build", int64(len(archive))-1)
	want(t, "a large chart", err, "larger than 10 bytes")
	_, err = repository.Fetch(t.Context(), "2.0.0", 100)
	want(t, "another version", err, "doesn't have it")

	client, err := repository.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if appVersion, err := client.AppVersion(t.Context(), "1.0.0+build"); appVersion != "7 [31m" {
		t.Errorf("appVersion %q, %v", appVersion, err)
	}
}

func TestTheEnvironmentsProxyIsUsed(t *testing.T) {
	client, err := Repository{URL: "https://charts.invalid", Chart: "app"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	for _, transport := range []*http.Transport{client.transport.own, client.transport.others} {
		if transport.Proxy == nil {
			t.Fatal("a request would leave this machine")
		}
	}
	want(t, "a named host", listed(t, Repository{URL: "http://charts.invalid", Chart: "app", AllowPlainHTTP: true}), "status 418")
}
