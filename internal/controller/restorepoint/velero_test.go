package restorepoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	velero = opsv1alpha1.EngineVelero

	// synced takes away what is written after the upload.
	synced      = `{metadata: {annotations: {ops.vworkspace.io/captured-claims: null}}}`
	twoInRecord = `{"instances":[{"name":"blog","claims":["db"]},{"name":"wiki","claims":["pages"]},{"name":"Bad name"},{"name":"wiki"}],
		"claims":[{"name":"db","size":"1Gi"},{"name":"pages","size":"1Gi"}]}`
	location = `{apiVersion: velero.io/v1, kind: BackupStorageLocation, metadata: {namespace: velero, name: default}}`
)

func expiryOf(w *world, backup *unstructured.Unstructured) string {
	w.exists(backup)
	expiry, _, _ := unstructured.NestedString(backup.Object, "status", "expiration")
	return expiry
}

func (w *world) isAskedToDelete(backup client.Object) bool {
	return w.exists(w.parse(`{apiVersion: velero.io/v1, kind: DeleteBackupRequest,
		metadata: {namespace: velero, name: ` + backup.GetName() + `}}`))
}

func TestAPointDescribesItsVeleroBackup(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly", w.described(description("nightly", "team-1")))
	w.fileCopy(backup, "db", 100)
	w.fileCopy(backup, "files", 0)
	w.want(velero, backup.GetName(), "team/nightly Available")

	got := w.only().Status
	got.Conditions = nil
	want := opsv1alpha1.RestorePointStatus{
		ObservedGeneration: 1, NamespaceUID: "team-1", Source: description("nightly", "team-1").Source, Engine: velero,
		EngineRef: &opsv1alpha1.ObjectReference{Kind: "Backup", Namespace: "velero", Name: backup.GetName()},
		TakenAt:   new(metav1.NewTime(noon.Add(-time.Hour))), ExpiresAt: new(metav1.NewTime(noon.Add(23 * time.Hour))),
		SizeBytes: 100, Volumes: []opsv1alpha1.RestorePointVolume{{Name: "db", SizeBytes: 100, StorageClassName: "fast"}, {Name: "files"}},
		Chart: &opsv1alpha1.RestorePointChart{Name: "notes", Version: "1.0.0", Release: "blog"}, Images: []string{"notes:1"},
		Consistency: opsv1alpha1.ConsistencyStopped, Offsite: true, Contents: opsv1alpha1.ContentsApplication,
		ChangedSecrets: []string{"db-password"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if users := w.secrets.groupsUsing(client.ObjectKey{Namespace: team, Name: "db-password"}); len(users) != 1 {
		t.Errorf("a change of the Secret wakes %v", users)
	}
	if manifest, err := w.manifest(); err != nil || manifest.Instance.Name != "blog" || manifest.Name != backup.GetName() {
		t.Errorf("the manifest is %v, %v", manifest, err)
	}
	for text, want := range map[string]string{"": "holds only volumes", "AAAA": "is damaged"} {
		w.change(backup, annotate(bundle.DescriptionAnnotation, text))
		if _, err := w.manifest(); !errors.Is(err, archive.ErrNoManifest) || !strings.Contains(err.Error(), want) {
			t.Errorf("with the description %q, the manifest gives %v", text, err)
		}
	}
}

func TestRestorableSaysWhatAVeleroBackupIsWorth(t *testing.T) {
	w := newWorld(t)
	for name, c := range map[string]struct {
		patches, copies []string
		want            string
		isOffsite       bool
	}{
		"by snapshots":       {patches: []string{`{status: {csiVolumeSnapshotsCompleted: 2}}`}, want: "Available"},
		"unfinished":         {patches: []string{`{status: {phase: Finalizing}}`}, want: "InProgress"},
		"incomplete":         {patches: []string{`{status: {phase: PartiallyFailed}}`, synced}, want: "Failed"},
		"being deleted":      {patches: []string{`{status: {phase: Deleting}}`, synced}, want: "Deleting"},
		"refused":            {patches: []string{`{status: {phase: FailedValidation}}`}},
		"expired":            {patches: []string{`{status: {expiration: "2026-03-10T12:00:00Z"}}`}},
		"a failed count":     {patches: []string{annotate("ops.vworkspace.io/captured-claims", "db")}, want: "VolumesMissed"},
		"a missing location": {patches: []string{`{spec: {storageLocation: gone}}`}, want: "LocationUnavailable", isOffsite: true},

		"synced, with half its copies": {patches: []string{synced}, copies: []string{"db"}, want: "VolumesMissed"},
		"synced, with its copies":      {patches: []string{synced}, copies: []string{"db", "files"}, want: "Available", isOffsite: true},
		"synced, a snapshot short":     {patches: []string{synced, `{status: {csiVolumeSnapshotsCompleted: 1}}`}, want: "VolumesMissed"},
		"synced, of both kinds": {
			patches: []string{synced, `{status: {csiVolumeSnapshotsCompleted: 1}}`}, copies: []string{"db"}, want: "Available",
		},
		"synced, moved": {
			patches: []string{synced, `{spec: {snapshotMoveData: true}, status: {backupItemOperationsCompleted: 2}}`},
			want:    "Available", isOffsite: true,
		},

		"a damaged record":      {patches: []string{annotate(claims.RecordAnnotation, "{")}, want: "RecordDamaged"},
		"a damaged description": {patches: []string{annotate(bundle.DescriptionAnnotation, "?")}, want: "Available", isOffsite: true},
		"another's description": {
			patches: []string{w.described(description("nightly", "other"))}, want: "Available", isOffsite: true,
		},
		"from the future": {
			patches: []string{`{status: {startTimestamp: "2036-01-01T00:00:00Z", csiVolumeSnapshotsCompleted: 2}}`}, want: "RecordDamaged",
		},
		"another's UID":     {patches: []string{`{metadata: {labels: {ops.vworkspace.io/operation: other}}}`}},
		"of two namespaces": {patches: []string{`{spec: {includedNamespaces: [team, other]}}`}},
		"of all namespaces": {patches: []string{`{spec: {includedNamespaces: ["*"]}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			backup := w.velero("nightly", c.patches...)
			for _, claim := range c.copies {
				w.fileCopy(backup, claim, 1)
			}
			if c.want == "" {
				w.want(velero, backup.GetName())
				return
			}
			w.want(velero, backup.GetName(), "team/nightly "+c.want)
			if status := w.only().Status; status.Offsite != c.isOffsite || status.Contents != opsv1alpha1.ContentsVolumes {
				t.Errorf("offsite is %v, and contents %s", status.Offsite, status.Contents)
			}
		})
	}
}

func TestABackupOfANamespaceHasAPointForEachInstance(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly", annotate(claims.RecordAnnotation, twoInRecord))
	w.want(velero, backup.GetName(), "team/nightly Available", "team/nightly.wiki VolumesMissed")
	w.change(backup, synced)
	w.change(backup, `{status: {csiVolumeSnapshotsCompleted: 1}}`)
	w.want(velero, backup.GetName(), "team/nightly Unconfirmed", "team/nightly.wiki Unconfirmed")
	w.change(backup, `{status: {csiVolumeSnapshotsCompleted: 2}}`)
	w.want(velero, backup.GetName(), "team/nightly Available", "team/nightly.wiki Available")
	w.change(w.parse(location), `{status: {phase: Unavailable}}`)
	w.want(velero, backup.GetName(), "team/nightly LocationUnavailable", "team/nightly.wiki LocationUnavailable")
}

func TestAPointGoesAtItsExpiryAndDeletesNothing(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly")
	w.want(velero, backup.GetName(), "team/nightly Available")
	if w.wake != 23*time.Hour {
		t.Errorf("the next pass is in %s", w.wake)
	}
	w.edit("{deletionPolicy: Delete}")
	w.now.SetTime(noon.Add(w.wake))
	w.want(velero, backup.GetName())
	if w.isAskedToDelete(backup) {
		t.Error("Velero was asked to delete the backup")
	}
}

func TestAPointFollowsItsNamespace(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly", w.described(description("nightly", "team-1")))
	name := backup.GetName()
	w.settle(velero, name)
	w.edit("{pinned: true}")

	w.namespace(team, "", "")
	w.want(velero, name, own+"/nightly Available")
	if changed := w.only().Status.ChangedSecrets; changed != nil {
		t.Errorf("it speaks of the controller's Secrets %v", changed)
	}
	w.namespace("thief", "thief-1", "team-1")
	w.namespace(team, "team-2", "team-0,team-11")
	w.want(velero, name, own+"/nightly Available")
	w.namespace(team, "team-2", "team-0, team-1")
	w.want(velero, name, "team/nightly Available")
	if point := w.only(); !point.Spec.Pinned || point.Status.NamespaceUID != "team-2" {
		t.Errorf("the recovered point is %+v", point)
	}
	// A restored store still has the point under this name.
	w.namespace(team, "team-3", "")
	w.want(velero, name, own+"/nightly Available")
}

func TestANamespacesDeletionDeletesNoData(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly")
	w.settle(velero, backup.GetName())
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team}}
	w.exists(namespace)
	// The cache has yet to see the namespace's deletion.
	w.cache = staleNamespace{w.live, namespace.DeepCopy()}
	w.change(namespace, `{metadata: {finalizers: [example.com/held]}}`)
	w.must(w.live.Delete(t.Context(), namespace))
	w.deleteData()
	w.want(velero, backup.GetName(), own+"/nightly Available")
	if w.isAskedToDelete(backup) {
		t.Error("Velero was asked to delete the backup")
	}
}

func TestDeletingAPointDeletesItsBackup(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly")
	w.settle(velero, backup.GetName())
	w.deleteData()
	w.want(velero, backup.GetName(), "team/nightly Deleting")
	if !w.isAskedToDelete(backup) {
		t.Fatal("Velero was not asked")
	}
	w.must(w.live.Delete(t.Context(), backup))
	w.want(velero, backup.GetName())
	if w.isAskedToDelete(backup) {
		t.Error("the request is left behind")
	}
}

func TestAPinStopsTheExpiryAndOutlivesTheStore(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly")
	name, expiry := backup.GetName(), expiryOf(w, backup)
	w.settle(velero, name)
	if w.isPinned("nightly", velero) {
		t.Fatal("a new backup is pinned")
	}
	w.edit("{pinned: true}")
	if !w.isPinned("nightly", velero) {
		t.Error("the pin doesn't count until the controller has seen it")
	}
	w.now.SetTime(noon.AddDate(1, 0, 0))
	w.want(velero, name, "team/nightly Available")
	if expiryOf(w, backup) != "" || w.only().Status.ExpiresAt != nil {
		t.Fatal("the backup still expires")
	}

	for loss, lose := range map[string]func(){
		"a lost store": func() { w.must(w.live.Delete(t.Context(), w.only())) },
		"an old store": func() { w.change(w.only(), "{spec: {pinned: false}}") },
	} {
		if lose(); !w.isPinned("nightly", velero) {
			t.Errorf("after %s, the Operation's deletion would delete the backup", loss)
		}
		if w.settle(velero, name); !w.only().Spec.Pinned || expiryOf(w, backup) != "" {
			t.Errorf("the pin went with %s", loss)
		}
	}

	w.edit("{pinned: false}")
	w.want(velero, name)
	if got := expiryOf(w, backup); got != expiry {
		t.Errorf("the expiry is %q, and was %q", got, expiry)
	}
}

func TestNoPointVanishesWhileVeleroCantTell(t *testing.T) {
	w := newWorld(t)
	backup := w.velero("nightly")
	name := backup.GetName()
	w.settle(velero, name)

	w.outage = errors.New("no answer")
	if _, err := w.Reconcile(t.Context(), requestFor(velero, name)); err == nil || len(w.points()) != 1 {
		t.Fatalf("an outage gave %v, and left %d points", err, len(w.points()))
	}
	w.outage = nil

	// Velero is removed, and installed again.
	isServed := false
	w.served = func(schema.GroupVersionKind) bool { return isServed }
	w.must(w.live.Delete(t.Context(), backup))
	w.want(velero, name, "team/nightly EngineUnavailable")
	isServed = true
	w.change(w.parse(location), `{status: {lastSyncedTime: null}}`)
	w.want(velero, name, "team/nightly EngineUnavailable")
	w.change(w.parse(location), `{status: {lastSyncedTime: "2026-03-10T12:00:00Z"}}`)
	w.want(velero, name)
}

// FuzzRecord passes any record through each archive that reads one. The world's client refuses an invalid point.
func FuzzRecord(f *testing.F) {
	for _, seed := range []string{
		blogRecord, twoInRecord, "", "null", "[]", `{"instances":[{"name":"blog","claims":["../x"]}]}`,
		strings.Replace(blogRecord, "1Gi", "1e-999999999", 1), strings.Replace(blogRecord, "1Gi", "1e999999999", 1),
		strings.Replace(blogRecord, `"size":"1Gi"`, `"SIZE":1e-999999999`, 1), strings.ReplaceAll(blogRecord, "Gi", "000Ei"),
		strings.Replace(blogRecord, "notes", `\u001b[2J\n`+strings.Repeat("x", 9999), 1),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, record string) {
		w := newWorld(t)
		backup := w.velero("nightly")
		backup.SetAnnotations(map[string]string{
			claims.RecordAnnotation: record, "ops.vworkspace.io/namespace-uid": "team-1", "ops.vworkspace.io/captured-claims": "db,files",
		})
		w.must(w.live.Update(t.Context(), backup))
		w.settle(velero, backup.GetName())
		w.snapshots("weekly", record, "db", "files")
		w.settle(snapshot, team)
		w.history(map[string]string{"uid-a": fmt.Sprintf(`{"operation":"a","start":"2026-03-01T00:00:00Z","snapshot":"s","record":%s}`, record)})
		w.settle(volsync, team)
		for _, point := range w.points() {
			text := fmt.Sprint(point.Status.Chart, point.Status.Volumes, point.Status.Conditions)
			isNegative := slices.ContainsFunc(point.Status.Volumes, func(v opsv1alpha1.RestorePointVolume) bool { return v.SizeBytes < 0 })
			grants := point.Namespace != team || point.Spec.Pinned
			if grants || point.Size() > 128<<10 || isNegative || strings.ContainsAny(text, "\x1b\n") {
				t.Errorf("the record gave %+v", point)
			}
		}
	})
}
