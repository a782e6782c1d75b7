package volsync

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

// listed returns a world with the RestorePoint of Backup monday, whose Operation is gone, and a later Backup.
func listed(t *testing.T) (world, *ct.Operation) {
	t.Helper()
	w := newWorld(t, data, secret)
	monday, _ := w.begin("monday", typeBackup,
		"repository: {secretName: restic, customCA: {configMapName: ca, key: pem}}, retain: {daily: 7}")
	w.pass(time.Minute)
	w.Patch(finished(monday, "snapshot monday saved"))
	w.Want(monday.Observe(), "Succeeded/VolSyncSucceeded")
	w.forget(monday)
	w.backUp("tuesday", "")
	w.Add(ct.Point(monday, ct.Namespace, "name: restic"))
	w.Remove(data)
	return w, monday
}

func TestRestoreByPointAlone(t *testing.T) {
	for restored, want := range map[string]string{
		"monday": "Succeeded/VolSyncSucceeded: snapshot monday",
		"sunday": "Failed/BackupNotFound: no longer holds the snapshot of RestorePoint point",
	} {
		w, _ := listed(t)
		back, object := w.begin("back", typeRestore, "restorePoint: point")
		restic := object.Spec.Restic
		if restic.Repository != "restic" || restic.CustomCA.ConfigMapName != "ca" || restic.DestinationPVC != "data" ||
			restic.RestoreAsOf.UTC().Format(time.RFC3339) != "2030-01-01T00:01:00Z" || restic.Previous != 0 {
			t.Errorf("restic = %+v", restic)
		}
		w.Patch(finished(back, restoring(restored, -time.Hour)))
		w.Want(back.Observe(), want)
	}
}

func TestPointThatOnlyAConfigMapVouchesForNeedsItsSecret(t *testing.T) {
	w, monday := listed(t)
	back := w.Operation("back", typeRestore, "restorePoint: point")
	wantRight := func(secret string) {
		t.Helper()
		var names []string
		for _, right := range back.Admit().Rights {
			names = append(names, right.Name)
		}
		if got := strings.Join(names, ","); got != secret {
			t.Errorf("it needs rights to %q, want %q", got, secret)
		}
	}
	wantRight("")
	w.Patch(ct.Point(monday, ct.Namespace, "name: admins"))
	wantRight("admins")
	w.Patch(ct.Point(monday, ct.Namespace, "name: restic"))
	w.Must(bundle.ShelfOf(monday.Run, bundle.OfBackup).Clear(t.Context(), w.Client))
	wantRight("restic")
}

func TestPointRefusals(t *testing.T) {
	ct.WantInvalid(t, New(), typeRestore, "restorePoint: a, previous: 1", "may not be set together")
	ct.WantInvalid(t, New(), typeRestore, `restorePoint: a, restoreAsOf: "2026-01-31T04:00:00Z"`, "may not be set together")
	w, _ := listed(t)
	for want, back := range map[string]*ct.Operation{
		"only with a Secret of its own namespace": w.RestoreFrom("test", ct.Namespace),
		"is in the repository of Secret restic": w.Operation("other", typeRestore,
			"restorePoint: point, repository: {secretName: other}"),
	} {
		if err := back.Admit().Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	w.Remove(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + historyName("restic") + `}}`)
	w.Want(w.Operation("back", typeRestore, "restorePoint: point").Begin(), "Failed/BackupNotFound: no longer records")
}

func TestBackupThatFailsLeavesNoDescription(t *testing.T) {
	for name, end := range map[string]func(world, *ct.Operation){
		"cancelled": func(_ world, o *ct.Operation) { o.Stop(); o.Stop() },
		"empty":     func(w world, o *ct.Operation) { w.Patch(finished(o, "Directory is empty")); o.Observe() },
	} {
		w := newWorld(t, data)
		nightly, _ := w.begin("nightly", typeBackup, toBackUp)
		isDescribed := func() bool {
			description, err := bundle.ShelfOf(nightly.Run, bundle.OfBackup).Description(t.Context(), w.Client)
			w.Must(err)
			return description != nil
		}
		before := isDescribed()
		if end(w, nightly); !before || isDescribed() {
			t.Errorf("%s: described before %t, after %t", name, before, isDescribed())
		}
	}
}
