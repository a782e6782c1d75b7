package restorepoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	snapshot = opsv1alpha1.EngineSnapshot
	volsync  = opsv1alpha1.EngineVolSync

	filesRecord = `{"instances":[{"name":"blog","claims":["files"]}],"claims":[{"name":"files","size":"2Gi"}]}`
	repository  = `{apiVersion: v1, kind: Secret, metadata: {namespace: team, name: restic}}`
)

// staleNamespace is a cache that has one namespace as it once was.
type staleNamespace struct {
	client.Reader
	namespace *corev1.Namespace
}

func (s staleNamespace) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if namespace, isNamespace := into.(*corev1.Namespace); isNamespace && key.Name == s.namespace.Name {
		s.namespace.DeepCopyInto(namespace)
		return nil
	}
	return s.Reader.Get(ctx, key, into, options...)
}

func (w *world) history(attempts map[string]string) {
	sum := sha256.Sum256([]byte("restic"))
	w.must(w.live.Create(w.t.Context(), &corev1.ConfigMap{Data: attempts, ObjectMeta: metav1.ObjectMeta{
		Namespace: team, Name: fmt.Sprintf("vworkspace-restic-%x", sum[:8]), Labels: w.run("first").Labels(),
		Annotations: map[string]string{"ops.vworkspace.io/restic-repository": "restic"},
	}}))
}

func (w *world) isShelved(shelf bundle.Shelf) bool {
	found, err := shelf.Description(w.t.Context(), w.live)
	w.must(err)
	return found != nil
}

func TestAPointFollowsItsSnapshots(t *testing.T) {
	w := newWorld(t)
	set := w.snapshots("nightly", blogRecord, "db", "files")
	w.change(set[0], "{status: {readyToUse: false}}")
	w.want(snapshot, team, "team/nightly InProgress")
	w.change(set[0], "{status: {readyToUse: true, restoreSize: 3Gi}}")
	w.want(snapshot, team, "team/nightly Available")
	if point := w.only(); point.Name != w.run("nightly").ObjectName() || point.Status.SizeBytes != 5<<30 || point.Status.Offsite ||
		point.Status.Contents != opsv1alpha1.ContentsVolumes || point.Status.Consistency != opsv1alpha1.ConsistencyCrash {
		t.Errorf("without a description, the point is %+v", point)
	}
	w.shelve("nightly", "team-1")
	if w.settle(snapshot, team); w.only().Status.Contents != opsv1alpha1.ContentsApplication {
		t.Error("the description was not read")
	}

	w.edit("{pinned: true}")
	w.settle(snapshot, team)
	w.must(w.live.Delete(t.Context(), w.only()))
	if w.settle(snapshot, team); !w.only().Spec.Pinned {
		t.Error("the pin went with the store")
	}
	w.must(w.live.Delete(t.Context(), set[1]))
	w.want(snapshot, team, "team/nightly VolumesMissed")
	w.must(w.live.Delete(t.Context(), set[0]))
	w.want(snapshot, team)
}

func TestDeletingAPointDeletesItsSnapshotsAlone(t *testing.T) {
	w := newWorld(t)
	set := w.snapshots("nightly", blogRecord, "db", "files")
	w.settle(snapshot, team)
	w.deleteData()
	other := w.snapshots("weekly", blogRecord, "db", "files")
	w.want(snapshot, team, "team/weekly Available")
	if w.exists(set[0]) || w.exists(set[1]) || !w.exists(other[0]) {
		t.Error("the wrong snapshots are left")
	}
}

func TestAForgedLabelLeadsToNoOtherTenantsShelf(t *testing.T) {
	w := newWorld(t)
	w.snapshots("theirs", blogRecord, "db", "files")
	w.settle(snapshot, team)
	w.deleteData()
	shelf := w.shelve("theirs", "victim-1")
	if manifest, err := w.manifest(); err == nil {
		t.Errorf("the forger reads %v", manifest)
	}
	w.want(snapshot, team)
	if !w.isShelved(shelf) {
		t.Error("the forger has cleared the shelf")
	}
}

