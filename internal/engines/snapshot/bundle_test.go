package snapshot

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
)

// password is a Secret of the release, which holds "hunter2".
var password = `{apiVersion: v1, kind: Secret, metadata: {name: password, labels: {` + ct.Release("app") + `},
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: tenant}}, data: {word: aHVudGVyMg==}}`

func shelved(w *ct.World, backup *ct.Operation) []corev1.Secret {
	w.T.Helper()
	var secrets corev1.SecretList
	w.Must(w.Client.List(w.T.Context(), &secrets, client.InNamespace(backup.ControllerNamespace)))
	return secrets.Items
}

// listed returns a world with a finished Backup of claim a, and its RestorePoint.
func listed(t *testing.T) (*ct.World, *ct.Operation) {
	t.Helper()
	w := ct.New(t, New(), claimA, password)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	w.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady")
	w.Add(ct.Point(nightly, ct.Namespace, ""))
	return w, nightly
}

func TestShelfLastsAsLongAsTheSnapshots(t *testing.T) {
	for name, test := range map[string]struct {
		end    func(*ct.World, *ct.Operation)
		isKept bool
	}{
		"retained":  {func(_ *ct.World, o *ct.Operation) { o.Cleanup() }, true},
		"deleted":   {func(_ *ct.World, o *ct.Operation) { o.DeleteData = true; o.Cleanup() }, false},
		"cancelled": {func(_ *ct.World, o *ct.Operation) { o.Stop() }, false},
		"abandoned": {func(w *ct.World, o *ct.Operation) { w.Remove(snapshotOf(o, "a", "")); o.Observe() }, false},
	} {
		w := ct.New(t, New(), claimA, password)
		nightly := w.Operation("nightly", typeBackup, "")
		nightly.Begin()
		// A second Start must not add the Secrets as they are by then.
		w.Remove(password)
		nightly.Start()
		before := len(shelved(w, nightly))
		if test.end(w, nightly); before != 2 || (len(shelved(w, nightly)) > 0) != test.isKept {
			t.Errorf("%s: %d Secrets before, %d after", name, before, len(shelved(w, nightly)))
		}
	}
}

func TestBackupWithoutAShelfSaysSo(t *testing.T) {
	w := ct.New(t, New(), claimA, password)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.RefuseSecrets(apierrors.NewForbidden(schema.GroupResource{}, "part", errors.New("exceeded quota: few")))
	nightly.Begin()
	nightly.Start()
	w.Patch(snapshotOf(nightly, "a", "readyToUse: true"))
	result := nightly.Observe()
	w.Want(result, "Succeeded/VolumeSnapshotReady: exceeded quota: few")
	if strings.Count(result.Message, "holds only volumes") != 1 {
		t.Errorf("message = %s", result.Message)
	}
}

func TestRestoreByPoint(t *testing.T) {
	ct.WantInvalid(t, New(), typeRestore, "restorePoint: a, volumeSnapshotName: b", "may not be set together")
	w, nightly := listed(t)
	w.Must(w.Client.Delete(t.Context(), nightly.Operation))
	w.Remove(claimA)
	back, late := w.Operation("back", typeRestore, "restorePoint: point"), w.Operation("late", typeRestore, "restorePoint: point")
	late.Admit()
	w.Want(back.Begin(), "Running/VolumeRestoreInProgress: fill a")

	snapshots, err := takenBy(t.Context(), w.Client, ct.Namespace, nightly.Operation.UID)
	w.Must(err)
	w.Remove(snapshotOf(nightly, "a", ""))
	w.Want(late.Prepare(), "Failed/BackupNotFound: no VolumeSnapshot")
	if err := back.Admit().Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), "have been deleted") {
		t.Errorf("a point without snapshots: %v", err)
	}
	snapshots[0].UID, snapshots[0].ResourceVersion = "", ""
	w.Must(w.Client.Create(t.Context(), &snapshots[0]))
	w.Want(late.Prepare(), "Failed/BackupReplaced: VolumeSnapshot")
	w.Remove(ct.Point(nightly, ct.Namespace, ""))
	w.Want(late.Prepare(), "Failed/BackupNotFound: RestorePoint")
}

