//go:build e2e

package e2e

import (
	"strings"
	"testing"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestGuardedUpgrade(t *testing.T) {
	t.Parallel()
	// With the probe, the damage also fails Helm's rollback, and then the upgrade back to the old version.
	for _, m := range few(bySnapshot.with("probe: true", ""), byVelero) {
		t.Run(string(m.engine), func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, m.engine)
			d.install("damageAtVersion: 2.0.0, "+m.values, "blog")
			d.kubectl("patch", "applicationinstance/blog", "--type=merge", `--patch={"spec":{"release":{"timeout":"15s"}}}`)
			d.wantVersion("1.0.0")
			d.write("precious", blogWeb, blogDB)
			old := d.volumesOf(blogWebClaim)

			upgrade := d.ends(d.upgradeTo("2.0.0", "onFailure: RollbackAndRestore"), "Failed/HelmUpgradeFailed: has put its data back")
			d.wantVersion("1.0.0")
			d.wantRead("precious", blogWeb, blogDB)
			d.wantOnVolume(old[0], "damaged")
			steps := d.kubectl("get", "operation", upgrade.Name, "--output=jsonpath={range .status.steps[*]}{.name}={.state} {end}")
			if want := "BackingUp=Undone ChangingInstance=Undone AwaitingRelease=Failed"; strings.TrimSpace(steps) != want {
				t.Errorf("the steps are %s, want %s", steps, want)
			}

			// In the foreground, the garbage collector has deleted all that the Upgrade owns by the time that it is gone.
			d.kubectl("delete", "operation", upgrade.Name, "--cascade=foreground")
			for _, output := range []string{"backupOperation", "restoreOperation"} {
				if deleted := d.kubectl("get", "operation", upgrade.Status.Outputs[output], "--output=jsonpath={.metadata.deletionTimestamp}"); deleted != "" {
					t.Errorf("the %s goes with its parent", output)
				}
			}
		})
	}
}

func TestUpgradeNeverStartsWithoutItsBackup(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.install("statefulSet: false", "blog")
	d.scale(0, blogWeb)
	d.lose(blogWebClaim)
	d.ends(d.upgradeTo("1.1.0", "backupFirst: true"), "Failed/BackupFailed: "+blogWebClaim)
	d.wantVersion("1.0.0")
}
