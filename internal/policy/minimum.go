package policy

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/crdschema"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Definition names a CustomResourceDefinition.
type Definition struct {
	schema.GroupKind
	Plural string
}

// Name returns the name of the object.
func (d Definition) Name() string {
	return d.Plural + "." + d.Group
}

// Minimum is the oldest release of another project that an engine works with, and how its CRDs tell it from older ones.
type Minimum struct {
	Engine opsv1alpha1.OperationEngine
	// Release is the project and its version, and Lack what an older one lacks.
	Release, Lack string
	// Mark exists with any release. It serves Version, with Field if that is set, from that release on.
	Mark           Definition
	Version, Field string
}

// Minimums lists them. Flux has a judgement of its own, in package flux.
func Minimums() []Minimum {
	definition := func(group, kind, plural string) Definition {
		return Definition{schema.GroupKind{Group: group, Kind: kind}, plural}
	}
	snapshots := definition("snapshot.storage.k8s.io", "VolumeSnapshot", "volumesnapshots")
	fileRestores := definition("velero.io", "PodVolumeRestore", "podvolumerestores")
	destinations := definition("volsync.backube", "ReplicationDestination", "replicationdestinations")
	return []Minimum{{
		Engine: opsv1alpha1.EngineSnapshot, Release: "external-snapshotter 4.0", Lack: "has no v1 API",
		Mark: snapshots, Version: "v1",
	}, {
		Engine: opsv1alpha1.EngineVelero, Release: "Velero 1.17", Lack: "can't cancel a file-system copy",
		Mark: fileRestores, Version: "v1", Field: "spec.cancel",
	}, {
		Engine: opsv1alpha1.EngineVolSync, Release: "VolSync 0.11", Lack: "can't place a mover, or remove its cache",
		Mark: destinations, Version: "v1alpha1", Field: "spec.restic.cleanupCachePVC",
	}}
}

// MinimumOf returns an engine's Minimum, or nil.
func MinimumOf(engine opsv1alpha1.OperationEngine) *Minimum {
	all := Minimums()
	if i := slices.IndexFunc(all, func(m Minimum) bool { return m.Engine == engine }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Kinds names the definition that Shortfall reads, at any version. A nil Minimum has none.
func (m *Minimum) Kinds() []schema.GroupVersionKind {
	if m == nil {
		return nil
	}
	return []schema.GroupVersionKind{m.Mark.WithVersion("")}
}

// Shortfall says that the installed release is too old. It returns nothing if it isn't, if none is installed, or for a nil Minimum.
// Find returns the definition of one of Kinds, or nil.
func (m *Minimum) Shortfall(find func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition) string {
	if m == nil {
		return ""
	}
	if mark := find(m.Mark.WithVersion("")); mark == nil || m.isMetBy(mark) {
		return ""
	}
	return "needs " + m.Release + " or later, with its CRDs; the cluster's is older, and " + m.Lack
}

func (m *Minimum) isMetBy(mark *apiextensionsv1.CustomResourceDefinition) bool {
	return slices.ContainsFunc(mark.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		hasSchema := version.Schema != nil && version.Schema.OpenAPIV3Schema != nil
		lacksField := m.Field != "" && hasSchema && crdschema.Lacks(*version.Schema.OpenAPIV3Schema, m.Field)
		return version.Name == m.Version && version.Served && !lacksField
	})
}
