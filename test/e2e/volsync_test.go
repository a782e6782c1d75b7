//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const toRepository = "repository: {secretName: blog-files-restic}"

func newVolSyncTenant(t *testing.T) dataTenant {
	d := newDataTenant(t, opsv1alpha1.EngineVolSync)
	d.install("statefulSet: false", "blog")
	return d
}

func (d dataTenant) createRepository() {
	d.Create(d.t, d.repository("blog-files-restic"))
}

func (d dataTenant) repository(name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: name},
		StringData: map[string]string{"RESTIC_REPOSITORY": node.ResticRepository(d.namespace, name), "RESTIC_PASSWORD": "test"},
	}
}

func TestVolSyncBringsDataBack(t *testing.T) {
	t.Parallel()
	d := newVolSyncTenant(t)
	d.createRepository()
	d.write("A", blogWeb)
	d.ends(d.submitExample("backup-volsync.yaml"), "Succeeded/VolSyncSucceeded")
	d.write("B", blogWeb)
	// With every field that a ReplicationSource can get from us.
	d.ends(d.backup("second", toRepository+`, volumeSnapshotClassName: directory,
  retain: {hourly: 1, daily: 1, weekly: 1, monthly: 1, yearly: 1, within: 1d, last: "2"}`), "Succeeded/VolSyncSucceeded")
	d.write("C", blogWeb)

	d.ends(d.restore(toRepository), "Failed/ClaimExists: inPlace")
	d.remove(d.ends(d.submitExample("restore-volsync.yaml"), "Succeeded/VolSyncSucceeded"))
	d.wantInClaim("blog-files-earlier", "A of "+blogWeb)

	d.scale(0, blogWeb)
	d.lose(blogWebClaim)
	d.remove(d.ends(d.restore(toRepository), "Succeeded/VolSyncSucceeded: "+blogWebClaim))
	if left := d.kubectl("get", "replicationdestinations", "--output=name"); left != "" {
		t.Errorf("the deleted Restores left %s", left)
	}
	d.scale(1, blogWeb)
	d.wantRead("B", blogWeb)
}

func TestVolSyncThatMovesNoDataFails(t *testing.T) {
	t.Parallel()
	d := newVolSyncTenant(t)
	stuck := d.restore(toRepository + ", pvc: stuck")
	d.wantCondition(stuck, "Running", "VolSyncRetrying", "blog-files-restic")
	d.cancel(stuck)
	d.wantCondition(stuck, "Cancelled", "", "claim stuck was deleted")

	d.createRepository()
	d.ends(d.backup("empty", toRepository+", copyMethod: Direct, retain: {daily: 1}"), "Failed/VolumeEmpty")
	d.ends(d.restore(toRepository+`, pvc: copy, restoreAsOf: "2100-01-01T00:00:00Z"`), "Failed/NoSnapshotFound")
	d.AwaitGone(t, d.Claim(d.namespace, "copy"))
}
