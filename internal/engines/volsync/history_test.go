package volsync

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withFailures has these Backups, whose Operations are gone: a at 00:00, b at 01:00, x at 02:00, c at 03:00 and y at 04:00. x and y have failed.
func withFailures(t *testing.T) world {
	w := newWorld(t, data, web, secret)
	w.backUp("a", "")
	w.backUp("b", "")
	w.failToBackUp("x")
	w.backUp("c", "")
	w.failToBackUp("y")
	return w
}

func selected(destination *replication) string {
	return fmt.Sprint(destination.Spec.Restic.RestoreAsOf.UTC().Format(time.TimeOnly), " ", destination.Spec.Restic.Previous)
}

func TestRestorePassesOverFailedBackups(t *testing.T) {
	w := withFailures(t)
	for i, test := range [][2]string{
		{"", "03:59:59 0"},
		{"previous: 1", "01:59:59 0"},
		{"previous: 2", "01:59:59 1"},
		{`restoreAsOf: "2030-01-01T03:30:00+01:00"`, "01:59:59 0"},
		{`restoreAsOf: "2030-01-01T02:30:00,5+01:00", previous: 1`, "01:30:00 1"},
	} {
		name := fmt.Sprint("copy-", i)
		if _, destination := w.begin(name, typeRestore, repository+", pvc: "+name+", "+test[0]); selected(destination) != test[1] {
			t.Errorf("{%s} selects %s, want %s", test[0], selected(destination), test[1])
		}
	}
}

func TestRestoredSnapshotIsJudged(t *testing.T) {
	for logs, want := range map[string]string{
		restoring("c", 3*time.Hour):                 "Succeeded/VolSyncSucceeded: before Backup y",
		restoring("x", 2*time.Hour+time.Minute):     "Failed/BackupNotUsable: restoreAsOf to 2030-01-01T01:59:59Z",
		restoring("retried", time.Hour+time.Second): "Failed/BackupNotUsable: attempt of Backup b",
		restoring("foreign", 150*time.Minute):       "Succeeded/VolSyncSucceeded: no Backup on record",
	} {
		w := withFailures(t)
		back, _ := w.begin("back", typeRestore, repository+", pvc: copy")
		w.Patch(finished(back, logs))
		w.Want(back.Observe(), want)
		if w.Exists(ct.PendingClaim("copy", "")) != strings.HasPrefix(want, "Succeeded") {
			t.Errorf("after %q the claim is kept or deleted wrongly", want)
		}
	}
}

// refusesPatches stands for a policy that lets nobody change a ConfigMap.
type refusesPatches struct {
	client.Client
}

func (refusesPatches) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return apierrors.NewBadRequest("frozen")
}

func TestBackupThatCannotBeRecordedFails(t *testing.T) {
	w := newWorld(t, data)
	nightly, _ := w.begin("nightly", typeBackup, toBackUp)
	w.Patch(finished(nightly, "snapshot a saved"))
	nightly.Client = refusesPatches{w.Client}
	w.Want(nightly.Observe(), "Failed/ObjectRefused: frozen")
}

func TestEmptyBackupHidesNoSnapshot(t *testing.T) {
	w := newWorld(t, data)
	empty, _ := w.begin("empty", typeBackup, toBackUp)
	w.Patch(finished(empty, "Directory is empty"))
	w.Want(empty.Observe(), "Failed/VolumeEmpty")
	if _, destination := w.begin("back", typeRestore, repository+", pvc: copy"); !destination.Spec.Restic.RestoreAsOf.IsZero() {
		t.Errorf("selected %s", selected(destination))
	}
}

func TestBackupsOfTheFirstReleaseAreKnown(t *testing.T) {
	w := newWorld(t, `{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, metadata: {name: old, labels: {`+opsv1alpha1.OperationLabel+`: old},
  annotations: {ops.vworkspace.io/contents: '{"instances":[{"name":"app"}],"claims":[{"name":"files","size":"3Gi"}]}'}},
  spec: {restic: {repository: restic, moverSecurityContext: {runAsUser: 33}}},
  status: {lastManualSync: old, latestMoverStatus: {logs: snapshot 0ff74383 saved}}}`,
		`{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: stuck}, status: {phase: Failed, engineRef: {kind: ReplicationSource},
  startedAt: "2030-01-01T01:00:00Z", finishedAt: "2030-01-01T05:00:00Z", admitted: {parameters: {`+repository+`}}}}`)
	_, destination := w.begin("back", typeRestore, repository)
	if got := destination.Spec.Restic; selected(destination) != "00:59:59 0" || got.DestinationPVC != "files" || *got.MoverSecurityContext.RunAsUser != 33 {
		t.Errorf("got %+v", got)
	}
}

func TestCheckpointsOfTheFirstReleaseAreRead(t *testing.T) {
	const identity = `"identity":{"runAsUser":33,"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}`
	w := newWorld(t)
	nightly, back := w.Operation("nightly", typeBackup, toBackUp), w.Operation("back", typeRestore, repository+", previous: 2")
	nightly.Operation.Status.Checkpoint = &runtime.RawExtension{Raw: []byte(`{"claim":"data","record":{},` + identity + "}")}
	back.Operation.Status.Checkpoint = &runtime.RawExtension{Raw: []byte(`{"claim":"data","like":{"name":"data","size":"1Gi"},` + identity + "}")}
	w.Want(nightly.Start(), "Running/VolSyncInProgress")
	w.Want(back.Start(), "Running/VolSyncInProgress")
	destination, err := mover{kind: destinationKind}.get(t.Context(), back.Run)
	w.Must(err)
	if got := destination.Spec.Restic; got.Previous != 2 || *got.MoverSecurityContext.RunAsUser != 33 {
		t.Errorf("got %+v", got)
	}
	w.Patch(finished(nightly, "snapshot 0ff74383 saved"))
	w.Want(nightly.Observe(), "Succeeded/VolSyncSucceeded: claim data")
	back.Stop()
	w.Want(back.Stop(), "Stopped/VolSyncStopped: claim data was deleted")
}

func TestHistoryKeepsFailuresLonger(t *testing.T) {
	attempts := map[string]attempt{"failure": {}}
	for i := range keptSuccesses + 1 {
		attempts[fmt.Sprint(i)] = attempt{Start: metav1.Unix(int64(i), 0), Snapshot: "saved"}
	}
	if got := fmt.Sprint(surplus(attempts)); got != "[0]" {
		t.Errorf("dropped %s, want the oldest success", got)
	}
}

func TestSharedRepositoryIsPointedOut(t *testing.T) {
	w := newWorld(t, data, ct.Claim("logs", ct.Release("app")))
	w.backUp("a", ", pvc: data")
	w.Want(w.backUp("b", ", pvc: logs"), "Succeeded/VolSyncSucceeded: last Backup was of claim data")
}
