// Package helm is the engine that upgrades an application. It edits the
// ApplicationInstance and reads its status; Flux does the rest.
package helm

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons that this engine reports.
const (
	reasonUpgrading     = "HelmUpgradeInProgress"
	reasonRollingBack   = "HelmRollbackInProgress"
	reasonSucceeded     = "HelmUpgradeSucceeded"
	reasonFailed        = "HelmUpgradeFailed"
	reasonRefused       = "HelmUpgradeRefused"
	reasonSuperseded    = "HelmUpgradeSuperseded"
	reasonStale         = "Stale"
	reasonBackingUp     = "BackupInProgress"
	reasonBackupFailed  = "BackupFailed"
	reasonRestoring     = "RestoreInProgress"
	reasonRestoreFailed = "RestoreFailed"
	reasonStopped       = "HelmUpgradeStopped"
)

const (
	outputFromVersion = "fromVersion"
	outputToVersion   = "toVersion"
	outputBackup      = "backupOperation"
	outputRestore     = "restoreOperation"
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
    enum: [Rollback, RollbackAndRestore]
    description: >-
      What a failed upgrade does. Rollback, the default, puts the instance's spec back, unless someone has changed it since.
      RollbackAndRestore implies backupFirst, and then restores that backup in place too; it needs the right to create that Restore.
  backupFirst:
    type: boolean
    description: Runs a child Backup first, and upgrades only if it succeeds. Needs the right to create that Backup. Defaults to false.
`

type parameters struct {
	TargetVersion string                `json:"targetVersion"`
	ValuesPatch   *runtime.RawExtension `json:"valuesPatch"`
	OnFailure     string                `json:"onFailure"`
	BackupFirst   *bool                 `json:"backupFirst"`
}

func (p parameters) restores() bool {
	return p.OnFailure == "RollbackAndRestore"
}

func (p parameters) backsUp() bool {
	return p.restores() || p.BackupFirst != nil && *p.BackupFirst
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
			outputBackup:      "The name of the child Backup, if one was asked for.",
			outputRestore:     "The name of the child Restore, if the data had to be put back.",
		},
		Validate: engines.Typed(validate),
	}}
}

func validate(_ *opsv1alpha1.OperationSpec, p parameters) field.ErrorList {
	var errs field.ErrorList
	path := engines.ParametersPath("targetVersion")
	if p.TargetVersion == "" && p.ValuesPatch == nil {
		errs = append(errs, field.Required(path, "set targetVersion, valuesPatch or both"))
	} else if _, err := chartref.ParseVersion(p.TargetVersion); err != nil && p.TargetVersion != "" {
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
	if p.restores() && p.BackupFirst != nil && !*p.BackupFirst {
		errs = append(errs, field.Invalid(engines.ParametersPath("backupFirst"), false, "onFailure RollbackAndRestore needs a backup; remove this parameter"))
	}
	return errs
}

func (engine) APIs() []engines.API {
	return []engines.API{
		{GroupVersionKind: helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)},
		{GroupVersionKind: sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind)},
	}
}

// SafeToRepeat is true: each step finds what an earlier call has done.
func (engine) SafeToRepeat() bool {
	return true
}

func (engine) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, reasonSucceeded, "An upgrade leaves nothing to remove"), nil
}
