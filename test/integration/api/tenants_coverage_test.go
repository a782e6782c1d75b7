package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMatrixHasEveryServedResource(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	// Asked directly, the server lists its own groups and no others.
	server, err := discovery.NewDiscoveryClientForConfig(at(env.Addr(cluster.APIServer), env.Config))
	harness.Must(t, err)
	_, groups, err := server.ServerGroupsAndResources()
	harness.Must(t, err)
	namespaced, clusterScoped := sets.New[string](), sets.New[string]()
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if name := group.GroupVersion + "/" + resource.Name; resource.Namespaced {
				namespaced.Insert(name)
			} else {
				clusterScoped.Insert(name)
			}
		}
	}
	wantEqual(t, "matrixNamespaced", matrixNames(matrixNamespaced), sets.List(namespaced))
	wantEqual(t, "matrixClusterScoped", matrixNames(matrixClusterScoped), sets.List(clusterScoped))
}

// matrixNames lists resources and their subresources as discovery names them.
func matrixNames(resources map[schema.GroupVersionResource][]string) []string {
	names := sets.New[string]()
	for resource, subresources := range resources {
		for _, subresource := range subresources {
			names.Insert(resource.GroupVersion().String() + "/" + resource.Resource + subresource)
		}
	}
	return sets.List(names)
}

func TestMatrixHasEveryServedType(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	read := call{method: http.MethodGet, path: "/openapi/v3/apis/" + operations.GroupVersion().String()}
	var document struct {
		Components struct {
			Schemas map[string]struct {
				Properties map[string]struct{ Enum []string }
			}
		}
	}
	harness.Must(t, json.Unmarshal([]byte(read.want(t, at(env.Addr(cluster.APIServer), env.Config), 200).body), &document))
	served := sets.List(sets.New(document.Components.Schemas["io.vworkspace.ops.v1alpha1.OperationSpec"].Properties["type"].Enum...))

	tried := sets.New[string]()
	for _, example := range examples {
		tried.Insert(string(example.kind))
	}
	wantEqual(t, "the types in examples", sets.List(tried), served)
	wantEqual(t, "everyType", sets.List(sets.New(strings.Fields(everyType)...)), served)
	for _, kind := range served {
		role := "vworkspace:operation:" + strings.ToLower(kind)
		wantEqual(t, "the types of "+role+" in shippedRoles", shippedRoles[role], kind)
	}
}
