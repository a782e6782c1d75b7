package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	reasonRestoring = "VolumeRestoreInProgress"
	reasonRestored  = "VolumeRestored"
	reasonStopped   = "VolumeRestoreStopped"
)

// restore creates one claim from each snapshot.
type restore struct{}

// plan is a restore's checkpoint.
type plan struct {
	Claims []plannedClaim `json:"claims"`
	Origin staging.Origin `json:"origin,omitzero"`
	// Caveats are only for spec.restoreFrom.
	Caveats []string `json:"caveats,omitempty"`
}

// Format implements engines.Checkpoint.
func (plan) Format() engines.Format {
	return engines.Format{Kind: "SnapshotRestore", Version: 1}
}

type plannedClaim struct {
	Name     string             `json:"name"`
	Snapshot string             `json:"snapshot"`
	Like     claims.ClaimRecord `json:"like"`
}

func (p plan) names() []string {
	names := make([]string, len(p.Claims))
	for i, claim := range p.Claims {
		names[i] = claim.Name
	}
	return names
}

func (restore) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	work, namespace, failure, err := choose(ctx, run)
	if failure != nil || err != nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	if existing := slices.DeleteFunc(work.names(), func(name string) bool { return namespace.Claim(name) == nil }); len(existing) > 0 {
		return claims.Exists(existing, "or name a new claim in pvc"), nil
	}
	return work.announce(run), nil
}

// choose finds the snapshots, and plans their claims.
func choose(ctx context.Context, run engines.Run) (work plan, namespace *claims.Namespace, failure *engines.Result, err error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return plan{}, nil, nil, err
	}
	if failure, err := claims.CheckPoint(ctx, run); failure != nil || err != nil {
		return plan{}, nil, failure, err
	}
	snapshots, failure, err := sources(ctx, run, p)
	if failure != nil || err != nil {
		return plan{}, nil, failure, err
	}
	if namespace, err = claims.Read(ctx, run.Client, run.Operation.Namespace); err != nil {
		return plan{}, nil, nil, err
	}
	work, failure = pair(run, p, namespace, snapshots)
	return work, namespace, failure, nil
}

func unusable(format string, args ...any) *engines.Result {
	return new(engines.Report(engines.Failed, claims.ReasonBackupNotUsable, format, args...))
}

// pair gives each snapshot the claim that it is restored to.
func pair(run engines.Run, p restoreParameters, namespace *claims.Namespace, snapshots []snapshotv1.VolumeSnapshot) (plan, *engines.Result) {
	if p.PVC != "" && len(snapshots) > 1 {
		return plan{}, unusable("pvc names one claim, but Backup %s has %d snapshots; name one in volumeSnapshotName",
			cmp.Or(p.FromOperation, p.RestorePoint), len(snapshots))
	}
	var work plan
	for _, snapshot := range snapshots {
		if !ready(&snapshot) {
			return plan{}, unusable("VolumeSnapshot %s is not ready to use, or is being deleted", snapshot.Name)
		}
		like, foreign := shape(run, namespace, &snapshot)
		name := cmp.Or(p.PVC, like.Name)
		switch {
		case name == "":
			return plan{}, unusable("VolumeSnapshot %s does not say which claim it was taken of; name the new claim in pvc", snapshot.Name)
		case foreign && name == like.Name:
			return plan{}, unusable("VolumeSnapshot %s is of another instance's claim; make that instance the target, or name a copy in pvc",
				snapshot.Name)
		case like.Size.IsZero():
			return plan{}, unusable("VolumeSnapshot %s reports no size, and the claim that it was taken of is gone", snapshot.Name)
		case slices.Contains(work.names(), name):
			return plan{}, unusable("two of the snapshots are of claim %s; name one of them", name)
		}
		if record := claims.ReadRecord(&snapshot); record != nil && p.InPlace {
			origin := staging.OriginOf(record.Instance(claims.SourceInstance(run)))
			if work.Origin != (staging.Origin{}) && work.Origin != origin {
				return plan{}, unusable("the snapshots were taken at different chart versions; name those of one Backup")
			}
			work.Origin = origin
		}
		work.Claims = append(work.Claims, plannedClaim{Name: name, Snapshot: snapshot.Name, Like: like})
	}
	slices.SortFunc(work.Claims, func(a, b plannedClaim) int { return cmp.Compare(a.Name, b.Name) })
	if len(snapshots) > 0 {
		work.Caveats = claims.StartCaveats(run, claims.ReadRecord(&snapshots[0]), work.names()...)
	}
	return work, nil
}

