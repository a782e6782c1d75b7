package inplace_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// backend is an engine, and a model of the program that it drives.
type backend struct {
	name   string
	engine func(*restore) engines.Engine
	// backUp takes Backup nightly.
	backUp func(*restore)
	// act is the program's turn in a tick.
	act func(*restore)
}

var (
	bySnapshot  = backend{"snapshot", func(*restore) engines.Engine { return snapshot.New() }, snapshotBackup, snapshotAct}
	byMover     = backend{"mover", newMoverEngine, func(*restore) {}, func(*restore) {}}
	allBackends = []backend{bySnapshot, byMover}
)

func snapshotObject(name, rest string) string {
	return fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s}, %s}`, name, rest)
}

func snapshotBackup(r *restore) {
	nightly := r.Operation("nightly", opsv1alpha1.TypeBackup, "")
	nightly.Begin()
	for _, claim := range both {
		name := nightly.ObjectName(claim)
		r.Patch(snapshotObject(name, "status: {readyToUse: true, boundVolumeSnapshotContentName: "+name+"}"))
		r.Add(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: %s}, status: {snapshotHandle: %q},
  spec: {deletionPolicy: Delete, volumeSnapshotRef: {namespace: tenant, name: %[1]s, uid: %[3]s}}}`,
			name, backedUp+claim, get[snapshotv1.VolumeSnapshot](r.cluster, ct.Namespace, name).UID))
	}
	r.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady")
}

// snapshotAct makes imported snapshots ready. The cluster fills a claim as it provisions it.
func snapshotAct(r *restore) {
	var contents snapshotv1.VolumeSnapshotContentList
	r.Must(r.Client.List(r.T.Context(), &contents, client.HasLabels{staging.Label}))
	for _, content := range contents.Items {
		if content.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentRetain {
			r.T.Fatalf("deleting VolumeSnapshotContent %s would delete the backup", content.Name)
		}
		ref := content.Spec.VolumeSnapshotRef
		if imported := get[snapshotv1.VolumeSnapshot](r.cluster, ref.Namespace, ref.Name); imported != nil && imported.Status == nil {
			imported.Status = &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true)}
			r.update(imported)
		}
	}
}

// nightly returns the name of an object of Backup nightly.
func (r *restore) nightly(parts ...string) string {
	return engines.Run{Operation: get[opsv1alpha1.Operation](r.cluster, ct.Namespace, "nightly")}.ObjectName(parts...)
}

// moverEngine has the snapshot engine's parameters, and copies files into empty volumes.
type moverEngine struct {
	snapshot.Engine
}

func newMoverEngine(r *restore) engines.Engine {
	return moverEngine{snapshot.Engine{ByType: claims.ByType{Restore: inplace.Wrap(plainRestore{r: r}, mover{r})}}}
}

// mover is a staging.Source. It insists on the name of one claim, as Velero does.
type mover struct {
	r *restore
}

type moverPlan struct {
	HasBegun bool `json:"begun,omitempty"`
}

func (moverPlan) Format() engines.Format {
	return engines.Format{Kind: "Mover", Version: 1}
}

func (mover) Plan(context.Context, engines.Run) (engines.Result, error) {
	return engines.Result{Outcome: engines.Running, Checkpoint: moverPlan{}}, nil
}

func (m mover) Contents(engines.Run) (staging.Contents, error) {
	return m.r.contents, nil
}

func (m mover) Fill(ctx context.Context, run engines.Run, area staging.Area) (engines.Result, error) {
	result, err := area.Each(func(v staging.Volume) (engines.Result, error) {
		if v.Claim == dbClaim && area.Namespace != "" {
			return area.ProvisionAs(ctx, run, v, v.Claim)
		}
		return area.Provision(ctx, run, v, "")
	})
	if err != nil || result.Outcome != engines.Succeeded {
		return result, err
	}
	var plan moverPlan
	volumes, err := staging.Staged(ctx, run)
	if err := errors.Join(err, run.Checkpoint(&plan)); err != nil {
		return engines.Result{}, err
	}
	content := backedUp
	if m.r.isDoomed && plan.HasBegun {
		return engines.Report(engines.Failed, "MoverFailed", "the repository is damaged"), nil
	} else if !plan.HasBegun {
		content, result = partial, engines.Result{Outcome: engines.Running, Message: "copying", Checkpoint: moverPlan{HasBegun: true}}
	}
	for claim, volume := range volumes {
		m.r.data[directoryOf(volume)] = content + claim
	}
	return result, nil
}

func (m mover) Dismantle(context.Context, engines.Run, staging.Area) (engines.Result, error) {
	if m.r.isEngineRemoved {
		return engines.Result{}, &meta.NoKindMatchError{}
	}
	return steps.Done("the mover is gone"), nil
}

// plainRestore is what a former restore has left at work. It takes a turn to stop.
type plainRestore struct {
	claims.Work
	r *restore
}

func (plainRestore) Admit(context.Context, engines.Request) (engines.Admission, error) {
	return engines.Admission{}, nil
}

func (p plainRestore) Stop(_ context.Context, run engines.Run) (engines.Result, error) {
	if run.Operation.Status.Checkpoint == nil {
		p.r.T.Error("the former engine is stopped without its checkpoint")
	}
	if p.r.isFormerEngineAtWork {
		p.r.isFormerEngineAtWork = false
		return engines.Result{Outcome: engines.Running, Message: "stopping", RecheckAfter: time.Second}, nil
	}
	return engines.Result{Outcome: engines.Stopped}, nil
}

func (plainRestore) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, "Cleaned", "nothing is left"), nil
}
