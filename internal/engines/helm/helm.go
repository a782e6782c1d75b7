// Package helm is the engine that upgrades an application. It edits the
// ApplicationInstance and reads its status; Flux does the rest.
package helm

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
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
	outputStops       = "stops"
	outputLastStop    = "lastStop"
	outputBackup      = "backupOperation"
	outputRestore     = "restoreOperation"
)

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
		Description: "Changes the instance's chart or values, stop by stop, waits until it is Ready, and puts its spec back on failure.",
		Timeout:     "30m",
		Schema:      schema,
		Outputs: map[string]string{
			outputFromVersion: "The instance's chart version before the upgrade.",
			outputToVersion:   "The chart version that the upgrade asked for.",
			outputStops:       "The versions on the way, separated by commas, if there are any.",
			outputLastStop:    "The last of those that was reached. A failure goes back no further.",
			outputBackup:      "The name of the child Backup, if one was asked for. With stops, it is that of the latest leg.",
			outputRestore:     "The name of the child Restore, if the data had to be put back.",
		},
		Validate: engines.Typed(validate),
	}}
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
