package openapi

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	endpointsopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const title = "vWorkspace"

// The schemas describe a strategic merge patch of free-form objects no better than a CRD's do.
// Where it isn't advertised, kubectl sends a JSON merge patch.
const strategicPatch = string(types.StrategicMergePatchType)

// V2 returns the configuration of OpenAPI v2. The scheme must hold no internal versions, or they would be published.
func V2(scheme *runtime.Scheme, version string) *common.Config {
	config := genericserver.DefaultOpenAPIConfig(Definitions, endpointsopenapi.NewDefinitionNamer(scheme))
	config.Info.Title, config.Info.Version = title, version
	config.PostProcessSpec = func(document *spec.Swagger) (*spec.Swagger, error) {
		for _, path := range document.Paths.Paths {
			if path.Patch != nil {
				path.Patch.Consumes = slices.DeleteFunc(slices.Clone(path.Patch.Consumes), func(t string) bool { return t == strategicPatch })
			}
		}
		return document, nil
	}
	return config
}

// V3 returns the configuration of OpenAPI v3, which kubectl explain reads. The parameters
// are only published: the field manager doesn't see them, so admission alone judges them.
func V3(scheme *runtime.Scheme, version string, parameters map[string]spec.Schema) *common.OpenAPIV3Config {
	config := genericserver.DefaultOpenAPIV3Config(Definitions, endpointsopenapi.NewDefinitionNamer(scheme))
	config.Info.Title, config.Info.Version = title, version
	config.PostProcessSpec = func(document *spec3.OpenAPI) (*spec3.OpenAPI, error) {
		for _, path := range document.Paths.Paths {
			if path.Patch != nil && path.Patch.RequestBody != nil {
				delete(path.Patch.RequestBody.Content, strategicPatch)
			}
		}
		for _, name := range []string{opsv1alpha1.OperationSpec{}.OpenAPIModelName(), opsv1alpha1.FleetWork{}.OpenAPIModelName()} {
			if work := document.Components.Schemas[name]; work != nil {
				work.Properties = maps.Clone(work.Properties)
				described := work.Properties["parameters"]
				described.Properties = parameters
				work.Properties["parameters"] = described
			}
		}
		return document, nil
	}
	return config
}
