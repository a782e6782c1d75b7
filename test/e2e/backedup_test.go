//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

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
	d.wantNothingStaged(restore)
}

// podUIDs identifies the Pods of the application's workloads.
func (d dataTenant) podUIDs() string {
	d.t.Helper()
	return d.kubectl("get", "pods", "--selector=!"+opsv1alpha1.OperationLabel, "--output=jsonpath={.items[*].metadata.uid}")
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

// method is one way to back up chart notes.
type method struct {
	engine opsv1alpha1.OperationEngine
	// backup and restore are parameters.
	values, backup, restore string
	// claims are those that one Backup holds.
	claims []string
}

var (
	bothClaims = []string{blogWebClaim, blogDBClaim}
	bySnapshot = method{engine: opsv1alpha1.EngineSnapshot, restore: "fromOperation: nightly", claims: bothClaims}
	byVelero   = method{engine: opsv1alpha1.EngineVelero, backup: "defaultVolumesToFsBackup: true", restore: "fromOperation: nightly", claims: bothClaims}
	byVolSync  = method{engine: opsv1alpha1.EngineVolSync, backup: toRepository + ", retain: {daily: 1}, pvc: " + blogWebClaim, restore: toRepository, claims: []string{blogWebClaim}}
)

var backupSucceeds = map[opsv1alpha1.OperationEngine]string{
	opsv1alpha1.EngineSnapshot: "Succeeded/VolumeSnapshotReady",
	opsv1alpha1.EngineVelero:   veleroBackedUp,
	opsv1alpha1.EngineVolSync:  "Succeeded/VolSyncSucceeded",
}

func (m method) with(values, backup string) method {
	m.values, m.backup = values, backup
	return m
}

// backedUp is a tenant whose application has written A, been backed up, and written B.
type backedUp struct {
	dataTenant
	method method
	// old is the volumes that hold B, of the claims in the backup.
	old []string
}

func newBackedUp(t *testing.T, m method) backedUp {
	d := newDataTenant(t, m.engine)
	if strings.Contains(m.values, "existingClaim") {
		d.Create(t, d.Claim(d.namespace, blogWebClaim))
	}
	d.createRepository()
	d.install(m.values, "blog")
	d.write("A", blogWeb, blogDB)
	d.ends(d.backup("nightly", m.backup), backupSucceeds[m.engine])
	d.write("B", blogWeb, blogDB)
	return backedUp{d, m, d.volumesOf(m.claims...)}
}

// wantA checks that a Restore has put the backup's data in place, and has replaced no other.
func (b backedUp) wantA(restore *opsv1alpha1.Operation) {
	b.t.Helper()
	b.wantRestored(restore, b.old)
	b.wantRead("A", blogWeb)
	if slices.Contains(b.method.claims, blogDBClaim) {
		b.wantRead("A", blogDB)
	} else {
		b.wantRead("B", blogDB)
	}
}

// wantB checks that a Restore has ended so, and has left things as they were.
func (b backedUp) wantB(restore *opsv1alpha1.Operation, ending string) {
	b.t.Helper()
	b.ends(restore, ending+": on the data that it had")
	b.wantNothingStaged(restore)
	if got := b.volumesOf(b.method.claims...); !slices.Equal(got, b.old) {
		b.t.Errorf("the claims are on %v, want %v", got, b.old)
	}
	for _, volume := range b.old {
		if policy := b.kubectl("get", "pv", volume, "--output=jsonpath={.spec.persistentVolumeReclaimPolicy}"); policy != "Delete" {
			b.t.Errorf("volume %s is left with policy %s", volume, policy)
		}
	}
	b.wantRead("B", blogWeb, blogDB)
	b.AwaitCondition(b.t, b.Instance(b.namespace, "blog"), "Suspended", metav1.ConditionFalse, "")
	b.wantVersion("1.0.0")
}
