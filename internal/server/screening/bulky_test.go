package screening

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func TestBulkyBodiesAreDecodedOneAtATime(t *testing.T) {
	scheme, version := scheme.New(), appsv1alpha1.SchemeGroupVersion
	synctest.Test(t, func(t *testing.T) {
		var handled, turnedAway atomic.Int32
		handler := Filter(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			handled.Add(1)
			time.Sleep(2 * time.Second)
			w.WriteHeader(http.StatusCreated)
			// The client is slow to read.
			time.Sleep(time.Minute)
		}), Options{Scheme: scheme, Codecs: serializer.NewCodecFactory(scheme), Versions: []schema.GroupVersion{version}, MaxBytes: 3 << 20})
		post := func(mediaType, body string) {
			ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
			defer cancel()
			ctx = request.WithRequestInfo(ctx, &request.RequestInfo{Verb: "create", APIGroup: version.Group, APIVersion: version.Version, Resource: "applicationinstances", Namespace: "tenant"})
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body))
			r.Header.Set("Content-Type", mediaType)
			if handler.ServeHTTP(w, r); w.Code == http.StatusTooManyRequests {
				turnedAway.Add(1)
			}
		}
		go post(runtime.ContentTypeJSON, badinput.Dense(10_000))
		go post(runtime.ContentTypeYAML, badinput.Dense(10_000))
		go post(runtime.ContentTypeYAML, "{a: &a 1, b: *a}")
		go post(runtime.ContentTypeYAML, badinput.Dense(100))
		for i, want := range []int32{2, 3, 3} {
			if time.Sleep(1200 * time.Millisecond); handled.Load() != want {
				t.Errorf("at step %d, %d requests had been handled, want %d", i, handled.Load(), want)
			}
		}
		if time.Sleep(time.Hour); turnedAway.Load() != 1 {
			t.Errorf("%d requests got 429, want the one that waited for half of its time", turnedAway.Load())
		}
	})
}
