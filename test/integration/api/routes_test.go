package api

import (
	"encoding/json"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/surface"
)

func TestSurfaceOfTheRoutes(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	served := surface.Surface{}
	for _, version := range []schema.GroupVersion{instances.GroupVersion(), operations.GroupVersion()} {
		var document struct {
			Paths map[string]map[string]json.RawMessage
		}
		published := call{method: http.MethodGet, path: "/openapi/v3/apis/" + version.String()}.want(t, at(env.Addr(cluster.APIServer), env.Config), 200)
		harness.Must(t, json.Unmarshal([]byte(published.body), &document))
		for path, methods := range document.Paths {
			delete(methods, "parameters")
			for method := range methods {
				served.Add(path, "%s", method)
			}
		}
	}
	served.Check(t, "routes")
}
