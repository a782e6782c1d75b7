package listgzip

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func TestOnlyLongListsAreCompressed(t *testing.T) {
	for _, c := range []struct {
		verb, accept string
		size         int
		compressed   bool
	}{
		{"list", "gzip", minCompressedBytes + 1, true},
		{"list", "gzip", minCompressedBytes / 2, false},
		{"list", "", minCompressedBytes + 1, false},
		{"watch", "gzip", minCompressedBytes + 1, false},
	} {
		content := strings.Repeat("x", c.size)
		handler := Filter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.verb == "list" && r.Header.Get("Accept-Encoding") != "" {
				t.Error("the library would compress it a second time")
			}
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			_, _ = io.WriteString(w, content)
		}))
		r := httptest.NewRequestWithContext(request.WithRequestInfo(t.Context(), &request.RequestInfo{Verb: c.verb}), http.MethodGet, "/", nil)
		r.Header.Set("Accept-Encoding", c.accept)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		compressed := w.Header().Get("Content-Encoding") == "gzip"
		var body io.Reader = w.Body
		if compressed {
			var err error
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := io.ReadAll(body); err != nil || string(got) != content || compressed != c.compressed {
			t.Errorf("%+v: compressed %t, %d bytes, %v", c, compressed, len(got), err)
		}
	}
}
