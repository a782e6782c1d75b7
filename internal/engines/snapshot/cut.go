package snapshot

import (
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// IsCut implements quiesce.Engine. A cloud's snapshot is cut at once, and may take an hour to be ready.
func (backup) IsCut(ctx context.Context, run engines.Run) (bool, []engines.Watch, error) {
	var plan backupPlan
	if err := run.Checkpoint(&plan); err != nil {
		return false, nil, err
	}
	snapshots, err := takenBy(ctx, run.Client, run.Operation.Namespace, run.Operation.UID)
	isUncut := func(claim claims.ClaimRecord) bool {
		return !slices.ContainsFunc(snapshots, func(snapshot snapshotv1.VolumeSnapshot) bool {
			return snapshot.Name == run.ObjectName(claim.Name) && claims.IsCut(&snapshot)
		})
	}
	return err == nil && !slices.ContainsFunc(plan.Claims, isUncut), nil, err
}

// Demote implements quiesce.Engine.
func (backup) Demote(ctx context.Context, run engines.Run) error {
	return bundle.DemoteOnShelf(ctx, run)
}
