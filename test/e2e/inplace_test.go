//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (d dataTenant) volumesOf(claims ...string) (volumes []string) {
	d.t.Helper()
	for _, name := range claims {
		claim := d.Claim(d.namespace, name)
		harness.Must(d.t, d.Client.Get(d.t.Context(), client.ObjectKeyFromObject(claim), claim))
		volumes = append(volumes, claim.Spec.VolumeName)
	}
	return volumes
}

// wantRestored checks, without waiting, what a Restore in place promises once it has succeeded.
func (d dataTenant) wantRestored(restore *opsv1alpha1.Operation, old []string) {
	d.t.Helper()
	d.ends(restore, "Succeeded/RestoredInPlace")
	instance := d.Instance(d.namespace, "blog")
	harness.Must(d.t, d.Client.Get(d.t.Context(), client.ObjectKeyFromObject(instance), instance))
	if conditions := instance.Status.Conditions; !meta.IsStatusConditionTrue(conditions, "Ready") || meta.IsStatusConditionTrue(conditions, "Suspended") {
		d.t.Errorf("the instance is not Ready and active: %v", conditions)
	}
	if got := strings.Split(restore.Status.Outputs["retainedVolumes"], ","); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(old))) {
		d.t.Errorf("retainedVolumes = %v, want %v", got, old)
	}
}

// wantOnVolume reads a retained volume as the manual says to.
func (d dataTenant) wantOnVolume(name, want string) {
	d.t.Helper()
	var volume corev1.PersistentVolume
	harness.Must(d.t, d.Client.Get(d.t.Context(), client.ObjectKey{Name: name}, &volume))
	claim := d.Claim(d.namespace, "replaced")
	claim.Spec.VolumeName, claim.Spec.StorageClassName, claim.Spec.Resources.Requests = name, &volume.Spec.StorageClassName, volume.Spec.Capacity
	d.kubectl("patch", "pv", name, `--patch={"spec":{"claimRef":{"name":"replaced","uid":null}}}`)
	d.Create(d.t, claim)
	d.wantInClaim(claim.Name, want)
}

// inPlace starts a Restore in place, after a dry run that must list these workloads and claims.
func (d dataTenant) inPlace(parameters string, listed ...string) *opsv1alpha1.Operation {
	d.t.Helper()
	manifest := `{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: preview},
  spec: {type: Restore, targetRef: {name: blog}, parameters: {inPlace: true, ` + parameters + `}}}`
	if len(listed) > 0 {
		result := d.TryKubectl(d.t, "---\n"+manifest, "--namespace", d.namespace, "create", "--dry-run=server", "--filename=-")
		harness.Must(d.t, result.Err)
		for _, name := range listed {
			if !strings.Contains(result.Stderr, name+" will be") {
				d.t.Errorf("the dry run does not list %s:\n%s", name, result.Stderr)
			}
		}
	}
	return d.restore("inPlace: true, " + parameters)
}

func TestInPlace(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		engine                 opsv1alpha1.OperationEngine
		values, backup, backed string
	}{
		"snapshot":               {opsv1alpha1.EngineSnapshot, "storageClass: directory-wait", "", "VolumeSnapshotReady"},
		"velero files":           {opsv1alpha1.EngineVelero, "", "defaultVolumesToFsBackup: true", "VeleroBackupSucceeded"},
		"velero snapshots":       {opsv1alpha1.EngineVelero, "", "", "VeleroBackupSucceeded"},
		"velero moved snapshots": {opsv1alpha1.EngineVelero, "storageClass: directory-wait", "snapshotMoveData: true", "VeleroBackupSucceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, test.engine)
			d.install(test.values, "blog")
			d.write("A", blogWeb, blogDB)
			d.ends(d.backup("nightly", test.backup), "Succeeded/"+test.backed)
			d.write("B", blogWeb, blogDB)
			// A Pod that has ended, as a hook's has, still holds its claim.
			holder := d.ShellPod(d.namespace, blogWebClaim, "touch /data/newer")
			d.Create(t, holder)
			d.Await(t, holder, func() error { return wantPhase(holder, corev1.PodSucceeded) })
			old := d.volumesOf(blogWebClaim, blogDBClaim)

			restore := d.inPlace("fromOperation: nightly", "Deployment blog", "StatefulSet blog-db", "claim "+blogWebClaim, "claim "+blogDBClaim)
			d.wantRestored(restore, old)
			d.wantRead("A", blogWeb, blogDB)
			if files := d.exec(blogWeb, "ls /data"); files != "note\n" {
				t.Errorf("the volume holds %q, want only the note", files)
			}
			d.remove(restore)
			d.wantOnVolume(old[0], "B of "+blogWeb)
		})
	}
}

func wantPhase(pod *corev1.Pod, want corev1.PodPhase) error {
	if pod.Status.Phase != want {
		return fmt.Errorf("it is %s", pod.Status.Phase)
	}
	return nil
}
