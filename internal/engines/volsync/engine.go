// Package volsync copies one claim to or from a restic repository with VolSync.
package volsync

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	reasonInProgress   = "VolSyncInProgress"
	reasonRetrying     = "VolSyncRetrying"
	reasonMoverPending = "MoverPending"
	reasonSucceeded    = "VolSyncSucceeded"
	reasonStopping     = "VolSyncStopping"
	reasonStopped      = "VolSyncStopped"

	reasonMoverFailed  = "VolSyncFailed"
	reasonUnconfirmed  = "VolSyncUnconfirmed"
	reasonUnreadable   = "FilesUnreadable"
	reasonOwners       = "OwnersNotRestorable"
	reasonUserUnknown  = "MoverUserUnknown"
	reasonAmbiguous    = "ClaimAmbiguous"
	reasonVolumeEmpty  = "VolumeEmpty"
	reasonBlockVolume  = "BlockVolume"
	reasonNoRepository = "RepositoryNotFound"
	reasonNoSnapshot   = "NoSnapshotFound"
	reasonSizeUnknown  = "CapacityUnknown"
)

// Engine is the volsync engine.
type Engine struct {
	claims.ByType
}

// New returns the volsync engine.
func New() Engine {
	return Engine{claims.ByType{
		Backup:  quiesce.Wrap(backup{mover{kind: sourceKind}}),
		Restore: inplace.Wrap(restore{mover{kind: destinationKind}}, newStage()),
	}}
}

// Name returns volsync.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineVolSync
}

// APIs returns VolSync's two kinds.
func (Engine) APIs() []engines.API {
	return []engines.API{{GroupVersionKind: sourceKind, Watch: true}, {GroupVersionKind: destinationKind, Watch: true}}
}