func (p plan) announce(run engines.Run) engines.Result {
	result := engines.Report(engines.Running, reasonRestoring, "creating %s", claims.Join(p.names()))
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: claimKind, Namespace: run.Operation.Namespace, Name: p.Claims[0].Name}
	result.Outputs = map[string]string{"pvcName": strings.Join(p.names(), ",")}
	result.Checkpoint = p
	return result
}

func (r restore) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	for _, planned := range work.Claims {
		claim := planned.Like.New(run.Operation.Namespace, planned.Name, run.Labels())
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: snapshotKind, Name: planned.Snapshot}
		failure, err := claims.Create(ctx, run, claim)
		if err != nil {
			return engines.Result{}, err
		}
		if failure != nil {
			return *failure, nil
		}
	}
	return r.Observe(ctx, run)
}

func (restore) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	if len(work.Claims) == 0 {
		return engines.Vanished("the list of claims of Operation", run.Operation.Name), nil
	}
	stages := map[claims.Filling][]string{}
	for _, planned := range work.Claims {
		claim, err := claims.Own(ctx, run, planned.Name)
		if err != nil {
			return engines.Result{}, err
		}
		if claim == nil || claim.DeletionTimestamp != nil {
			return engines.Vanished(claimKind, planned.Name), nil
		}
		stage, err := claims.FillingOf(ctx, run.Client, claim)
		if err != nil {
			return engines.Result{}, err
		}
		if stage == claims.Provisioning || stage == claims.AwaitingConsumer {
			var snapshot snapshotv1.VolumeSnapshot
			if err := run.Client.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: planned.Snapshot}, &snapshot); client.IgnoreNotFound(err) != nil {
				return engines.Result{}, fmt.Errorf("reading VolumeSnapshot %s: %w", planned.Snapshot, err)
			}
			if !ready(&snapshot) {
				return engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
					"VolumeSnapshot %s was deleted, or stopped being ready, before claim %s was filled from it", planned.Snapshot, claim.Name), nil
			}
		}
		stages[stage] = append(stages[stage], claim.Name)
	}
	var result engines.Result
	switch {
	case len(stages[claims.Unfilled]) > 0:
		result = engines.Report(engines.Failed, claims.ReasonVolumesMissed,
			"no data was restored to %s: %s is lost, or was bound to a free volume that existed before it",
			claims.Join(stages[claims.Unfilled]), engines.Plural(len(stages[claims.Unfilled]), "the claim", "each claim"))
	case len(stages[claims.Provisioning]) > 0:
		result = engines.Report(engines.Running, reasonRestoring, "waiting for the driver to fill %s; the %s Events say how it is going",
			claims.Join(stages[claims.Provisioning]), engines.Plural(len(stages[claims.Provisioning]), "claim's", "claims'"))
		result.WakeOn = run.WatchAll(engines.ClaimKind, snapshotAPI)
	case len(stages[claims.AwaitingConsumer]) > 0:
		result = engines.Report(engines.Succeeded, claims.ReasonAwaitingConsumer,
			"the storage class fills %s when a Pod first uses %s until then",
			claims.Join(stages[claims.AwaitingConsumer]), engines.Plural(len(stages[claims.AwaitingConsumer]), "it; keep the snapshot", "each; keep the snapshots"))
	default:
		result = engines.Report(engines.Succeeded, reasonRestored, "restored %s", claims.Join(work.names()))
	}
	result.Progress = &opsv1alpha1.Progress{Completed: int64(len(stages[claims.Filled])), Total: int64(len(work.Claims))}
	return result, nil
}

// Stop deletes the claims that have no volume yet. A bound one may be in use already, and stays.
func (r restore) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	if result, err := r.Observe(ctx, run); err != nil || result.Outcome == engines.Succeeded {
		return result, err
	}
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	message := "the claims that had no volume yet were deleted"
	var kept []string
	for _, name := range work.names() {
		switch claim, err := claims.Own(ctx, run, name); {
		case err != nil:
			return engines.Result{}, err
		case claim == nil:
		case claim.Spec.VolumeName != "":
			kept = append(kept, name)
		default:
			if err := engines.Delete(ctx, run.Client, claim); err != nil {
				return engines.Result{}, err
			}
		}
	}
	if len(kept) > 0 {
		message += "; kept: " + claims.Join(kept)
	}
	return engines.Report(engines.Stopped, reasonStopped, "%s", message), nil
}

func (restore) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, "Retained", "the restored claims are kept"), nil
}
