package inplace_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
)

// breakable returns a world in which each step but the last can be made to fail.
func (r *restore) breakable(name string) stepstest.World {
	world := r.world(name)
	refusing := func(step, verb, name string) func() {
		return func() {
			r.refuseDuring(step, func(tried string, object client.Object) bool { return tried == verb && object.GetName() == name })
		}
	}
	world.Breaks = map[string]func(){
		"StagingVolumes":    func() { r.isDoomed = true },
		"ReservingVolumes":  refusing("ReservingVolumes", "delete", "vworkspace-staging-"+string(r.op.Operation.UID)),
		"SuspendingRelease": refusing("SuspendingRelease", "try", webClaim),
		"RetainingVolumes":  refusing("RetainingVolumes", "patch", r.claim(webClaim).Spec.VolumeName),
		"StoppingWorkloads": refusing("StoppingWorkloads", "patch", "db"),
		"SwappingVolumes":   refusing("SwappingVolumes", "create", webClaim),
		"StartingWorkloads": refusing("StartingWorkloads", "patch", "db"),
		"ResumingRelease":   nil,
	}
	return world
}

func moverWorld(t *testing.T) stepstest.World {
	return newRestore(t, byMover).breakable("back")
}

func TestEveryStep(t *testing.T) {
	t.Parallel()
	stepstest.EveryStep(t, moverWorld)
}

func TestCheckpointsAreAsReleased(t *testing.T) {
	stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v2", moverWorld)
}

func TestSnapshotsAreStagedThroughACrashAndACancelAtEveryTurn(t *testing.T) {
	t.Parallel()
	for turn := 0; ; turn++ {
		r := newRestore(t, bySnapshot).begin()
		for range turn {
			r.driver.Turn()
		}
		if r.step() == "SuspendingRelease" {
			r.ends(restored)
			return
		}
		r.driver.Crash()
		r.driver.Cancel()
		r.endsWithoutDowntime(undone)
	}
}

func TestApplicationRunsUntilTheVolumesAreFilled(t *testing.T) {
	for _, b := range allBackends {
		r := newRestore(t, b).begin().reach("StoppingWorkloads")
		volumes, err := staging.Staged(t.Context(), r.op.Run)
		r.Must(err)
		for _, claim := range both {
			if got := r.data[directoryOf(volumes[claim])]; got != backedUp+claim || r.hasBeenDown {
				t.Errorf("the new volume of %s holds %q, and the application has been down: %t", claim, got, r.hasBeenDown)
			}
		}
		r.ends(restored)
		// Each old volume has the name of its claim.
		if !slices.Equal(r.retained(), both) {
			t.Errorf("retained %v, want %v", r.retained(), both)
		}
	}
}

func TestEngineThatFailsCostsNoDowntime(t *testing.T) {
	r := newRestore(t, byMover)
	r.isDoomed = true
	r.begin().endsWithoutDowntime("Failed/MoverFailed: the repository is damaged. The application is on the data that it had")
}

func TestUndoRunsToItsEndWithoutTheEngine(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("StartingWorkloads")
	r.isEngineRemoved = true
	r.driver.Cancel()
	r.ends(undone)
}

func TestLateCancelSaysWhenAWorkloadIsNotReady(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("ResumingRelease")
	r.crashing = true
	r.tick()
	r.driver.Cancel()
	r.ends("Succeeded/RestoredButNotReady: not ready yet: Deployment web")
}

func TestRolledBackInstanceIsNotWaitedFor(t *testing.T) {
	r := newRestore(t, byMover).begin()
	r.readyAtRest = `status: "False", reason: RolledBack`
	r.ends(restored + ": still rolled back")
}

func TestApplicationThatFailsOnTheBackupGoesBackAtTheTimeout(t *testing.T) {
	r := newRestore(t, byMover).begin()
	r.crashing = true
	r.reach("StartingWorkloads").linger(10)
	r.Want(r.driver.Result, "Running/StartingWorkloads: Deployment web")
	r.driver.TimeOut()
	r.ends("Stopped/RestoreUndone: Not ready on the restored data: Deployment web")
	r.Want(r.driver.Result, "Stopped/RestoreUndone: what was written during the restore is on pvc-")
}

func TestWayBackOutlastsAnyRefusal(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("StartingWorkloads")
	r.refuse = func(verb string, object client.Object) error {
		if verb == "create" && object.GetName() == webClaim {
			return apierrors.NewForbidden(corev1.Resource("claims"), webClaim, errors.New("exceeded quota: storage"))
		}
		return nil
	}
	r.driver.Cancel()
	r.linger(10)
	r.driver.Clock.SetTime(r.driver.Clock.Now().Add(24 * time.Hour))
	r.linger(3)
	r.Want(r.driver.Result, "Running/RebindingVolumes: exceeded quota: storage")
	r.refuse = nil
	r.ends(undone)
}

// Stop gets no target once the instance is gone.
func TestRestoreIsUndoneWithoutItsTarget(t *testing.T) {
	for _, step := range []string{"StagingVolumes", "SuspendingRelease", "SwappingVolumes", "StartingWorkloads"} {
		r := newRestore(t, byMover).begin().reach(step)
		r.op.Target = nil
		result := r.op.Stop()
		for turn := 0; result.Outcome == engines.Running && turn < 100; turn++ {
			r.tick()
			result = r.op.Stop()
		}
		r.Want(result, "Stopped/"+result.Reason+": on the data that it had")
		r.wantRunning(current)
		r.wantNothingStaged()
	}
}

func TestDeletedNamespaceEndsTheWayBack(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("SwappingVolumes")
	r.linger(2)
	r.Remove(ct.NamespaceObject(ct.Namespace))
	r.refuse = func(verb string, object client.Object) error {
		if verb == "create" {
			t.Fatalf("%s is created in a namespace that is gone", object.GetName())
		}
		return nil
	}
	r.driver.Verify = func(engines.Result) { r.wantNothingStaged() }
	r.driver.Cancel()
	r.ends("Stopped/: ")
	if !slices.Equal(r.retained(), both) {
		t.Errorf("retained %v, want %v", r.retained(), both)
	}
}

// A restored store has a checkpoint from before the swap, of an Operation that the server has ended.
func TestCutOffRestoreHoldsTheReleaseUntilTheClaimsAreBack(t *testing.T) {
	r := newRestore(t, byMover).begin()
	stale := r.op.Operation.Status.Checkpoint
	r.reach("SwappingVolumes").linger(1)
	r.tick()
	r.op.Operation.Status.Checkpoint = stale
	for _, name := range both {
		r.Want(r.op.Cleanup(), "Running/ClaimsMissing: claim "+name+" is bound to its data again, which is on volume "+name)
		if r.tick(); !get[helmv2.HelmRelease](r.cluster, ct.Namespace, "app").Spec.Suspend {
			t.Fatal("the release was resumed without its claims")
		}
		r.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {claimRef: {uid: null}}}`, name))
		r.Add(ct.PendingClaim(name, ""))
		r.tick()
		r.tick()
	}
	for r.op.Cleanup().Outcome == engines.Running {
		if !r.tick() {
			t.Fatal("the clean-up is stuck")
		}
	}
	r.wantNothingStaged()
	if holder := flux.HeldBy(get[helmv2.HelmRelease](r.cluster, ct.Namespace, "app")); holder != "" {
		t.Errorf("the release is still held by %s", holder)
	}
	// The instance controller starts a workload that is marked so.
	if !workloads.WasStopped(get[appsv1.Deployment](r.cluster, ct.Namespace, "web")) {
		t.Error("nothing says that the Deployment is to be started again")
	}
}
