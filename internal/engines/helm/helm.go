// Package helm is the engine that upgrades an application. It edits the
// ApplicationInstance and reads its status; Flux does the rest.
package helm

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons that this engine reports.
const (
	reasonUpgrading   = "HelmUpgradeInProgress"
	reasonRollingBack = "HelmRollbackInProgress"
	reasonSucceeded   = "HelmUpgradeSucceeded"
	reasonFailed      = "HelmUpgradeFailed"
	reasonRefused     = "HelmUpgradeRefused"
	reasonSuperseded  = "HelmUpgradeSuperseded"
	reasonStopped     = "HelmUpgradeStopped"
)

const (
	outputFromVersion = "fromVersion"
	outputToVersion   = "toVersion"
)

const schema = `
type: object
properties:
  targetVersion:
    type: string
    description: The chart version to upgrade to, as one exact SemVer version such as 6.7.0. This, valuesPatch or both must be set.
  valuesPatch:
    type: object
    description: A JSON merge patch for the instance's inline values, in which null removes a key. Needs the verb update on the instance.
  onFailure:
    type: string
    enum: [Rollback]
    description: What a failed upgrade does. Rollback, the default, puts the instance's spec back, unless someone has changed it since.
`

type parameters struct {
	TargetVersion string                `json:"targetVersion"`
	ValuesPatch   *runtime.RawExtension `json:"valuesPatch"`
}

type engine struct{}

// New returns the engine.
func New() engines.Engine {
	return engine{}
}

func (engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineHelm
}

func (engine) Templates() []engines.Template {
	return []engines.Template{{
		Name:        "upgrade.helm",
		Type:        opsv1alpha1.TypeUpgrade,
		Description: "Changes the instance's chart version or inline values, waits until it is Ready, and puts its spec back on failure.",
		Timeout:     "30m",
		Schema:      schema,
		Outputs: map[string]string{
			outputFromVersion: "The instance's chart version before the upgrade.",
			outputToVersion:   "The chart version that the upgrade asked for.",
		},
		Validate: engines.Typed(validate),
	}}
}

func validate(_ *opsv1alpha1.OperationSpec, p parameters) field.ErrorList {
	path := engines.ParametersPath("targetVersion")
	if p.TargetVersion == "" {
		if p.ValuesPatch == nil {
			return field.ErrorList{field.Required(path, "set targetVersion, valuesPatch or both")}
		}
		return nil
	}
	if _, err := chartref.ParseVersion(p.TargetVersion); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}

func (engine) APIs() []engines.API {
	return []engines.API{
		{GroupVersionKind: helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)},
		{GroupVersionKind: sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind)},
	}
}

func (engine) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, reasonSucceeded, "An upgrade leaves nothing to remove"), nil
}
