//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (d dataTenant) upgradeTo(version, guard string) *opsv1alpha1.Operation {
	d.t.Helper()
	d.Helm(d.t, "push", "--plain-http", string(d.Chart(d.t, "notes", version)), d.ChartRegistry()+"/"+d.namespace)
	d.kubectl("annotate", "--overwrite", "applicationinstance/blog", "ops.vworkspace.io/upgrade=helm")
	return d.submit(d.operation(opsv1alpha1.TypeUpgrade, fmt.Sprintf("{targetVersion: %s, %s}", version, guard)))
}

func (d dataTenant) wantVersion(version string) {
	d.t.Helper()
	instance := d.Instance(d.namespace, "blog")
	d.AwaitCondition(d.t, instance, "Ready", metav1.ConditionTrue, "")
	if instance.Spec.Chart.Version != version || instance.Status.DeployedVersion != version {
		d.t.Fatalf("asked for %s and running %s, want %s", instance.Spec.Chart.Version, instance.Status.DeployedVersion, version)
	}
}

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

			d.ends(d.upgradeTo("2.0.0", "onFailure: RollbackAndRestore"), "Failed/HelmUpgradeFailed: has put its data back")
			d.wantVersion("1.0.0")
			d.wantRead("precious", blogWeb, blogDB)
			d.wantOnVolume(old[0], "damaged")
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
