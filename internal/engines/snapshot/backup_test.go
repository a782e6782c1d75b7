package snapshot

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

func TestBackupPassesOverAClaimThatWasNeverBound(t *testing.T) {
	w := ct.New(t, New(), claimA, ct.PendingClaim("b", ""), ct.Deployment("web", ct.Release("app"), "b"))
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady: the snapshot of a is ready; left out, as never bound to a volume: b")
}

func TestBackupThatCouldOnlyTimeOutIsRefused(t *testing.T) {
	const (
		class  = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: usual`
		volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: a`
	)
	for _, test := range []struct{ name, parameters, patch, want string }{
		{"a migrated in-tree volume", "", volume + `, annotations: {pv.kubernetes.io/migrated-to: ebs.csi.aws.com}}, spec: {csi: null}}`,
			"Failed/VolumeNotCSI: defaultVolumesToFsBackup"},
		{"a driver without snapshots", "", class + `}, driver: another}`, "Failed/SnapshotClassNotFound: claim a is on driver csi.example.com"},
		{"no default class", "", class + `, annotations: null}}`, "Failed/SnapshotClassNotFound: volumeSnapshotClassName to one of usual"},
		{"a mistyped class", "volumeSnapshotClassName: usaul", class + `}}`, "Failed/SnapshotClassNotFound: no VolumeSnapshotClass usaul"},
		{"a named class", "volumeSnapshotClassName: usual", class + `, annotations: null}}`, "Running/VolumeSnapshotInProgress"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := ct.New(t, New(), claimA)
			w.Patch(test.patch)
			w.Want(w.Operation("nightly", typeBackup, test.parameters).Begin(), test.want)
		})
	}
}

// withQuota refuses to create one object.
type withQuota struct {
	client.Client
	refused string
}

func (q withQuota) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if object.GetName() == q.refused {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "volumesnapshots"}, q.refused, errors.New("exceeded quota: one"))
	}
	return q.Client.Create(ctx, object, options...)
}

func TestFailedBackupLeavesNoPart(t *testing.T) {
	w := ct.New(t, New(), claimA, claimB)
	refused := w.Operation("refused", typeBackup, "")
	refused.Client = withQuota{w.Client, refused.ObjectName("b")}
	w.Want(refused.Begin(), "Failed/ObjectRefused: exceeded quota: one")

	robbed := w.Operation("robbed", typeBackup, "")
	robbed.Begin()
	w.Remove(snapshotOf(robbed, "b", ""))
	w.Want(robbed.Observe(), "Failed/ExternalDeletion")
	for _, backup := range []*ct.Operation{refused, robbed} {
		if w.Exists(snapshotOf(backup, "a", "")) {
			t.Errorf("%s left its first snapshot", backup.Operation.Name)
		}
	}
}

func TestBackupSaysWhatARestoreInPlaceWouldRefuse(t *testing.T) {
	w := ct.New(t, New(), claimA, ct.LazyClass, ct.Deployment("theirs", ct.Release("other"), "a"))
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady: would be refused: Deployment theirs uses claim a")
}
