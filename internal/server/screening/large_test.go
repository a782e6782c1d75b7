package screening

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"
)

func TestANamespacesLargeBodiesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int32
		handler := Filter(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); int64(len(body)) == r.ContentLength {
				handled.Add(1)
			}
			time.Sleep(2 * time.Second)
		}), Options{MaxBytes: 3 << 20})
		post := func(namespace, subresource string, size int) {
			ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{Namespace: namespace, Subresource: subresource})
			body := strings.NewReader(strings.Repeat("x", size))
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body))
		}
		go post("flooder", "", 1<<20)
		go post("flooder", "", 1<<20)
		go post("flooder", "", 1<<10)
		go post("flooder", "status", 1<<20)
		go post("neighbour", "", 1<<20)
		for i, want := range []int32{4, 5} {
			if time.Sleep(1500 * time.Millisecond); handled.Load() != want {
				t.Errorf("at step %d, %d requests had been handled, want %d", i, handled.Load(), want)
			}
		}
		time.Sleep(time.Minute)
	})
}
