package restorepoint

import (
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ofPlatform is the description of a backup that FleetOperation platform took.
func ofPlatform(operation string) bundle.Description {
	d := description(operation, "team-1")
	d.Source.InstanceUID, d.Source.FleetOperation, d.Source.FleetOperationUID = "blog-1", "platform", "platform-1"
	return d
}

func (w *world) wantOwned(names ...string) {
	w.t.Helper()
	owned := map[string]bool{}
	for _, name := range names {
		owned[name] = true
	}
	for _, point := range w.points() {
		source := point.Status.Source
		if got := source.InstanceUID == "blog-1" && source.FleetOperationUID == "platform-1"; got != owned[point.Name] {
			w.t.Errorf("point %s has the source %+v", point.Name, source)
		}
	}
}

func TestAPointKeepsItsOwner(t *testing.T) {
	w := newWorld(t)
	const withNeighbour = `{"instances":[{"name":"blog"},{"name":"wiki"}]}`
	name := w.velero("nightly", w.described(ofPlatform("nightly")), annotate(claims.RecordAnnotation, withNeighbour)).GetName()
	w.want(opsv1alpha1.EngineVelero, name, "team/nightly Available", "team/nightly.wiki Available")
	w.wantOwned(name)

	for _, point := range w.points() {
		w.must(w.live.Delete(t.Context(), &point))
	}
	w.want(opsv1alpha1.EngineVelero, name, "team/nightly Available", "team/nightly.wiki Available")
	w.wantOwned(name)

	w.change(w.parse(`{apiVersion: velero.io/v1, kind: Backup, metadata: {namespace: velero, name: `+name+`}}`),
		annotate(bundle.DescriptionAnnotation, "damaged"))
	w.settle(opsv1alpha1.EngineVelero, name)
	w.wantOwned(name)
}

func TestSnapshotsWithABorrowedLabelHaveNoOwner(t *testing.T) {
	w := newWorld(t)
	run := w.run("nightly")
	w.must(bundle.ShelfOf(run, bundle.OfBackup).Put(t.Context(), run, bundle.Captured{Description: ofPlatform("nightly")}))
	copycat := w.run("copy")
	copycat.Operation.UID = run.Operation.UID
	for _, snapshot := range w.snapshots("nightly", blogRecord, "db", "files") {
		snapshot.Name, snapshot.ResourceVersion = copycat.ObjectName(*snapshot.Spec.Source.PersistentVolumeClaimName), ""
		w.must(w.live.Create(t.Context(), snapshot))
	}
	w.want(opsv1alpha1.EngineSnapshot, team, "team/nightly Available", "team/nightly Available")
	w.wantOwned(run.ObjectName())
}

func TestAPointFromTheFutureIsLookedAtAgain(t *testing.T) {
	w := newWorld(t)
	name := w.velero("nightly", `{status: {startTimestamp: "2026-03-12T00:00:00Z", expiration: "2126-02-16T00:00:00Z"}}`).GetName()
	w.want(opsv1alpha1.EngineVelero, name, "team/nightly RecordDamaged")
	if expiry := w.only().Status.ExpiresAt; w.wake == 0 || expiry != nil {
		t.Errorf("the next look is after %s, and the expiry is %v", w.wake, expiry)
	}
	w.now.SetTime(noon.Add(48 * time.Hour))
	w.want(opsv1alpha1.EngineVelero, name, "team/nightly Available")
}