func TestPointsGoAsResticForgets(t *testing.T) {
	const unknown = "null"
	for name, c := range map[string]struct {
		// retains is that of each of the Backups a, b, c and d, which are twelve hours apart, beginning at midnight.
		retains [4]string
		want    string
	}{
		"last":                 {[4]string{`{"last":"9"}`, `{"last":"9"}`, `{"last":"9"}`, `{"last":"2"}`}, "cd"},
		"forgotten stays so":   {[4]string{`{"last":"1"}`, `{"last":"1"}`, `{"last":"9"}`, `{"last":"9"}`}, "bcd"},
		"daily":                {[4]string{`{"last":"9"}`, `{"last":"9"}`, `{"last":"9"}`, `{"daily":2}`}, "bd"},
		"daily, with room":     {[4]string{`{"daily":7}`, `{"daily":7}`, `{"daily":7}`, `{"daily":7}`}, "abd"},
		"within":               {[4]string{`{"last":"9"}`, `{"last":"9"}`, `{"last":"9"}`, `{"within":"1d1h"}`}, "bcd"},
		"a retain that's lost": {[4]string{unknown, unknown, unknown, `{"last":"3"}`}, "Bcd"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.add(repository)
			attempts := map[string]string{"uid-failed": `{"operation":"failed","start":"2026-03-05T00:00:00Z"}`, "uid-damaged": "{"}
			for i, retain := range c.retains {
				start := time.Date(2026, 3, 1, 12*i, 0, 0, 0, time.UTC).Format(time.RFC3339)
				attempts[fmt.Sprintf("uid-%c", 'a'+i)] = fmt.Sprintf(`{"operation":"%c","start":%q,"snapshot":"s","record":%s,"retain":%s}`,
					'a'+i, start, filesRecord, retain)
			}
			w.history(attempts)
			var want []string
			for _, letter := range c.want {
				if letter == 'B' {
					want = append(want, "team/b Unconfirmed")
				} else {
					want = append(want, fmt.Sprintf("team/%c Available", letter))
				}
			}
			w.want(volsync, team, want...)
		})
	}
}

func TestAResticSnapshotOfTheFirstReleaseIsListed(t *testing.T) {
	w := newWorld(t)
	run := w.run("nightly")
	w.add(fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource,
		metadata: {namespace: team, name: %s, creationTimestamp: "2026-03-01T00:00:00Z", labels: {ops.vworkspace.io/operation: uid-nightly},
			annotations: {ops.vworkspace.io/contents: %q}},
		spec: {restic: {repository: restic, cacheCapacity: "1e-999999999"}},
		status: {lastManualSync: uid-nightly, latestMoverStatus: {logs: snapshot 1a2b saved}}}`, run.ObjectName(), filesRecord))
	w.want(volsync, team, "team/nightly RepositoryNotFound")
	w.add(repository)
	w.want(volsync, team, "team/nightly Available")
	if point := w.only(); point.Name != run.ObjectName() || !point.Status.Offsite || point.Status.SizeBytes != 2<<30 {
		t.Errorf("the point is %+v", point)
	}
}

func TestOnlyTheShelfOfABackupThatIsGoneIsCleared(t *testing.T) {
	w := newWorld(t)
	w.snapshots("listed", blogRecord, "db", "files")
	w.settle(snapshot, team)
	w.snapshots("unlisted", "damaged", "db")
	running := w.run("running").Operation
	w.must(w.live.Create(t.Context(), running))
	shelves := map[string]bundle.Shelf{}
	for _, name := range []string{"listed", "unlisted", "running", "gone"} {
		shelves[name] = w.shelve(name, "team-1")
	}
	sweep := func() error {
		_, err := shelfSweeper{w.cluster, w.live}.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: team}})
		return err
	}
	if w.outage = errors.New("no answer"); sweep() == nil || !w.isShelved(shelves["gone"]) {
		t.Fatal("a shelf was judged during an outage")
	}
	w.outage = nil
	w.must(sweep())
	for name, shelf := range shelves {
		if got := w.isShelved(shelf); got != (name != "gone") {
			t.Errorf("the shelf of the %s backup: exists is %v", name, got)
		}
	}
}

func TestAnInstanceNamesItsNewestRestorablePoint(t *testing.T) {
	w := newWorld(t)
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "blog"}}
	w.must(w.live.Create(t.Context(), instance))
	names := []string{
		w.velero("old", `{status: {startTimestamp: "2026-03-09T00:00:00Z", expiration: "2026-03-12T00:00:00Z"}}`).GetName(),
		w.velero("good").GetName(),
		w.velero("bad", `{status: {startTimestamp: "2026-03-10T11:30:00Z", phase: Failed}}`).GetName(),
	}
	for day, want := range []string{names[1], names[0], ""} {
		w.now.SetTime(noon.AddDate(0, 0, day))
		for _, name := range names {
			w.settle(velero, name)
		}
		_, err := newest{client: w.live, clock: w.now}.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(instance)})
		w.must(err)
		w.exists(instance)
		if last := instance.Status.LastRestorePoint; last == nil && want != "" || last != nil && last.Name != want {
			t.Errorf("on day %d it is %v, want %q", day, last, want)
		}
	}
}
