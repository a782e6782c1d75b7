package chartrepo

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// indexWith returns an index as Helm writes it, with so many other charts before ours and after it.
func indexWith(others int) string {
	var index strings.Builder
	pad := func(prefix string) {
		for i := range others {
			fmt.Fprintf(&index, "  %s%d:\n  - description: %s\n    version: 9.0.0\n", prefix, i, strings.Repeat("x", 200))
		}
	}
	index.WriteString("apiVersion: v1\nentries:\n")
	pad("a")
	index.WriteString(`  app:
  - annotations:
      changes: |
        - version: 8.0.0

        app:
    appVersion: "1.10"
    dependencies:
    - name: database
      version: 7.0.0
    urls:
    - app-1.0.0.tgz
    version: 1.0.0
# A comment.
  - appVersion: v2
    urls: [ELSEWHERE/app-2.0.0.tgz]
    version: v2.0.0
  - version: nightly
`)
	pad("app")
	index.WriteString("generated: \"2030-01-01T00:00:00Z\"\n")
	return index.String()
}

func text(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }
}

func TestAnIndexOfAnySizeAndStyleIsRead(t *testing.T) {
	for _, others := range []int{1, 1000} {
		index := indexWith(others)
		asJSON, err := yaml.YAMLToJSON([]byte(index))
		if err != nil {
			t.Fatal(err)
		}
		for style, content := range map[string]string{
			"Helm's": index, "JSON": string(asJSON), "CRLF": strings.ReplaceAll(index, "\n", "\r\n"),
			"indented dashes": strings.NewReplacer("\n  - ", "\n    - ", "\n    ", "\n      ").Replace(index),
			"unquoted":        strings.Replace(index, `"1.10"`, "1.10", 1),
		} {
			repository := serve(t, "http", false, text(content))
			if got := listed(t, repository); got != "v2.0.0=v2 1.0.0=1.10" {
				t.Errorf("%s, with %d others: %s", style, others, got)
			}
			repository.Chart = "ap"
			want(t, style+", another chart", listed(t, repository), "no chart of that name")
		}
	}
}

func TestABadIndexIsRefusedAndNotQuoted(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"a web page":          {text("<html>" + marker), "not that of a chart repository"},
		"a large web page":    {text(strings.Repeat("<p>"+marker+"\n", 1<<16)), "not that of a chart repository"},
		"an error":            {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, marker, http.StatusBadGateway) }, "status 502"},
		"endless charts":      {endless("entries:\n", "  other: "+strings.Repeat("x", 4096)+"\n"), "larger than 128 MiB"},
		"an endless item":     {endless("entries:\n  app:\n  - urls:\n", "    - a\n"), "one version's item"},
		"an endless line":     {endless("entries: ", "x"), "too large"},
		"an endless string":   {endless(`{"entries":{"other":"`, "x"), "one version's item"},
		"JSON that ends":      {text(`{"entries":{"app":[` + strings.Repeat(`{"version":"1.0.0"},`, 1<<15)), "cut short"},
		"a broken download":   {cutShort(indexWith(2000)), "cut short"},
		"a loop of redirects": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "?"+marker, http.StatusFound) }, "too often"},
	} {
		want(t, name, listed(t, serve(t, "http", false, c.handler)), c.want)
	}
}

func cutShort(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)+1))
		text(content)(w, r)
	}
}

func TestCredentialsAndHTTPSStayWithTheRepository(t *testing.T) {
	anonymous := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s got the credentials", r.URL)
		}
		text(indexWith(0))(w, r)
	}
	elsewhere, plain := serve(t, "https", true, anonymous), serve(t, "http", false, anonymous)
	repository := serve(t, "https", true, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != marker:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/charts/index.yaml":
			text(strings.Replace(indexWith(0), "ELSEWHERE", elsewhere.URL, 1))(w, r)
		case r.URL.Path == "/charts/app-1.0.0.tgz":
			text("the archive")(w, r)
		case r.URL.Path == "/charts/moved/index.yaml":
			http.Redirect(w, r, elsewhere.URL, http.StatusFound)
		default:
			http.Redirect(w, r, plain.URL, http.StatusFound)
		}
	})
	want(t, "no credentials", listed(t, repository), "refuses access")
	repository.Credentials = map[string][]byte{"password": []byte(marker)}
	want(t, "half of them", listed(t, repository), "username and password")
	repository.Credentials["username"] = []byte("ann")
	for version, content := range map[string]string{"1.0.0": "the archive", "2.0.0": "apiVersion"} {
		archive, err := repository.Fetch(t.Context(), version, 1<<10)
		want(t, fmt.Sprint(version, err), string(archive.Data), content)
	}
	_, err := repository.Fetch(t.Context(), "1.0.0", 5)
	want(t, "a large chart", err, "larger than 5 bytes")
	repository.URL += "/moved"
	want(t, "a redirect", listed(t, repository), "1.0.0")
	repository.URL += "/again"
	want(t, "a redirect to plain HTTP", listed(t, repository), "chartSources.insecure")
}
