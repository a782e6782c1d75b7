// Package snapshot backs up and restores an application's claims with CSI volume snapshots.
package snapshot

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	snapshotKind = "VolumeSnapshot"
	claimKind    = "PersistentVolumeClaim"
)

var snapshotAPI = snapshotv1.SchemeGroupVersion.WithKind(snapshotKind)

// Engine is the snapshot engine.
type Engine struct {
	claims.ByType
}

// New returns the snapshot engine.
func New() Engine {
	return Engine{claims.ByType{Backup: quiesce.Wrap(backup{}), Restore: inplace.Wrap(restore{}, stager{})}}
}

// Name returns snapshot.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineSnapshot
}

// APIs returns VolumeSnapshot.
func (Engine) APIs() []engines.API {
	return []engines.API{{GroupVersionKind: snapshotAPI, Watch: true}}
}

// takenBy lists the snapshots of one Backup Operation.
func takenBy(ctx context.Context, reader client.Reader, namespace string, operation types.UID) ([]snapshotv1.VolumeSnapshot, error) {
	var list snapshotv1.VolumeSnapshotList
	err := reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{opsv1alpha1.OperationLabel: string(operation)})
	if err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	return list.Items, nil
}

func ready(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.DeletionTimestamp == nil && snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}
