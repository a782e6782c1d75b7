package fleet

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	soaking = "1 Running canary succeeded=1 waiting=2 (Soaking)"
	soaked  = "1 Running rest succeeded=1 waiting=2"
)

// newSoak returns a world whose canary t00 has been Healthy for four of its five minutes.
func newSoak(t *testing.T) *world {
	w := newWorld(t, 3, upgrade+canary)
	w.settle()
	op := w.unfinished("t00")
	op.Status.Outputs = map[string]string{outputBackup: "before"}
	w.succeed(op)
	w.wait(4 * time.Minute)
	w.want(soaking)
	return w
}

func TestAHealthyCanaryPassesItsSoak(t *testing.T) {
	w := newSoak(t)
	writes := w.requests["status"]
	w.wait(30 * time.Second)
	if w.want(soaking); w.requests["status"] != writes {
		t.Error("the status is written during a quiet soak")
	}
	w.wait(time.Minute)
	w.want(soaked)
}

func TestACrashThatComesAndGoesIsRolledBack(t *testing.T) {
	w := newSoak(t)
	w.setHealth("t00", appsv1alpha1.HealthDown)
	w.setHealth("t00", appsv1alpha1.HealthProgressing)
	w.setHealth("t00", appsv1alpha1.HealthHealthy)
	w.settle()
	w.want("1 Halted canary failed=1 waiting=2 (Halted)")
	w.restart()
	w.settle()
	w.wantUnfinished("t00")
	w.drain()
	w.wantListed(w.fleet().Status.Failures, "t00", reasonSoakFailed, "It was Down", "Backup before", "has rolled it back")
	if instance := w.instance("t00"); instance.Spec.Chart.Version != "1.0.0" || !policy.HasEverFailed(instance, "2.0.0") {
		t.Errorf("the canary is at %s, with the annotations %v", instance.Spec.Chart.Version, instance.Annotations)
	}
}

func TestTimeThatWasNotWatchedIsNoProof(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"a new process": (*world).restart,
		"an outage":     func(w *world) { w.step(10 * time.Minute) },
		"unknown health": func(w *world) {
			w.setHealth("t00", appsv1alpha1.HealthUnknown)
			w.wait(10 * time.Minute)
			w.setHealth("t00", appsv1alpha1.HealthHealthy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSoak(t)
			interrupt(w)
			w.wait(4 * time.Minute)
			w.want(soaking)
			w.wait(2 * time.Minute)
			w.want(soaked)
		})
	}
}

func TestACacheThatStandsStillIsNoProof(t *testing.T) {
	w := newSoak(t)
	w.setHealth("t00", appsv1alpha1.HealthDown)
	for range 120 {
		w.must(w.pass())
	}
	w.want(soaking)
}

func TestAStoppedCanaryIsReplaced(t *testing.T) {
	w := newSoak(t)
	w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Stopped = true })
	w.settle()
	w.want("1 Running canary succeeded=1 waiting=2")
	w.wantUnfinished("t01")
}

func TestATenantsOwnChangeIsNotRolledBack(t *testing.T) {
	w := newSoak(t)
	w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) {
		instance.Status.Revisions = append(instance.Status.Revisions, appsv1alpha1.Revision{Number: 3, Version: "2.0.0"})
		instance.Status.Health = appsv1alpha1.HealthDown
	})
	w.settle()
	w.wantUnfinished()
	w.wantListed(w.fleet().Status.Failures, "t00", reasonSoakFailed, "not rolled back", "changed since")
}

func TestARollbackThatMeetsAnErrorHoldsUpNoHaltAndIsNotForgotten(t *testing.T) {
	w := newSoak(t)
	w.edit(hourly)
	w.refusals["t00"] = errOutage
	w.setHealth("t00", appsv1alpha1.HealthDown)
	w.settle()
	w.tick()
	w.want("1 Halted canary failed=1 waiting=2 (Halted)")
	w.wantListed(w.fleet().Status.Failures, "t00", reasonSoakFailed, "an outage")
	clear(w.refusals)
	w.drain()
	if version := w.instance("t00").Spec.Chart.Version; version != "1.0.0" {
		t.Errorf("the canary is at %s", version)
	}
}

func TestACrashAfterTheHaltIsRolledBackToo(t *testing.T) {
	w := newWorld(t, 3, upgrade+"stages: [{name: canary, count: 2, soak: 5m}]")
	w.drain()
	for _, tenant := range []string{"t00", "t01"} {
		w.wait(4 * time.Minute)
		w.setHealth(tenant, appsv1alpha1.HealthDegraded)
		w.settle()
		if !fleetpolicy.IsRollback(w.unfinished(tenant)) {
			t.Fatalf("%s is not being rolled back", tenant)
		}
	}
	w.want("1 Halted canary failed=2 waiting=1 (Halted)")
}

func TestAnIllnessFromBeforeGetsTimeToPass(t *testing.T) {
	w := newWorld(t, 1, upgrade+canary)
	w.change("t00", func(instance *appsv1alpha1.ApplicationInstance) {
		instance.Status.Health = appsv1alpha1.HealthDown
		instance.Status.Conditions = []metav1.Condition{{Type: "Degraded", Status: metav1.ConditionTrue, LastTransitionTime: w.now()}}
	})
	w.drain()
	w.want("1 Running canary succeeded=1 (Soaking)")
	w.wait(2 * timeToRecover)
	if phase := w.fleet().Status.Phase; phase != opsv1alpha1.FleetHalted {
		t.Errorf("the phase is %s", phase)
	}
}
