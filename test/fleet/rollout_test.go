package fleet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const soak = 5 * time.Second

// maxParallel grows with the tenants, so that even a small run has enough turns for every fault.
func maxParallel() int { return min(*tenantCount/10, 10) }

func (s *site) rollOut(t *testing.T) {
	before, touched := s.Releases(t, appName), s.tenantsBut(alreadyThere, ahead, keptInGit)
	line := fmt.Sprintf("fleet upgrade --catalog-id %s --to %s --name fix --soak %s --max-parallel %d",
		catalogID, fixVersion, soak, maxParallel())
	previewed := s.preview(t, line, touched)

	began := time.Now()
	followed := make(chan harness.Result, 1)
	go func() { followed <- s.operator.Run(t, s.plugin(line+" --yes")) }()
	fleetOp := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "fix"}}
	s.Await(t, fleetOp, func() error { return nil })
	s.strike(t, fleetOp, len(touched))
	s.AwaitRun(t, fleetOp, opsv1alpha1.FleetSucceeded,
		opsv1alpha1.FleetCounts{Total: int32(len(s.windows)), Succeeded: int32(len(touched)), Skipped: 3})
	result := <-followed
	t.Logf("Rolled out to %d tenants in %s:\n%s%s", len(touched), time.Since(began).Round(time.Second), result.Stdout, result.Stderr)
	harness.Must(t, result.Err)
	harness.WantText(t, result.Stdout+result.Stderr, "Soaking (canary)", "Running (batch-1)", "Running (rest)", "ended as Succeeded")

	seen := s.settledAccountOf(t, fleetOp)
	seen.wantEachOnce(t, touched, maxParallel())
	wantEqual(t, "the most Operations at once", seen.mostRunning, maxParallel())
	wantStages(t, seen, previewed)
	wantEqual(t, "Helm's releases", s.Releases(t, appName), upgraded(before, fixVersion, touched))
}

