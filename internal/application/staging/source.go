// Package staging makes a backup into new PersistentVolumes while the application runs.
//
// An engine's Source says what a backup holds, and fills one volume for each claim in an Area.
// The Area provides the volumes, proves that their storage is new, and marks them as staged.
// Whoever asked for them then binds them to claims. What is still marked afterwards is discarded,
// so nothing that was staged outlives its Operation.
package staging

import (
	"context"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Source is an engine's way to fill new volumes from a backup. It has a checkpoint of its own,
// which it reads from the Run and writes through Result.Checkpoint.
type Source interface {
	// Plan checks the backup. It only reads, and also runs in the server, for a dry run.
	// Outcome Running means "go ahead", and comes with the first checkpoint.
	Plan(ctx context.Context, run engines.Run) (engines.Result, error)
	// Contents describes the backup, from the last checkpoint. It is asked after Plan, and again after Fill.
	Contents(run engines.Run) (Contents, error)
	// Fill is called until it reports another outcome than Running, and must be safe to call again.
	// Succeeded means that each of the Area's volumes has come from Provision or passed Adopt, and holds the backup's data.
	Fill(ctx context.Context, run engines.Run, area Area) (engines.Result, error)
	// Dismantle follows Fill however that has ended, or replaces it, and is called until it reports another outcome than Running.
	// By then nothing of the engine's may write to a volume, hold a claim or create anything.
	// It is called again when the Operation is deleted.
	// The staged claims, and all else in the Area's namespace, are removed for it afterwards.
	Dismantle(ctx context.Context, run engines.Run, area Area) (engines.Result, error)
}

// Contents is what a backup brings back.
type Contents struct {
	// Claims are those whose data it holds, as they were, and at least as large as the data needs.
	// Of a claim that no record describes, only the name is set.
	Claims []claims.ClaimRecord
	Origin Origin
	// Caveats are shown in the preview, and end the message of a success.
	Caveats []string
	// StagesBeside says that the engine works in the application's namespace, and needs no other.
	StagesBeside bool
}

// Origin is the chart that wrote a backup's data. It is zero where that isn't known.
type Origin struct {
	Chart        string `json:"chart,omitempty"`
	ChartVersion string `json:"chartVersion,omitempty"`
	// Release is the name of the release, which those of the claims follow from.
	Release string `json:"release,omitempty"`
}

// OriginOf returns the Origin in an instance's record, which may be nil.
func OriginOf(instance *claims.InstanceRecord) Origin {
	if instance == nil {
		return Origin{}
	}
	return Origin{Chart: instance.Chart, ChartVersion: instance.ChartVersion, Release: instance.Release}
}

// BundleSource is a Source whose backups can hold the application's manifest and Secrets too. Its methods follow Plan.
type BundleSource interface {
	// Describe returns nil for a backup without a Description. It only reads, and also runs in the server.
	Describe(ctx context.Context, run engines.Run) (*bundle.Description, error)
	// FetchBundle is called before Fill, in an Area that is open, and only if the Description holds the application.
	// It is called until it reports another outcome than Running, must be safe to call again, and returns the Bundle with Succeeded.
	// Dismantle ends its work too.
	FetchBundle(ctx context.Context, run engines.Run, area Area) (*bundle.Captured, engines.Result, error)
}
