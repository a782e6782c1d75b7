//go:build e2e

package soak

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// plantNodeFaults does what a faulty product would to the first owner, who takes snapshots, and wants each check to say so.
func (r *nodeTrial) plantNodeFaults() {
	t, ctx, o := r.t, r.t.Context(), r.owners[0]
	r.records.history.note("%s: from here on they are planted", faultMark)
	for !o.furnished || o.backup == nil {
		r.report(r.breachIn(o.next(ctx)))
	}
	found := r.plantDataLoss(o)
	r.kill(controllers...)
	found = slices.Concat(found, r.plantFalseEndings(o), r.plantDowntime(o))
	leftovers := r.plantLeftovers()

	again := gatedNamespace(tenantPrefix + "again")
	r.Create(t, again.DeepCopy())
	harness.Must(t, r.Client.Delete(ctx, again))
	r.AwaitGone(t, again.DeepCopy())
	r.Create(t, again)

	unsettled, err := r.workload.unsettled(ctx, func() string { return "" })
	harness.Must(t, err)
	wantCaught(t, slices.Concat(found, unsettled, r.verdict()), append(leftovers,
		breach{honestSuccess, "claim " + webClaim + " holds"},
		breach{honestSuccess, "version " + o.version + " runs"},
		breach{noDataLost, "after a planted loss"},
		breach{noDataLost, "retained volume"},
		breach{noDataLost, "is gone, or no longer retained"},
		breach{noDataLost, `retains ""`},
		breach{restorable, o.backup.operation},
		breach{workResumes, o.namespace()},
		breach{noIdleStop, o.namespace()},
		breach{staysUp, "0 of 0 ready"},
		breach{staysDeleted, again.Name},
	))
	t.Log("each planted fault was caught")
}

// plantDataLoss takes the note from every snapshot, then a file from a live volume, and spoils the two volumes that were replaced.
func (r *nodeTrial) plantDataLoss(o *owner) (found []breach) {
	t, ctx := r.t, r.t.Context()
	notes, err := filepath.Glob(driverPath(r.Env, "snapshots", "*", noteFile))
	harness.Must(t, err)
	for _, note := range notes {
		harness.Must(t, os.Remove(note))
	}
	restore, err := o.restoreUnhindered(ctx)
	found = r.breachIn(err)

	harness.Must(t, o.write(ctx))
	harness.Must(t, o.readBack(ctx, noDataLost, "a new note"))
	_, err = o.exec(ctx, databaseClaim, "rm /data/"+noteFile)
	harness.Must(t, err)
	found = append(found, r.breachIn(o.readBack(ctx, noDataLost, "a planted loss"))...)

	var volume corev1.PersistentVolume
	harness.Must(t, r.Client.Get(ctx, client.ObjectKey{Name: restore.volumes[webClaim]}, &volume))
	harness.Must(t, os.WriteFile(driverPath(r.Env, "volumes", volume.Spec.CSI.VolumeHandle, noteFile), []byte("spoilt"), 0o600))
	volume.Name = restore.volumes[databaseClaim]
	harness.Must(t, r.Client.Patch(ctx, &volume, merge(`{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)))
	lost, err := o.auditRetained(ctx)
	harness.Must(t, err)
	return append(found, lost...)
}

// endEach takes the controllers' place until stop is called: it ends each of an owner's Operations, and does none of the work.
func (r *nodeTrial) endEach(o *owner, phase opsv1alpha1.OperationPhase, reason string) (stop func()) {
	namespace := o.namespace()
	// It ignores errors, because the next try finds the same Operations.
	return repeat(r.t, 200*time.Millisecond, func(ctx context.Context) {
		var pending opsv1alpha1.OperationList
		_ = r.Client.List(ctx, &pending, client.InNamespace(namespace), client.MatchingFields{"status.phase": string(opsv1alpha1.PhasePending)})
		for _, op := range pending.Items {
			op.Status.Phase = phase
			meta.SetStatusCondition(&op.Status.Conditions, metav1.Condition{Type: string(phase), Status: metav1.ConditionTrue, Reason: reason})
			_ = r.Client.Status().Update(ctx, &op)
		}
	})
}

func (r *nodeTrial) plantFalseEndings(o *owner) []breach {
	ctx := r.t.Context()
	stop := r.endEach(o, opsv1alpha1.PhaseFailed, "StartInterrupted")
	o.hasFailed = true
	found := r.breachIn(o.work(ctx, func() bool { return true }))
	stop()

	defer r.endEach(o, opsv1alpha1.PhaseSucceeded, "Planted")()
	backup := o.backup
	found = append(found, r.breachIn(o.upgrade(ctx))...)
	o.backup = backup
	return append(found, r.breachIn(o.restore(ctx))...)
}

// plantDowntime stops the application during a Restore that never stages, first for a moment and then for good.
func (r *nodeTrial) plantDowntime(o *owner) []breach {
	ctx := r.t.Context()
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace(), Name: releaseName}}
	stop := func(ctx context.Context) error { return r.Client.Patch(ctx, web, merge(`{"spec":{"replicas":0}}`)) }
	restart := func(ctx context.Context, _ *opsv1alpha1.Operation) error {
		harness.Must(r.t, stop(ctx))
		return r.Client.Patch(ctx, web, merge(`{"spec":{"replicas":1}}`))
	}
	harness.Must(r.t, o.acceptData(ctx))
	defer r.endEach(o, opsv1alpha1.PhaseFailed, "Planted")()
	_, err := o.replace(ctx, o.restoreSpec(), o.backup.data, restart)
	found := r.breachIn(err)

	harness.Must(r.t, stop(ctx))
	r.Await(r.t, web, func() error {
		if web.Status.ReadyReplicas > 0 {
			return errNotYet
		}
		return nil
	})
	o.patience = 0
	return append(found, r.breachIn(o.readBack(ctx, noDataLost, "a planted stop"))...)
}

// plantLeftovers fills in what Kubernetes requires of the litter, and creates it.
func (r *nodeTrial) plantLeftovers() []breach {
	all, planted := litter()
	claimSpec := r.Claim("", "").Spec
	for _, namespace := range all.namespaces.Items {
		r.Create(r.t, &namespace)
	}
	for _, claim := range all.claims.Items {
		claim.Spec = *claimSpec.DeepCopy()
		r.Create(r.t, &claim)
	}
	for _, volume := range all.volumes.Items {
		volume.Spec.CSI.Driver, volume.Spec.AccessModes, volume.Spec.Capacity = node.Driver, claimSpec.AccessModes, claimSpec.Resources.Requests
		r.Create(r.t, &volume)
	}
	for _, snapshot := range all.snapshots.Items {
		snapshot.Spec.Source.VolumeSnapshotContentName = &snapshot.Name
		r.Create(r.t, &snapshot)
	}
	for _, content := range all.contents.Items {
		content.Spec.Driver, content.Spec.DeletionPolicy = node.Driver, snapshotv1.VolumeSnapshotContentRetain
		content.Spec.Source.SnapshotHandle = &content.Name
		r.Create(r.t, &content)
	}
	for folder, dirs := range map[string][]string{"volumes": all.volumeDirs, "snapshots": all.snapshotDirs} {
		for _, dir := range dirs {
			harness.Must(r.t, os.Mkdir(driverPath(r.Env, folder, dir), 0o700))
		}
	}
	return planted
}
