package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/crdschema"
)

// Minimum names the oldest Flux that is supported.
const Minimum = "Flux 2.6 (helm-controller 1.3, source-controller 1.6)"

// Gaps says what the cluster's HelmRelease API lacks. The zero value is the newest Flux, which lacks nothing.
type Gaps struct {
	// OwnershipCheck came with helm-controller 1.2. Without it a chart takes over any object, so nothing is installed.
	OwnershipCheck bool
	// Strategies came with 1.4. Until then Flux had only the one that we ask for.
	Strategies bool
	// Inventory came with 1.5.
	Inventory bool
	// InPlaceUpdate came with 1.6, as did the Drifted condition, of which the schema shows no sign.
	InPlaceUpdate bool
	// PostRenderStrategy came with 1.6.
	PostRenderStrategy bool
}

// GapsOf reads the CustomResourceDefinition of HelmReleases, which may be nil.
func GapsOf(definition *apiextensionsv1.CustomResourceDefinition) Gaps {
	if definition == nil {
		return Gaps{}
	}
	for _, version := range definition.Spec.Versions {
		if version.Name != helmv2.GroupVersion.Version || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		schema := *version.Schema.OpenAPIV3Schema
		return Gaps{
			OwnershipCheck:     crdschema.Lacks(schema, "spec.upgrade.disableTakeOwnership"),
			Strategies:         crdschema.Lacks(schema, "spec.upgrade.strategy"),
			Inventory:          crdschema.Lacks(schema, "status.inventory"),
			InPlaceUpdate:      crdschema.Lacks(schema, "spec.upgrade.chartNameChangeStrategy"),
			PostRenderStrategy: crdschema.Lacks(schema, "spec.postRenderStrategy"),
		}
	}
	return Gaps{}
}

// Shortfalls says, a clause for each, what a supported Flux with these gaps does worse than the newest.
// Drift and inventory tell whether those two are asked for.
func (g Gaps) Shortfalls(drift, inventory bool) []string {
	var shortfalls []string
	if g.InPlaceUpdate {
		shortfalls = append(shortfalls,
			"helm-controller before 1.6 uninstalls a release, claims included, if an upgrade changes the name in its Chart.yaml")
	}
	if g.InPlaceUpdate && drift {
		shortfalls = append(shortfalls, "helm-controller before 1.6 doesn't report drift in its status")
	}
	if g.Inventory && inventory {
		shortfalls = append(shortfalls, "helm-controller before 1.5 keeps no inventory of a release's objects")
	}
	return shortfalls
}
