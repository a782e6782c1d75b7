package volsync

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// staged drives the Source of one restore in place.
type staged struct {
	world
	run  engines.Run
	area staging.Area
}

func (w world) stage(more string) staged {
	return staged{w, w.Operation("back", typeRestore, repository+", inPlace: true"+more).Run, staging.Area{Volumes: []staging.Volume{{
		Claim: "data", Class: "fast", Size: resource.MustParse("1Gi"), Node: "near", IsBeside: true,
	}}}}
}

func (s staged) keep(result engines.Result, err error) engines.Result {
	s.T.Helper()
	s.Must(err)
	if result.Checkpoint != nil {
		s.run.Operation.Status.Checkpoint, err = engines.EncodeCheckpoint(result.Checkpoint)
		s.Must(err)
	}
	return result
}

func (s staged) plan() engines.Result {
	return s.keep(newStage().Plan(s.T.Context(), s.run))
}

func (s staged) call(method func(context.Context, engines.Run, staging.Area) (engines.Result, error)) engines.Result {
	return s.keep(method(s.T.Context(), s.run, s.area))
}

func (s staged) contents() staging.Contents {
	contents, err := newStage().Contents(s.run)
	s.Must(err)
	return contents
}

func (s staged) destination(status string) string {
	return fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: ReplicationDestination, metadata: {name: %s}, status: {%s}}`, newStage().name(s.run), status)
}

// startMover provisions the new volume, before which there must be no mover.
func (s staged) startMover() {
	s.T.Helper()
	s.Want(s.plan(), "Running/VolSyncInProgress")
	if s.call(newStage().Fill); s.Exists(s.destination("")) {
		s.T.Fatal("the mover would write to a volume that isn't shown to be new")
	}
	var claim corev1.PersistentVolumeClaim
	s.Must(s.Client.Get(s.T.Context(), s.area.ClaimKey(s.run, s.area.Volumes[0]), &claim))
	s.Add(ct.Volume(claim.Name))
	s.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {claimRef: {uid: %s}}}`, claim.Name, claim.UID))
	s.Patch(ct.Binding(claim.Name))
	s.Want(s.call(newStage().Fill), "Running/VolSyncInProgress")
	object, err := newStage().get(s.T.Context(), s.run)
	if s.Must(err); object.Spec.Restic.DestinationPVC != claim.Name {
		s.T.Fatalf("the mover writes to claim %s", object.Spec.Restic.DestinationPVC)
	}
	s.Want(s.call(newStage().Fill), "Running/VolSyncInProgress")
}

func TestPlanRefusals(t *testing.T) {
	w := newWorld(t, data)
	w.Want(w.stage("").plan(), "Failed/RepositoryNotFound")

	for more, want := range map[string]string{", pvc: logs": "is of claim data, not of logs", ", pvc: logs, previous: 1": "not known to hold claim logs"} {
		w := newWorld(t, data, secret, ct.Claim("logs", ct.Release("app")))
		w.backUp("a", ", pvc: data")
		w.Want(w.stage(more).plan(), "Failed/BackupNotUsable: "+want)
	}
}

func TestFillSaysWhichBackupItRestored(t *testing.T) {
	// The newest Backup's snapshot may have been forgotten.
	for logs, want := range map[string]string{restoring("b", time.Hour): "2.0.0", restoring("a", 0): "1.0.0", restoring("foreign", -time.Hour): ""} {
		w := newWorld(t, data, web, secret)
		w.backUp("a", "")
		w.Patch(strings.Replace(ct.Instance("app"), "1.0.0", "2.0.0", 1))
		w.backUp("b", "")
		s := w.stage("")
		s.startMover()
		if got := s.contents(); got.Origin.ChartVersion != "2.0.0" || got.Claims[0].Name != "data" || !got.StagesBeside {
			t.Errorf("planned %+v", got)
		}
		w.Patch(s.destination(fmt.Sprintf("lastManualSync: %q, latestMoverStatus: {logs: %q}", s.run.Operation.UID, logs)))
		w.Want(s.call(newStage().Fill), "Succeeded/VolSyncSucceeded")
		if got := s.contents().Origin.ChartVersion; got != want {
			t.Errorf("after %q the chart version is %q, want %q", logs, got, want)
		}
	}
}

func TestFillFailsAndIsDismantled(t *testing.T) {
	s := newWorld(t, data, secret).stage("")
	s.startMover()
	s.Patch(s.destination("latestMoverStatus: {result: Failed}"))
	s.Want(s.call(newStage().Fill), "Failed/VolSyncFailed")
	s.Want(s.call(newStage().Dismantle), "Running/VolSyncStopping")
	s.Want(s.call(newStage().Fill), "Failed/ExternalDeletion")
	s.Unserved = groupVersion.Group
	s.Want(s.call(newStage().Dismantle), "Succeeded/VolSyncStopped")
}
