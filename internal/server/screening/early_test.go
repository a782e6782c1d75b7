package screening

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestALargeBodyThatComesBackTooEarlyIsNotDecoded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wasHandled bool
		handler := Filter(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			wasHandled = true
			w.Header().Set("Retry-After", "10")
			w.WriteHeader(http.StatusTooManyRequests)
		}), Options{MaxBytes: 3 << 20, Codecs: scheme.Codecs})
		for _, c := range []struct {
			name, user, namespace string
			size                  int
			after                 time.Duration
			wantHandled           bool
			wantRetryAfter        string
		}{
			{"the first", "ann", "team", 1 << 20, 0, true, "10"},
			{"too early", "ann", "team", 1 << 20, 3 * time.Second, false, "7"},
			{"a small one", "ann", "team", 1 << 10, 0, true, "10"},
			{"another user's", "controller", "team", 1 << 20, 0, true, "10"},
			{"another namespace's", "ann", "other", 1 << 20, 0, true, "10"},
			{"in time", "ann", "team", 1 << 20, 7 * time.Second, true, "10"},
		} {
			time.Sleep(c.after)
			ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{Namespace: c.namespace})
			ctx = request.WithUser(ctx, &user.DefaultInfo{Name: c.user})
			answer, body := httptest.NewRecorder(), strings.NewReader(strings.Repeat("x", c.size))
			wasHandled = false
			handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body))
			retryAfter := answer.Header().Get("Retry-After")
			if wasHandled != c.wantHandled || answer.Code != http.StatusTooManyRequests || retryAfter != c.wantRetryAfter {
				t.Errorf("%+v: handled is %t, and the answer %d with Retry-After %q", c, wasHandled, answer.Code, retryAfter)
			}
		}
	})
}