// preview checks that a dry run names whom it touches and skips, and writes nothing. It returns each touched tenant's stage.
func (s *site) preview(t *testing.T, line string, touched []string) map[string]string {
	printed := run(t, s.operator, s.plugin(line+" --dry-run=server"))
	stages := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\S+) +\S+ +(canary|batch-\d|rest) `).FindAllStringSubmatch(printed, -1) {
		stages[match[1]] = match[2]
	}
	wantEqual(t, "whom the preview touches", slices.Sorted(maps.Keys(stages)), touched)
	for namespace, why := range map[string]string{alreadyThere: "UpToDate", ahead: "UpToDate", keptInGit: "GitOpsOwned"} {
		harness.WantText(t, regexp.MustCompile(`.*`+namespace+`.*`).FindString(printed), "skipped", why)
	}
	wantEqual(t, "what the preview says of another application", regexp.MustCompile(`.*`+bystander+`.*`).FindString(printed), "")
	wantEqual(t, "what the preview has created", s.Kubectl(t, "get", "fleetoperations,operations", "-A", "-o=name"), "")
	if t.Failed() {
		t.Logf("The preview:\n%s", printed)
	}
	return stages
}

// strike kills the controller, then the server, and then the controller beside a standby, each while Upgrades are running.
// No Lease is expired for them.
func (s *site) strike(t *testing.T, fleetOp *opsv1alpha1.FleetOperation, total int) {
	started := 0
	killMidway := func(component string, percent int) {
		// An Operation that starts after the last fault shows that the run has recovered from it.
		atLeast := max(started+1, total*percent/100)
		s.EventuallyWithin(t, 10*time.Minute, func() error {
			seen := s.witness.accountOf(t, fleetOp)
			if len(seen.starts) >= atLeast && seen.running > 0 {
				return nil
			}
			if status := s.FleetOperation(t, fleetOp.Name).Status; status.Counts.Failed > 0 || status.Phase == opsv1alpha1.FleetSucceeded {
				t.Fatalf("the run is over before %s was killed: %+v", component, status)
			}
			return fmt.Errorf("%d Operations have started, want %d", len(seen.starts), atLeast)
		})
		s.KillComponent(t, component)
		seen := s.witness.accountOf(t, fleetOp)
		started = len(seen.starts)
		t.Logf("Killed %s after %d starts, with %d running", component, started, seen.running)
	}
	killMidway(cluster.Controller, 15)
	s.StartComponent(t, cluster.Controller)

	killMidway(cluster.APIServer, 35)
	standby, err := s.Replica(cluster.Controller, "standby")
	harness.Must(t, err)
	ready := standby.Ready
	standby.Ready = nil
	s.StartComponent(t, cluster.APIServer)
	harness.Must(t, s.Processes.Start(t.Context(), standby))
	t.Cleanup(func() { harness.Must(t, s.Processes.Stop(standby.Name)) })
	s.Eventually(t, func() error { return ready(t.Context()) })

	killMidway(cluster.Controller, 60)
}

// wantStages checks that each tenant went in the stage that the preview gave it, and each stage after the soak of the one before.
func wantStages(t *testing.T, seen account, previewed map[string]string) {
	actual, lastEnd := map[string]string{}, map[string]time.Time{}
	for _, op := range seen.latest {
		stage := stageOf(op)
		actual[op.Namespace] = stage
		if op.Status.FinishedAt.After(lastEnd[stage]) {
			lastEnd[stage] = op.Status.FinishedAt.Time
		}
	}
	wantEqual(t, "the stages, beside the preview's", actual, previewed)
	wantEqual(t, "an overlap of stages", seen.overlap, "")

	var order []string
	for i, op := range seen.starts {
		if i > 0 && stageOf(seen.starts[i-1]) == stageOf(op) {
			continue
		}
		if i > 0 {
			if pause := op.Status.StartedAt.Sub(lastEnd[order[len(order)-1]]); pause < soak {
				t.Errorf("%s began %s after the stage before it, and the soak is %s", stageOf(op), pause, soak)
			}
		}
		order = append(order, stageOf(op))
	}
	wantEqual(t, "the order of the stages", order, []string{"canary", "batch-1", "batch-2", "rest"})
}

func (s *site) brokenVersion(t *testing.T) {
	before := s.Releases(t, appName)
	result := s.operator.Run(t, s.plugin("fleet upgrade --name broken --yes --timeout 10m --catalog-id "+catalogID+" --to "+brokenVersion))
	t.Logf("%s%s", result.Stdout, result.Stderr)
	if result.Err == nil {
		t.Error("the plugin reports success")
	}
	fleetOp := s.FleetOperation(t, "broken")
	canary := s.wantOnlyCanaryHarmed(t, fleetOp, before)
	harness.WantText(t, result.Stdout+result.Stderr, "Halted", canary, "HelmUpgradeFailed")

	run(t, s.operator, s.plugin("fleet cancel broken"))
	s.AwaitCondition(t, fleetOp, "Cancelled", metav1.ConditionTrue, "")
	s.settledAccountOf(t, fleetOp).wantEachOnce(t, []string{canary}, 1)
}

// wantOnlyCanaryHarmed waits until brokenVersion has halted a run, and checks that one tenant got it and is back
// on what it had. It returns that tenant.
func (s *site) wantOnlyCanaryHarmed(t *testing.T, fleetOp *opsv1alpha1.FleetOperation, before map[string]harness.Release) string {
	// A tenant on whom the version has failed before is skipped, like the one that Git owns.
	total, skipped := int32(len(s.windows)), int32(len(s.harmed)+1)
	s.AwaitRun(t, fleetOp, opsv1alpha1.FleetHalted,
		opsv1alpha1.FleetCounts{Total: total, Failed: 1, Skipped: skipped, Waiting: total - skipped - 1})
	canary := fleetOp.Status.Failures[0].Namespace
	if slices.Contains(s.harmed, canary) {
		t.Errorf("%s got %s a second time", canary, brokenVersion)
	}
	s.harmed = append(s.harmed, canary)
	s.awaitReady(t)
	s.settledAccountOf(t, fleetOp).wantEachOnce(t, []string{canary}, 1)

	after, want := s.Releases(t, appName), maps.Clone(before)
	// Helm counts each try and each rollback as a revision.
	want[canary] = harness.Release{
		Version: before[canary].Version, Status: "deployed", Revision: max(after[canary].Revision, before[canary].Revision+2),
	}
	wantEqual(t, "Helm's releases", after, want)
	rendered := s.Kubectl(t, "get", "configmap", appName, "-n", canary, "-o=jsonpath={.data.version}")
	harness.WantText(t, rendered, before[canary].Version)
	return canary
}
