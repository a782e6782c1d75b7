package plugin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestATenantSeesAFailedSoakAndItsRollback(t *testing.T) {
	w := newFleetWorld(t)
	w.tenant("a", `{}`)
	upgrade := w.operation(`{metadata: {namespace: a, name: up, uid: u, annotations: {ops.vworkspace.io/soak-failed: ` + hostile + `}},
		spec: {type: Upgrade, targetRef: {name: app}}, status: {phase: Succeeded}}`)
	back := lay(t, fleet.RollbackFor(w.fleet(`{}`), upgrade, 1), `status: {phase: Succeeded}`)
	w.put("operations", back)
	for _, line := range []string{"history app -n a", "history -A", "status app -n a"} {
		output := w.run(line, 0, "SoakFailed", "up: bad forged", back.Name+": A rollback of up, which failed its soak. It restores no data.")
		if strings.Count(output, "Succeeded") != 1 {
			t.Errorf("%s: want only the rollback to have succeeded:\n%s", line, output)
		}
	}
}

func TestARunThatMissedInstancesGetsNoTick(t *testing.T) {
	w := newFleetWorld(t)
	ended := func(kind string, skipped int, reasons ...string) {
		fleetOp := w.fleet(fmt.Sprintf(`{spec: {schedule: "@daily", operation: {type: %s}},
			status: {phase: Succeeded, run: {number: 2}, counts: {total: %d, skipped: %[2]d}}}`, kind, skipped))
		for i, reason := range reasons {
			fleetOp.Status.Skips = append(fleetOp.Status.Skips,
				opsv1alpha1.FleetInstance{Namespace: fmt.Sprint("t", i), Name: "app", Reason: reason, Message: fmt.Sprint("Operation old-", i)})
		}
	}
	const unfinished = fleet.SkipOperationUnfinished
	for _, line := range []string{"fleet status", "fleet status fix", "fleet status fix --wait --timeout 1m"} {
		ended("Backup", 3, unfinished, fleet.SkipBeingDeleted, unfinished)
		w.run(line, 0, "Succeeded (2 missed)", "2 instances whose Operation from an earlier run had not finished", "old-0", "old-2")
		ended("Backup", 60, unfinished)
		w.run(line, 0, "Succeeded (at least 1 missed)", "at least 1 instance whose")
		ended("Backup", 1, fleet.SkipCancelled)
		w.run(line, 0, "Succeeded (1 not backed up)")
	}
	ended("Backup", 6, unfinished, unfinished, unfinished, unfinished, unfinished, unfinished)
	w.run("fleet status", 0, "old-4 For more: kubectl vworkspace fleet status fix")
	w.run("fleet status fix", 0, "State: ! Succeeded (6 missed)", "old-5")
	ended("Upgrade", 1, fleet.SkipUpToDate)
	w.run("fleet status fix", 0, "State: ✔ Succeeded Progress:")
}

func TestFleetBackupWarnsOfVolumes(t *testing.T) {
	w := newFleetWorld(t)
	w.tenant("a", `{}`)
	w.put("operationtemplates", lay(t, &opsv1alpha1.OperationTemplate{}, `{metadata: {name: bare},
		spec: {type: Backup, engine: velero, parameters: {snapshotVolumes: false}}}`))
	const noData, notOffsite = "no volume data will be taken", "not off-site"
	for flags, want := range map[string]string{
		"":                         notOffsite,
		"--engine snapshot":        notOffsite,
		"-p snapshotVolumes=false": noData,
		"--template bare":          noData,
		"--engine volsync":         "",
		"-p snapshotMoveData=true": "",
		"-p snapshotVolumes=false -p defaultVolumesToFsBackup=true": "",
	} {
		_, printed := runForBoth(t, w, strings.NewReader(""), "fleet backup --name b --dry-run=server "+flags, 0)
		if !strings.Contains(printed, want) || strings.Contains(printed, "Warning") != (want != "") {
			t.Errorf("%s: want the warning %q in:\n%s", flags, want, printed)
		}
	}
	w.fleet(`spec: {approvals: {required: true}, operation: {type: Backup}}`)
	w.run("approve fleetop/fix --yes", 0, notOffsite)
}
