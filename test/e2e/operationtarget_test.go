//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// editBlog merges JSON into the instance's spec.
func (d dataTenant) editBlog(spec string) {
	d.t.Helper()
	d.kubectl("patch", "applicationinstance/blog", "--type=merge", `--patch={"spec":`+spec+`}`)
}

// installAwkwardBlog installs the awkward chart, which an Operation may upgrade, and then shortens Helm's patience.
func (d dataTenant) installAwkwardBlog(wait bool) {
	d.t.Helper()
	instance := d.Instance(d.namespace, "blog")
	instance.Annotations = d.capabilities()
	instance.Annotations["ops.vworkspace.io/upgrade"] = "helm"
	instance.Spec.AppRef.CatalogID, instance.Spec.Chart.Name = cluster.AwkwardChart, cluster.AwkwardChart
	instance.Spec.Values.Inline = podruntest.Raw(d.t, "{}")
	d.Create(d.t, instance)
	d.wantVersion(cluster.SampleVersion)
	d.editBlog(fmt.Sprintf(`{"release":{"timeout":"30s","wait":%t}}`, wait))
	d.wantVersion(cluster.SampleVersion)
}

func TestStoppedInstanceIsBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	for _, m := range few(bySnapshot, byVelero.with("", ""), byVolSync) {
		t.Run(string(m.engine), func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, m.engine)
			d.createRepository()
			d.install("statefulSet: false", "blog")
			d.write("A", blogWeb)
			d.editBlog(`{"stopped":true}`)
			d.ends(d.backup("nightly", m.backup), backupSucceeds[m.engine])
			d.editBlog(`{"stopped":false}`)
			d.write("B", blogWeb)

			d.editBlog(`{"stopped":true}`)
			d.ends(d.inPlace(m.restore), "Succeeded/RestoredInPlace: stays stopped")
			instance := d.Instance(d.namespace, "blog")
			d.Await(t, instance, func() error {
				if instance.Status.Health != appsv1alpha1.HealthStopped {
					return fmt.Errorf("it is %s", instance.Status.Health)
				}
				return nil
			})
			d.editBlog(`{"stopped":false}`)
			d.wantRead("A", blogWeb)
		})
	}
}

func TestFileBackupWaitsForAStoppedInstance(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.install("statefulSet: false", "blog")
	d.write("A", blogWeb)
	d.editBlog(`{"stopped":true}`)
	backup := d.backup("nightly", byVelero.backup)
	d.wantCondition(backup, "Blocked", opsv1alpha1.ReasonTargetStopped, "spec.stopped")
	d.kubectl("wait", "applicationinstance/blog", "--for=jsonpath={.status.health}=Stopped", "--timeout=2m")
	d.editBlog(`{"stopped":false}`)
	d.ends(backup, veleroBackedUp)
}

func TestRolledBackInstanceIsBackedUp(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.installAwkwardBlog(true)
	d.editBlog(fmt.Sprintf(`{"chart":{"version":%q},"values":{"inline":{"hooks":{"fail":["pre-upgrade"]}}}}`, cluster.SampleNewVersion))
	d.AwaitCondition(t, d.Instance(d.namespace, "blog"), "Ready", metav1.ConditionFalse, appsv1alpha1.ReasonRolledBack)
	backup := d.ends(d.backup("nightly", ""), backupSucceeds[d.engine])
	record := d.kubectl("get", "volumesnapshot", backup.Status.Outputs["volumeSnapshotName"], "--output=jsonpath={.metadata.annotations}")
	harness.WantText(t, strings.ReplaceAll(record, `\`, ""), fmt.Sprintf(`"chartVersion":%q`, cluster.SampleVersion))
}

func TestGuardedUpgradeThatHelmDoesNotWaitFor(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.installAwkwardBlog(false)
	upgrade := d.submit(d.operation(opsv1alpha1.TypeUpgrade, "{valuesPatch: {deployment: {crash: true}}, onFailure: RollbackAndRestore}"))
	d.ends(upgrade, "Failed/HelmUpgradeFailed: back at its former values")
	harness.WantText(t, d.AwaitCondition(t, upgrade, "Failed", metav1.ConditionTrue, "").Message,
		"spec.release.wait", "Pod blog-", "code 3", "has put its data back")
	d.wantVersion(cluster.SampleVersion)

	harness.WantText(t, d.log(d.User, upgrade), "FATAL: the configuration is broken")
	upgrader := d.UserWithRoles(t, d.namespace, "upgrader", "vworkspace:operation:upgrade")
	if _, err := d.logRequest(upgrader, upgrade, nil).DoRaw(t.Context()); !apierrors.IsForbidden(err) {
		t.Errorf("without pods/log: %v, want Forbidden", err)
	}
}
