package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (s *site) automaticUpdates(t *testing.T) {
	s.setWindows(t, time.Now().Add(12*time.Hour))
	s.awaitAvailable(t, brokenVersion)
	line := fmt.Sprintf("fleet upgrade --catalog-id %s --to latest --name updates --yes --max-parallel %d", catalogID, maxParallel())
	stages := fmt.Sprintf(" --canary-namespace-selector %s=%s --soak 1s --batches none", windowLabel, early)
	run(t, s.operator, s.plugin(line+stages, "--schedule", harness.IdleSchedule()))
	fleetOp, total := s.FleetOperation(t, "updates"), int32(len(s.windows))

	before := s.Releases(t, appName)
	s.Tick(t, fleetOp)
	canary := s.wantOnlyCanaryHarmed(t, fleetOp, before)

	// While the broken version is the newest, later ticks try it on nobody.
	before = s.Releases(t, appName)
	for range 2 {
		s.Tick(t, fleetOp)
		s.AwaitRun(t, fleetOp, opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetCounts{Total: total, Skipped: total})
	}
	wantEqual(t, "the failed versions", fleetOp.Status.FailedVersions,
		[]opsv1alpha1.FleetVersion{{CatalogID: catalogID, Version: brokenVersion}})
	s.settledAccountOf(t, fleetOp).wantEachOnce(t, []string{canary}, 1)

	s.charts.Push(t, s.Chart(t, cluster.SampleChart, mendedVersion))
	s.awaitAvailable(t, mendedVersion)
	touched := s.tenantsBut(keptInGit)
	inOpenWindow := slices.DeleteFunc(slices.Clone(touched), func(namespace string) bool { return s.windows[namespace] == late })
	waiting := len(touched) - len(inOpenWindow)
	began := time.Now()
	s.Tick(t, fleetOp)
	// At least maxParallel tenants wait for their window, so the run gets this far only if they hold no slot.
	s.AwaitRun(t, fleetOp, opsv1alpha1.FleetRunning,
		opsv1alpha1.FleetCounts{Total: total, Succeeded: int32(len(inOpenWindow)), Waiting: int32(waiting), Skipped: 1})
	t.Logf("Updated the %d tenants whose window is open in %s", len(inOpenWindow), time.Since(began).Round(time.Second))
	wantEqual(t, "Helm's releases before the late window", s.Releases(t, appName), upgraded(before, mendedVersion, inOpenWindow))
	s.awaitBlocked(t, fleetOp, opsv1alpha1.ReasonOutsideMaintenanceWindow, waiting)

	opens := time.Now().Add(5 * time.Second).Truncate(time.Minute).Add(time.Minute)
	s.setWindows(t, opens)
	s.AwaitRun(t, fleetOp, opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetCounts{Total: total, Succeeded: int32(len(touched)), Skipped: 1})
	seen := s.settledAccountOf(t, fleetOp)
	// The first canary has had two Upgrades: one to each version.
	seen.wantEachOnce(t, append(slices.Clone(touched), canary), maxParallel())
	for _, op := range seen.starts {
		if s.windows[op.Namespace] == late && op.Status.StartedAt.Time.Before(opens) {
			t.Errorf("%s was upgraded at %s, and its window opened at %s", op.Namespace, op.Status.StartedAt, opens)
		}
	}
	wantEqual(t, "Helm's releases", s.Releases(t, appName), upgraded(before, mendedVersion, touched))
}

// setWindows gives each tenant a daily window of two hours for Upgrades. The early one is open, and the late one opens at a time.
func (s *site) setWindows(t *testing.T, lateOpens time.Time) {
	var policies []opsv1alpha1.NamespacePolicy
	for _, window := range []struct {
		name  string
		opens time.Time
	}{{early, time.Now().Add(-time.Minute)}, {late, lateOpens}} {
		policies = append(policies, opsv1alpha1.NamespacePolicy{
			Name: window.name, AllowedOperationTemplates: []string{"*"},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{windowLabel: window.name}},
			MaintenanceWindows: []opsv1alpha1.MaintenanceWindow{{
				Schedule: window.opens.UTC().Format("4 15 * * *"), Duration: "2h", Types: []opsv1alpha1.OperationType{opsv1alpha1.TypeUpgrade},
			}},
		})
	}
	patch, err := json.Marshal(opsv1alpha1.Cluster{Spec: opsv1alpha1.ClusterSpec{NamespacePolicies: policies}})
	harness.Must(t, err)
	local := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "local"}}
	harness.Must(t, s.Client.Patch(t.Context(), local, client.RawPatch(types.MergePatchType, patch)))
}

// awaitAvailable waits until the controller has read the registry, and has told every tenant of its newest version.
func (s *site) awaitAvailable(t *testing.T, version string) {
	t.Helper()
	for _, namespace := range s.tenantsBut() {
		instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: appName}}
		s.Await(t, instance, func() error {
			if instance.Status.AvailableVersion != version {
				return fmt.Errorf("want %s to be available", version)
			}
			return nil
		})
	}
}

// awaitBlocked waits until a number of a FleetOperation's Operations are blocked for a reason.
func (s *site) awaitBlocked(t *testing.T, fleetOp *opsv1alpha1.FleetOperation, reason string, want int) {
	t.Helper()
	s.Eventually(t, func() error {
		reasons := map[string]int{}
		for _, op := range s.witness.accountOf(t, fleetOp).latest {
			if blocked := meta.FindStatusCondition(op.Status.Conditions, "Blocked"); blocked != nil && blocked.Status == metav1.ConditionTrue {
				reasons[blocked.Reason]++
			}
		}
		if reasons[reason] != want {
			return fmt.Errorf("the Operations are blocked by %v, want %d by %s", reasons, want, reason)
		}
		return nil
	})
}
