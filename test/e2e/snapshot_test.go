//go:build e2e

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestSnapshotBringsDataBack(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.install("", "blog")
	d.write("A", blogWeb, blogDB)

	resume := d.FailSnapshots(t, d.namespace, blogDBClaim)
	backup := d.submitExample("backup-snapshot.yaml")
	d.wantCondition(backup, "Running", "VolumeSnapshotRetrying", blogDBClaim)
	resume()
	d.ends(backup, "Succeeded/VolumeSnapshotReady: "+blogWebClaim+", "+blogDBClaim)

	d.write("B", blogWeb, blogDB)
	d.ends(d.restore("fromOperation: "+backup.Name), "Failed/ClaimExists: inPlace")
	d.wantRead("B", blogWeb, blogDB)

	d.suspend(true)
	d.scale(0, blogWeb, blogDB)
	d.lose(blogWebClaim, blogDBClaim)
	d.remove(d.ends(d.submitExample("restore-snapshot.yaml"), "Succeeded/VolumeRestored"))
	d.remove(backup)
	if left := d.kubectl("get", "volumesnapshots", "--output=name"); left != "" {
		t.Errorf("deletionPolicy Delete left %s", left)
	}
	d.scale(1, blogWeb, blogDB)
	d.suspend(false)
	d.wantRead("A", blogWeb, blogDB)
	d.AwaitCondition(t, d.Instance(d.namespace, "blog"), "Ready", metav1.ConditionTrue, "")
}

func TestSnapshotOfAClassThatWaitsForAPod(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.install("storageClass: directory-wait, statefulSet: false", "blog")
	d.write("A", blogWeb)

	resume := d.FailSnapshots(t, d.namespace, blogWebClaim)
	cancelled := d.backup("cancelled", "")
	d.wantCondition(cancelled, "Running", "VolumeSnapshotRetrying", "")
	// A snapshot that was never taken can be gone between two polls, so the test holds it.
	unfinished := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "snapshot.storage.k8s.io/v1", Kind: "VolumeSnapshot"},
		ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: cancelled.Status.Outputs["volumeSnapshotName"]},
	}
	release := d.Hold(t, unfinished)
	d.cancel(cancelled)
	d.wantCondition(cancelled, "Running", "VolumeSnapshotDeleting", unfinished.Name)
	resume()
	release()
	d.AwaitCondition(t, cancelled, "Cancelled", metav1.ConditionTrue, "")

	backup := d.ends(d.submitExample("backup-snapshot.yaml"), "Succeeded/VolumeSnapshotReady")
	snapshot := backup.Status.Outputs["volumeSnapshotName"]
	if all := strings.Fields(d.kubectl("get", "volumesnapshots", "--output=name")); len(all) != 1 {
		t.Errorf("want only %s, got %v", snapshot, all)
	}
	d.write("B", blogWeb)
	d.ends(d.restore("pvc: copy, volumeSnapshotName: "+snapshot), "Succeeded/AwaitingConsumer: copy")

	// The snapshot must stay until the copy has been filled from it.
	harness.Must(t, d.Client.Delete(t.Context(), backup))
	d.wantInClaim("copy", "A of "+blogWeb)
	d.AwaitGone(t, backup)
}
