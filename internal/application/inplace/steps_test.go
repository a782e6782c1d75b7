package inplace_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

// eachWay runs a test for each engine, with a controller that lives and with one that is killed after each write.
func eachWay(t *testing.T, test func(t *testing.T, begin func(*testing.T) *restore)) {
	for _, b := range allBackends {
		for _, killed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/killed=%t", b.name, killed), func(t *testing.T) {
				t.Parallel()
				test(t, func(t *testing.T) *restore {
					r := newRestore(t, b).begin()
					r.killed = killed
					return r
				})
			})
		}
	}
}

func TestRestoreTakesEveryStep(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		for _, step := range []string{
			"SuspendingRelease", "RetainingVolumes", "StoppingWorkloads", "DeletingClaims", "StartingRestore",
			"RestoringVolumes", "RemovingHelpers", "StartingWorkloads", "ResumingRelease",
		} {
			r.reach(step)
		}
		if got, all := r.result.Progress, int64(len(r.claims)); got == nil || got.Completed != all || got.Total != all {
			t.Errorf("progress is %v with all %d claims filled", got, all)
		}
		r.ends(restored)
		// Each old volume has the name of its claim.
		if !slices.Equal(r.retained(), r.claims) {
			t.Errorf("retained %v, want %v", r.retained(), r.claims)
		}
	})
}

// kubectl vworkspace --wait prints the message alone.
func TestEachStepHasItsOwnMessage(t *testing.T) {
	r := newRestore(t, allBackends[0]).begin()
	steps := map[string]string{}
	r.until(func() bool {
		step := r.step()
		if other, said := steps[r.result.Message]; said && other != step || r.result.Message == "" {
			t.Errorf("step %s says %q, as did step %q", step, r.result.Message, other)
		}
		steps[r.result.Message] = step
		r.cancelled = r.cancelled || step == "StartingWorkloads"
		return false
	})
	r.ends(undone)
}

func TestCancelAtEveryTurn(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		for turn := range begin(t).ends(restored) {
			t.Run(fmt.Sprint(turn), func(t *testing.T) {
				r := begin(t)
				r.take(turn)
				r.cancelled = true
				if r.step() == "ResumingRelease" {
					// It is too late to turn back, and the instance isn't waited for.
					r.ends(restored)
					return
				}
				r.ends(undone)
				for _, name := range both {
					if policy := r.volume(name).Spec.PersistentVolumeReclaimPolicy; policy != corev1.PersistentVolumeReclaimDelete {
						t.Errorf("volume %s is left with policy %s", name, policy)
					}
				}
			})
		}
	})
}

func TestLateCancelSaysWhenAWorkloadIsNotReady(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		r.reach("ResumingRelease")
		r.crashing, r.cancelled = true, true
		r.tick()
		r.until(func() bool { return false })
		r.Want(r.result, "Succeeded/RestoredButNotReady: not ready yet: Deployment web")
	})
}

func TestRolledBackInstanceIsNotWaitedFor(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		r.readyAtRest = `status: "False", reason: RolledBack`
		r.ends(restored + ": still rolled back")
	})
}

func TestEngineFails(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		r.doomed = true
		for _, step := range []string{"StoppingRestore", "RemovingNewClaims", "RebindingVolumes", "RestartingWorkloads"} {
			r.reach(step)
		}
		// A cancellation neither interrupts the way back nor hides its cause.
		r.cancelled = true
		r.ends(r.failure + ": on the data that it had")
	})
}

func TestApplicationThatFailsOnTheBackupGoesBackAtTheTimeout(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		r.crashing = true
		r.reach("StartingWorkloads")
		r.take(20)
		r.Want(r.result, "Running/StartingWorkloads: Deployment web")
		r.cancelled = true
		r.ends("Stopped/RestoreUndone: what was written during the restore is on")
	})
}

func TestClassThatWaitsForAPod(t *testing.T) {
	lazy := func(t *testing.T) *restore {
		r := newRestore(t, bySnapshot)
		r.lazy = true
		r.Add(ct.LazyClass)
		return r
	}
	for turn := range lazy(t).begin().ends(restored) {
		r := lazy(t).begin()
		if r.take(turn); r.step() != "ResumingRelease" {
			r.cancelled = true
			r.ends(undone)
		}
	}

	r := lazy(t)
	r.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}}}`)
	r.begin().until(func() bool { return false })
	r.Want(r.result, restored+": claim data-db-0 gets its data when a Pod first uses it")
}

// Stop gets no target once the instance is gone, even if the engine has restored the data by then.
func TestRestoreIsUndoneWithoutItsTarget(t *testing.T) {
	for _, b := range allBackends {
		for _, step := range []string{"SuspendingRelease", "RestoringVolumes", "StartingWorkloads"} {
			t.Run(b.name+"/"+step, func(t *testing.T) {
				r := newRestore(t, b).begin()
				r.reach(step)
				r.cancelled, r.targetGone = true, true
				r.ends(undone)
			})
		}
	}
}
