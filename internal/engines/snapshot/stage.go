package snapshot

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// stager provisions a volume from each snapshot, for a restore in place.
type stager struct{}

func (stager) Plan(ctx context.Context, run engines.Run) (engines.Result, error) {
	work, _, failure, err := choose(ctx, run)
	if failure != nil || err != nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	return work.announce(run), nil
}

func (stager) Contents(run engines.Run) (staging.Contents, error) {
	var work plan
	err := run.Checkpoint(&work)
	contents := staging.Contents{Origin: work.Origin, Caveats: work.Caveats}
	for _, planned := range work.Claims {
		contents.Claims = append(contents.Claims, planned.Like)
	}
	return contents, err
}

func (stager) Fill(ctx context.Context, run engines.Run, area staging.Area) (engines.Result, error) {
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	// The plan knows the snapshots only by name. One that is gone matters only if its volume isn't filled yet.
	if _, failure, err := sources(ctx, run, p); err != nil || failure != nil && failure.Reason == claims.ReasonBackupReplaced {
		return ptr.Deref(failure, engines.Result{}), err
	}
	return area.Each(func(volume staging.Volume) (engines.Result, error) {
		snapshot := work.Claims[slices.Index(work.names(), volume.Claim)].Snapshot
		return area.ProvisionFrom(ctx, run, volume, client.ObjectKey{Namespace: snapshotsNamespace(run), Name: snapshot})
	})
}

// Dismantle has nothing to do: the engine has made only what the Area removes.
func (stager) Dismantle(context.Context, engines.Run, staging.Area) (engines.Result, error) {
	return engines.Report(engines.Succeeded, "", "no snapshot is being read"), nil
}