func TestCloneStagesAnotherNamespacesSnapshots(t *testing.T) {
	w, nightly := listed(t)
	clone := w.RestoreFrom("test", ct.Namespace)
	w.Must(clone.Admit().Errors.ToAggregate())
	w.Want(clone.Call(stager{}.Plan), "Running/VolumeRestoreInProgress")
	contents, err := stager{}.Contents(clone.Run)
	if w.Must(err); len(contents.Claims) != 1 || contents.Origin.Release != "app" {
		t.Errorf("contents = %+v", contents)
	}
	area := staging.Area{Namespace: "staging", Volumes: []staging.Volume{{Claim: "a", Class: "other"}}}
	captured, result, err := stager{}.FetchBundle(t.Context(), clone.Run, area)
	w.Must(err)
	w.Want(result, "Succeeded/")
	opened, err := captured.Open()
	if w.Must(err); string(opened.Find(bundle.KindSecret, "password").Data["word"]) != "hunter2" {
		t.Error("the password is another")
	}

	snapshots, err := takenBy(t.Context(), w.Client, ct.Namespace, nightly.Operation.UID)
	w.Must(err)
	w.Patch(snapshotOf(nightly, "a", "boundVolumeSnapshotContentName: content"))
	w.Add(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: content},
  spec: {volumeSnapshotRef: {uid: "%s"}}, status: {snapshotHandle: stored}}`, snapshots[0].UID))
	result, err = stager{}.Fill(t.Context(), clone.Run, area)
	w.Must(err)
	w.Want(result, "Running/: waiting for the snapshot of claim a")

	for _, secret := range shelved(w, nightly) {
		if secret.Labels[bundle.DescriptionLabel] == "" {
			w.Must(w.Client.Delete(t.Context(), &secret))
		}
	}
	_, result, err = stager{}.FetchBundle(t.Context(), clone.Run, area)
	w.Must(err)
	w.Want(result, "Failed/BackupNotUsable: missing or damaged")

	w.Remove(snapshotOf(nightly, "a", ""))
	snapshots[0].UID, snapshots[0].ResourceVersion = "", ""
	w.Must(w.Client.Create(t.Context(), &snapshots[0]))
	result, err = stager{}.Fill(t.Context(), clone.Run, area)
	w.Must(err)
	w.Want(result, "Failed/BackupReplaced")
}

func TestCloneNamesTheClaimsThatStartEmpty(t *testing.T) {
	w := ct.New(t, New(), claimA, claimB)
	partial := w.Operation("partial", typeBackup, "pvc: a")
	partial.Begin()
	w.Patch(snapshotOf(partial, "a", "readyToUse: true"))
	w.Add(ct.Point(partial, ct.Namespace, ""))
	clone := w.RestoreFrom("test", ct.Namespace)
	clone.Admit()
	clone.Call(stager{}.Plan)
	contents, err := stager{}.Contents(clone.Run)
	if w.Must(err); len(contents.Caveats) != 1 || !strings.HasSuffix(contents.Caveats[0], "empty in the new instance: b") {
		t.Errorf("caveats = %q", contents.Caveats)
	}
}

func TestSnapshotsLabelOpensNoOtherShelf(t *testing.T) {
	w, nightly := listed(t)
	back := w.Operation("back", typeRestore, "inPlace: true, volumeSnapshotName: "+nightly.ObjectName("a"))
	back.Admit()
	isDescribed := func() bool {
		description, err := stager{}.Describe(t.Context(), back.Run)
		w.Must(err)
		return description != nil
	}
	if !isDescribed() {
		t.Fatal("the backup's own snapshot has no Description")
	}
	if back.Operation.Spec.TargetRef.Name = "other"; isDescribed() {
		t.Error("another instance gets the Description")
	}
	w.Remove(ct.NamespaceObject(ct.Namespace))
	w.Add(`{apiVersion: v1, kind: Namespace, metadata: {name: tenant, uid: another}}`)
	if back.Operation.Spec.TargetRef.Name = "app"; isDescribed() {
		t.Error("another namespace gets the Description")
	}
}

func TestBackupOfOneClaimIsNotTheApplication(t *testing.T) {
	for parameters, want := range map[string]bool{"": true, "pvc: a": false} {
		w := ct.New(t, New(), claimA, claimB, password)
		nightly := w.Operation("nightly", typeBackup, parameters)
		nightly.Begin()
		description, err := bundle.ShelfOf(nightly.Run, bundle.OfBackup).Description(t.Context(), w.Client)
		if w.Must(err); description == nil || description.HoldsApplication() != want {
			t.Errorf("{%s} is described as %+v", parameters, description)
		}
	}
}
