package inplace_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
)

// The steps of the first release, in order.
var (
	formerSteps = []string{
		"SuspendingRelease", "RetainingVolumes", "StoppingWorkloads", "DeletingClaims", "StartingRestore",
		"RestoringVolumes", "RemovingHelpers", "StartingWorkloads", "ResumingRelease",
	}
	formerWayBack = []string{"StoppingRestore", "RemovingNewClaims", "RebindingVolumes", "RestartingWorkloads"}
)

// takeFormerStep changes the cluster as the first release did in one step.
func (r *restore) takeFormerStep(step string, replaced []string) {
	for _, name := range replaced {
		switch claim := r.claim(name); step {
		case "RetainingVolumes":
			r.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, spec: {persistentVolumeReclaimPolicy: Retain}, metadata: {name: %s,
  labels: {ops.vworkspace.io/retained-from: tenant}, annotations: {ops.vworkspace.io/retained-by: back}}}`, name))
		case "DeletingClaims", "RemovingNewClaims":
			r.Must(r.Client.Delete(r.T.Context(), claim))
		case "StartingRestore":
			r.Must(r.Client.Create(r.T.Context(), r.contents.Claims[slices.Index(both, name)].New(ct.Namespace, name, r.op.Labels())))
			r.tick()
			r.data[r.directory(r.claim(name))], r.isFormerEngineAtWork = partial+name, true
		case "RestoringVolumes":
			r.data[r.directory(claim)], r.isFormerEngineAtWork = backedUp+name, false
		case "RebindingVolumes":
			r.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {claimRef: {uid: null}}}`, name))
			r.Must(r.Client.Create(r.T.Context(), r.contents.Claims[slices.Index(both, name)].New(ct.Namespace, name, nil)))
			r.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {volumeName: %[1]s}}`, name))
		}
	}
	scale := func(replicas int, whenScaled string) {
		r.Patch(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d}}`, replicas))
		r.Patch(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
  spec: {replicas: %d, persistentVolumeClaimRetentionPolicy: {whenScaled: %s}}}`, replicas, whenScaled))
	}
	switch step {
	case "SuspendingRelease":
		r.Patch(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, annotations: {apps.vworkspace.io/held-by: back}}}`)
	case "StoppingWorkloads":
		scale(0, "Retain")
	case "StartingWorkloads", "RestartingWorkloads":
		scale(1, "Delete")
	}
	for range 3 {
		r.tick()
	}
}

// Each fixture holds the checkpoint that the first release stored on entering each step of this same story.
func TestTakesOverWhatTheFirstReleaseLeftRunning(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"snapshot", "velero", "volsync"} {
		content, err := os.ReadFile(filepath.Join("testdata/checkpoints/v1", engine+".json"))
		if err != nil {
			t.Fatal(err)
		}
		var checkpoints map[string]runtime.RawExtension
		if err := json.Unmarshal(content, &checkpoints); err != nil || len(checkpoints) != 13 {
			t.Fatalf("%d checkpoints, want one for each of 13 steps: %v", len(checkpoints), err)
		}
		for step, checkpoint := range checkpoints {
			for _, variant := range []string{"not taken", "taken", "cancelled"} {
				t.Run(engine+"/"+step+"/"+variant, func(t *testing.T) {
					testTakeOver(t, engine, step, variant, &checkpoint)
				})
			}
		}
	}
}

func testTakeOver(t *testing.T, engine, step, variant string, checkpoint *runtime.RawExtension) {
	r := newRestore(t, byMover)
	replaced, story := both, formerSteps
	if engine == "volsync" {
		replaced = []string{webClaim}
	}
	isDoomed := slices.Contains(formerWayBack, step)
	if isDoomed {
		story = slices.Concat(formerSteps[:slices.Index(formerSteps, "RestoringVolumes")], formerWayBack)
	}
	world := r.world("back")
	taken := slices.Index(story, step)
	if variant != "not taken" {
		taken++
	}
	for _, earlier := range story[:taken] {
		r.takeFormerStep(earlier, replaced)
	}
	if engine == "volsync" {
		// It restores one claim.
		r.contents.Claims, r.restores = r.contents.Claims[1:], replaced
	}
	r.op.Operation.Status.Checkpoint = checkpoint
	r.driver = stepstest.NewDriver(t, world)
	if variant == "cancelled" {
		r.driver.Cancel()
	}
	switch {
	case isDoomed:
		r.ends("Failed/: on the data that it had")
	case variant == "cancelled" && step != "ResumingRelease":
		r.ends(undone)
	default:
		r.ends(restored)
	}
	if r.isFormerEngineAtWork {
		t.Error("the engine was not stopped")
	}
}
