package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestEachTickTakesInNewInstancesAndSkipsUnfinishedOnes(t *testing.T) {
	w := newWorld(t, 2, backup+hourly)
	w.settle()
	w.want("Pending")
	w.tick()
	w.addTenant("t02")
	w.succeed(w.unfinished("t01"))
	w.settle()
	w.want("1 Running rest succeeded=1 waiting=1")
	w.tick()
	w.want("2 Running rest skipped=1 waiting=2")
	w.wantListed(w.fleet().Status.Skips, "t00", fleetpolicy.SkipOperationUnfinished)
	w.wantUnfinished("t00", "t01", "t02")
}

func TestATickWaitsForTheRunsInstances(t *testing.T) {
	w := newWorld(t, 3, backup+hourly+"maxParallel: 1")
	w.tick()
	w.tick()
	if w.want("1 Running rest waiting=3"); w.fleet().Status.NextScheduleTime.After(w.clock.Now()) {
		t.Error("the tick is no longer owed")
	}
	w.drain()
	w.want("2 Succeeded rest succeeded=3")
}

func TestOneInstancesLastingErrorStopsNoSchedule(t *testing.T) {
	w := newWorld(t, 2, backup+hourly)
	w.refusals["t00"] = errOutage
	for range 2 {
		w.step(time.Hour)
		for range 3 {
			w.catchUp()
			_ = w.pass()
		}
		w.succeed(w.unfinished("t01"))
	}
	w.want("2 Running rest waiting=2 (CreationFailing)")
}

func TestTicks(t *testing.T) {
	w := newWorld(t, 1, backup+hourly)
	w.tick()
	w.drain()
	w.step(-10 * time.Minute)
	w.settle()
	w.tick()
	w.want("1 Succeeded rest succeeded=1")

	w.edit("suspend: true")
	w.tick()
	w.edit("suspend: false")
	w.settle()
	w.want("1 Succeeded rest succeeded=1")

	w.step(30 * time.Hour)
	w.drain()
	w.want("2 Succeeded rest succeeded=1")

	fleet := w.fleet()
	fleet.Status.NextScheduleTime = fleet.Status.LastScheduleTime
	w.put(fleet)
	w.drain()
	w.want("3 Succeeded rest succeeded=1")

	const year = 365 * 24 * time.Hour
	w.step(year)
	w.drain()
	w.step(-year)
	w.settle()
	w.tick()
	w.want("5 Running rest waiting=1")
}

func TestAVersionThatHaltedARunIsNeverTriedAgain(t *testing.T) {
	w := newWorld(t, 3, latest+hourly+"stages: [{name: canary, count: 2}]")
	w.publish("2.0.0")
	w.tick()
	w.fail(w.unfinished("t00"))
	w.tick()
	w.want("2 Succeeded rest skipped=3")
	w.wantUnfinished()
	w.wantListed(w.fleet().Status.Skips, "t02", fleetpolicy.SkipVersionHasFailed, "2.0.0")

	w.publish("2.0.1")
	w.tick()
	w.drain()
	w.want("3 Succeeded rest succeeded=3")
}

func TestAFailedBackupSpeaksAgainstNoVersion(t *testing.T) {
	w := newWorld(t, 2, latest+hourly+canary)
	w.publish("2.0.0")
	w.tick()
	w.end(w.unfinished("t00"), opsv1alpha1.PhaseFailed, "BackupFailed")
	w.tick()
	w.want("2 Running canary waiting=2")
}

func TestAVersionThatAppearsInMidRunGetsItsOwnCanary(t *testing.T) {
	w := newWorld(t, 3, latest+hourly+canary)
	w.publish("2.0.0")
	w.tick()
	w.drain()
	w.publish("3.0.0")
	w.wait(6 * time.Minute)
	w.want("1 Succeeded rest skipped=2 succeeded=1")
	w.wantListed(w.fleet().Status.Skips, "t01", fleetpolicy.SkipVersionUntried, "3.0.0")
	w.tick()
	w.want("2 Running canary waiting=3")
}

func TestATickWaitsForASoak(t *testing.T) {
	w := newWorld(t, 1, latest+hourly+canary)
	w.publish("2.0.0")
	w.tick()
	w.tick()
	w.drain()
	w.want("1 Running canary succeeded=1 (Soaking)")
	w.setHealth("t00", appsv1alpha1.HealthDown)
	w.drain()
	w.want("2 Succeeded rest skipped=1")
	if version := w.instance("t00").Spec.Chart.Version; version != "1.0.0" {
		t.Errorf("the canary is at %s", version)
	}
}

func TestMaxFailuresHoldsForUpgradesThatOutliveTheirRun(t *testing.T) {
	w := newWorld(t, 3, latest+hourly)
	w.publish("2.0.0")
	w.tick()
	for _, op := range w.operations() {
		w.block(op, opsv1alpha1.ReasonOutsideMaintenanceWindow)
	}
	w.tick()
	w.want("2 Succeeded rest skipped=3")
	w.fail(w.unfinished("t00"))
	w.settle()
	w.wantUnfinished()
	w.tick()
	w.want("3 Succeeded rest skipped=3")
}

func TestPruningKeepsEachInstancesLastSuccessAndFailure(t *testing.T) {
	w := newWorld(t, 4, backup+hourly)
	for run := 1; run <= 4; run++ {
		w.tick()
		for _, op := range w.operations("Pending") {
			switch {
			case op.Namespace == "t01" && run > 1:
				w.fail(op)
			case op.Namespace == "t02" && run == 1:
				op.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyDelete
				w.succeed(op)
			default:
				w.succeed(op)
			}
			if op.Namespace == "t00" {
				labels := map[string]string{opsv1alpha1.ParentOperationLabel: string(op.UID)}
				w.put(&opsv1alpha1.Operation{
					ObjectMeta: metav1.ObjectMeta{Namespace: "child", Name: op.Name, Labels: labels}, Spec: op.Spec, Status: op.Status,
				})
			}
		}
		if run == 2 {
			w.remove(w.instance("t03"))
		}
	}
	w.settle()
	var got []string
	for _, op := range w.operations() {
		got = append(got, fmt.Sprintf("%s:%s", op.Namespace, op.Name[len("fleet-"):len("fleet-run1")]))
	}
	if want := []string{"child:run4", "t00:run4", "t01:run1", "t01:run4", "t02:run1", "t02:run4"}; !slices.Equal(got, want) {
		t.Errorf("the Operations are %v, want %v", got, want)
	}
}
