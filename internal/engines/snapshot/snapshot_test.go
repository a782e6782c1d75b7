package snapshot

import (
	"fmt"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	typeBackup  = opsv1alpha1.TypeBackup
	typeRestore = opsv1alpha1.TypeRestore
)

var (
	claimA = ct.Claim("a", ct.Release("app"))
	claimB = ct.Claim("b", ct.Release("app"))
)

func snapshotOf(operation *ct.Operation, claim, status string) string {
	return fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s}, status: {%s}}`, operation.ObjectName(claim), status)
}

// backedUp returns a world with a finished Backup nightly of claims a and b.
func backedUp(t *testing.T) (*ct.World, *ct.Operation) {
	t.Helper()
	w := ct.New(t, New(), claimA, claimB)
	nightly := w.Operation("nightly", typeBackup, "")
	w.Want(nightly.Begin(), "Running/VolumeSnapshotInProgress")
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true, restoreSize: 2Gi"))
	w.Patch(snapshotOf(nightly, "b", "readyToUse: true"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady")
	return w, nightly
}

func TestParameters(t *testing.T) {
	for parameters, want := range map[string]string{
		`volumeSnapshotName: "a, b"`: "",
		``:                           "set this or fromOperation",
		`volumeSnapshotName: a, fromOperation: b`: "may not be set together",
		`volumeSnapshotName: "a,a"`:               "Duplicate",
		`volumeSnapshotName: other/a`:             "in this namespace",
		`volumeSnapshotName: "a,b", pvc: c`:       "names one claim",
		`fromOperation: a, pvc: b, inPlace: true`: "names a copy",
	} {
		ct.WantInvalid(t, New(), typeRestore, parameters, want)
	}
}

func TestBackupThatCannotBegin(t *testing.T) {
	tests := []struct {
		name, parameters string
		objects          []string
		want             string
	}{
		{"no claim", "", nil, "Failed/ClaimNotFound: no claim to back up"},
		{"a sibling's claim", "pvc: b", []string{claimA, ct.Claim("b", ct.Release("other"))}, "Failed/ClaimNotFound: b is not a claim of instance app"},
		{"one is lost", "", []string{claimA, ct.Deployment("web", ct.Release("app"), "b")}, "Failed/ClaimNotFound: mounts b"},
		{"the only one is unbound", "", []string{ct.PendingClaim("b", ct.Release("app"))}, "Failed/ClaimNotBound: claim b"},
		{"one is not CSI", "", []string{claimA, ct.LocalClaim("b", ct.Release("app"))}, "Failed/VolumeNotCSI: claim b"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := ct.New(t, New(), test.objects...)
			w.Want(w.Operation("nightly", typeBackup, test.parameters).Begin(), test.want)
		})
	}
}

func TestBackupOverlooksAnEmptyClaimThatAFailedUpgradeLeft(t *testing.T) {
	w := ct.New(t, New(), claimA, ct.PendingClaim("typo", ct.Release("app")))
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady: the snapshot of a is ready")
}

func TestBackupOutlastsAnError(t *testing.T) {
	w := ct.New(t, New(), claimA, claimB)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Patch(snapshotOf(nightly, "b", "readyToUse: false, error: {message: the array is busy}"))
	w.Want(nightly.Observe(), "Running/VolumeSnapshotRetrying: the array is busy")
	w.Patch(snapshotOf(nightly, "b", "readyToUse: true, error: null"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady: a, b")

	snapshots, err := takenBy(t.Context(), w.Client, ct.Namespace, nightly.Operation.UID)
	w.Must(err)
	for _, snapshot := range snapshots {
		if record := claims.ReadRecord(&snapshot); len(snapshot.OwnerReferences) > 0 || record.Instance("app").ChartVersion != "1.0.0" || len(record.Claims) != 2 {
			t.Errorf("snapshot = %+v", snapshot.ObjectMeta)
		}
	}
}

func TestStoppedBackupLeavesNoPart(t *testing.T) {
	w := ct.New(t, New(), claimA, claimB)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Want(nightly.Stop(), "Running/VolumeSnapshotDeleting")
	w.Want(nightly.Stop(), "Stopped/VolumeSnapshotDeleted")

	w, nightly = backedUp(t)
	w.Want(nightly.Stop(), "Succeeded/VolumeSnapshotReady")
}

func TestRestore(t *testing.T) {
	w, _ := backedUp(t)
	w.Want(w.Operation("over", typeRestore, "fromOperation: nightly").Begin(), "Failed/ClaimExists: (a, b), and inPlace")

	w.Remove(claimA, claimB)
	back := w.Operation("back", typeRestore, "fromOperation: nightly")
	w.Want(back.Begin(), "Running/VolumeRestoreInProgress: a, b")
	claim, err := claims.Own(t.Context(), back.Run, "a")
	w.Must(err)
	if spec := claim.Spec; spec.Resources.Requests.Storage().String() != "2Gi" || *spec.StorageClassName != "fast" || spec.VolumeName != "" ||
		len(claim.OwnerReferences) > 0 || claim.Labels[claims.ReleaseNameLabel] != "app" {
		t.Errorf("claim = %+v", claim)
	}
	w.Add(ct.Volume("a"), ct.Volume("b"))
	w.Patch(ct.Binding("a"))
	w.Want(back.Observe(), "Running/VolumeRestoreInProgress: fill b")
	w.Patch(ct.Binding("b"))
	w.Want(back.Observe(), "Succeeded/VolumeRestored")
}

func TestRestoreThatMovesNoDataFails(t *testing.T) {
	tests := []struct {
		name string
		// between runs after admission, and during after Start.
		between, during func(*ct.World, *ct.Operation)
		want            string
	}{
		{name: "a snapshot of the set is gone", want: "Failed/BackupNotUsable: no snapshot of b",
			between: func(w *ct.World, nightly *ct.Operation) { w.Remove(snapshotOf(nightly, "b", "")) }},
		{name: "a snapshot is not ready", want: "Failed/BackupNotUsable: not ready",
			between: func(w *ct.World, nightly *ct.Operation) { w.Patch(snapshotOf(nightly, "b", "readyToUse: false")) }},
		{name: "a snapshot goes before the claim is filled", want: "Failed/BackupNotUsable: before claim b was filled",
			during: func(w *ct.World, nightly *ct.Operation) { w.Add(ct.LazyClass); w.Remove(snapshotOf(nightly, "b", "")) }},
		{name: "a free volume is bound instead", want: "Failed/VolumesMissed: no data was restored to a",
			between: func(w *ct.World, _ *ct.Operation) {
				w.Add(ct.Volume("a"))
				w.Clock.SetTime(w.Clock.Now().Add(time.Minute))
			},
			during: func(w *ct.World, _ *ct.Operation) { w.Patch(ct.Binding("a")) }},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w, nightly := backedUp(t)
			w.Remove(claimA, claimB)
			back := w.Operation("back", typeRestore, "fromOperation: nightly")
			back.Admit()
			if test.between != nil {
				test.between(w, nightly)
			}
			result := back.Prepare()
			if test.during != nil {
				back.Start()
				test.during(w, nightly)
				result = back.Observe()
			}
			w.Want(result, test.want)
		})
	}
}

func TestRestoreLosesARaceForTheName(t *testing.T) {
	w, _ := backedUp(t)
	w.Remove(claimA, claimB)
	back := w.Operation("back", typeRestore, "fromOperation: nightly")
	back.Admit()
	back.Prepare()
	w.Add(claimA)
	w.Want(back.Start(), "Failed/ClaimExists: something else created claim a")
	w.Want(back.Stop(), "Stopped/VolumeRestoreStopped")
	if !w.Exists(ct.PendingClaim("a", "")) {
		t.Error("another's claim was deleted")
	}
}

func TestSwappedSnapshotIsNotRestored(t *testing.T) {
	w, nightly := backedUp(t)
	back := w.Operation("back", typeRestore, "pvc: copy, volumeSnapshotName: "+nightly.ObjectName("a"))
	back.Admit()
	w.Remove(snapshotOf(nightly, "a", ""))
	w.Add(snapshotOf(nightly, "a", "readyToUse: true, restoreSize: 1Gi"))
	w.Want(back.Prepare(), "Failed/BackupReplaced")
}

func TestSiblingsSnapshotOnlyMakesACopy(t *testing.T) {
	w, nightly := backedUp(t)
	w.Remove(claimA)
	w.Add(ct.Instance("other"))
	for i, test := range []struct{ more, want string }{{"", "Failed/BackupNotUsable: another instance's"}, {", pvc: copy", "Running/VolumeRestoreInProgress"}} {
		back := w.Operation(fmt.Sprint("back", i), typeRestore, "volumeSnapshotName: "+nightly.ObjectName("a")+test.more)
		back.Target, back.Operation.Spec.TargetRef.Name = w.Instance("other"), "other"
		w.Want(back.Begin(), test.want)
	}
}

func TestSnapshotIsKeptForAClaimThatAwaitsItsPod(t *testing.T) {
	w, nightly := backedUp(t)
	w.Add(ct.LazyClass)
	back := w.Operation("back", typeRestore, "pvc: copy, volumeSnapshotName: "+nightly.ObjectName("a"))
	w.Want(back.Begin(), "Succeeded/AwaitingConsumer: copy")

	w.Want(nightly.Cleanup(), "Succeeded/Retained")
	nightly.DeleteData = true
	w.Want(nightly.Cleanup(), "Running/AwaitingConsumer: claim copy")
	w.Patch(ct.Binding("copy"))
	w.Want(nightly.Cleanup(), "Running/VolumeSnapshotDeleting")
	w.Want(nightly.Cleanup(), "Succeeded/VolumeSnapshotDeleted")
}

func TestStoppedRestoreKeepsWhatIsBound(t *testing.T) {
	w, _ := backedUp(t)
	w.Remove(claimA, claimB)
	back := w.Operation("back", typeRestore, "fromOperation: nightly")
	back.Begin()
	w.Add(ct.Volume("a"))
	w.Patch(ct.Binding("a"))
	w.Want(back.Stop(), "Stopped/VolumeRestoreStopped: kept: a")
	if !w.Exists(ct.PendingClaim("a", "")) || w.Exists(ct.PendingClaim("b", "")) {
		t.Error("want claim a kept and claim b deleted")
	}
}
