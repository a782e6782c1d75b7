//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// unbound adds a claim that no class serves, and a Pod that waits for it.
func (d dataTenant) unbound(name string, labels map[string]string) {
	d.t.Helper()
	claim := d.Claim(d.namespace, name)
	claim.Labels, claim.Spec.StorageClassName = labels, new("absent")
	d.Create(d.t, claim, d.ShellPod(d.namespace, name, "true"))
}

// inVelero returns a field of each of a Backup's objects of a kind.
func (d dataTenant) inVelero(backup *opsv1alpha1.Operation, kind, path string) []string {
	d.t.Helper()
	return strings.Fields(d.Kubectl(d.t, "get", kind, "--namespace=velero", "--output=jsonpath={.items[*]"+path+"}",
		"--selector=velero.io/backup-name="+backup.Status.Outputs["backupName"]))
}

// awaitTurn waits until Velero has begun a Backup. Patience begins anew whenever its queue moves.
func (d dataTenant) awaitTurn(backup *opsv1alpha1.Operation) {
	d.t.Helper()
	d.awaitStart(backup)
	begun := backup.Status.Outputs["backupName"] + "=InProgress"
	for phases := ""; !strings.Contains(phases, begun); {
		before := phases
		d.Eventually(d.t, func() error {
			phases = d.Kubectl(d.t, "get", "backups.velero.io", "--namespace=velero",
				"--output=jsonpath={range .items[*]}{.metadata.name}={.status.phase} {end}")
			if phases == before {
				return fmt.Errorf("the queue of Velero stands still: %s", phases)
			}
			return nil
		})
	}
}

func TestVeleroBacksUpOneApplication(t *testing.T) {
	t.Parallel()
	a := awkwardTenant{newDataTenant(t, opsv1alpha1.EngineVelero)}
	a.Create(t, a.Claim(a.namespace, "existing"), a.Claim(a.namespace, "theirs"))
	a.unbound("stuck", nil)
	a.unbound("lazy", map[string]string{"app.vworkspace.io/application-instance": "blog"})
	a.install(`{claims: {existingClaim: existing, cronJob: true}, cronJob: {schedule: "0 0 1 1 *"}, passwords: {hook: true}}`)
	a.kubectl("annotate", "--overwrite", "applicationinstance/blog", "ops.vworkspace.io/backup=velero", "ops.vworkspace.io/restore=velero")
	a.write("A", awkwardWeb)
	// Velero takes no snapshot of a claim that a finished Pod names, and copies no files through that Pod.
	finished := a.ShellPod(a.namespace, "blog-cron", "printf A > /data/note")
	// Velero takes a neighbour's Pod with the claim that it shares, and then that Pod's other claims.
	neighbour := a.ShellPod(a.namespace, "theirs", untilStopped)
	neighbour.Spec.Volumes = append(neighbour.Spec.Volumes, corev1.Volume{Name: "shared", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "existing"},
	}})
	a.Create(t, finished, neighbour)
	a.Await(t, finished, func() error { return wantPhase(finished, corev1.PodSucceeded) })
	a.Await(t, neighbour, func() error { return wantPhase(neighbour, corev1.PodRunning) })

	files := a.ends(a.backup("files", "scope: Application, defaultVolumesToFsBackup: true"), veleroBackedUp+": never bound to a volume: lazy")
	a.wantVolumes(files, "2/2")
	harness.WantText(t, fmt.Sprint(files.Status.Conditions), "CACHEDIR.TAG", "a restore in place would be refused: Pod "+neighbour.Name)
	if copied := a.inVelero(files, "podvolumebackups", `.metadata.annotations.velero\.io/pvc-name`); fmt.Sprint(copied) != "[existing]" {
		t.Errorf("it copied the files of %v", copied)
	}
	snapshots := a.ends(a.backup("snapshots", "scope: Application"), veleroBackedUp)
	if taken := a.Kubectl(t, "get", "backups.velero.io", snapshots.Status.Outputs["backupName"], "--namespace=velero",
		"--output=jsonpath={.status.csiVolumeSnapshotsCompleted}"); taken != "2" {
		t.Errorf("it took %s snapshots, want 2", taken)
	}
	a.wantVolumes(a.ends(a.backup("all", ""), veleroBackedUp), "2/2")

	a.remove(neighbour)
	a.remove(finished)
	a.write("B", awkwardWeb)
	a.Shell(t, a.namespace, "blog-cron", "printf B > /data/note")
	a.ends(a.restore("fromOperation: files, inPlace: true"), "Succeeded/RestoredInPlace")
	a.wantRead("A", awkwardWeb)
	a.wantInClaim("blog-cron", "A")

	a.suspend(true)
	a.scale(0, awkwardWeb)
	a.lose("existing", "blog-cron")
	a.kubectl("delete", "secret/blog-hook")
	a.ends(a.restore("fromOperation: snapshots"), veleroRestored+": data of 2 volumes")
	a.scale(1, awkwardWeb)
	a.wantRead("A", awkwardWeb)
	a.wantInClaim("blog-cron", "A")
}

func TestVeleroNamesWhatWentWrong(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.placeholder()
	secret := func(password string) *corev1.Secret {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: "db", Labels: map[string]string{"app.vworkspace.io/application-instance": "blog"}},
			Immutable:  new(true), StringData: map[string]string{"password": password},
		}
	}
	d.Create(t, secret("former"))
	d.ends(d.backup("nightly", "scope: Application"), veleroBackedUp)
	d.remove(secret(""))
	d.Create(t, secret("present"))
	d.ends(d.restore("fromOperation: nightly"), veleroRestored+": the backup's differ: Secret db")
	d.ends(d.restore("fromOperation: nightly, existingResourcePolicy: update"), `Failed/UpdateRefused: Secret "db" is invalid`)

	claim := d.Claim(d.namespace, "data")
	claim.Labels = secret("").Labels
	pod := d.ShellPod(d.namespace, claim.Name, untilStopped)
	pod.Annotations = map[string]string{"pre.hook.backup.velero.io/command": `["sh", "-c", "exit 3"]`}
	d.Create(t, claim, pod)
	d.Await(t, pod, func() error { return wantPhase(pod, corev1.PodRunning) })
	d.ends(d.backup("hooked", "scope: Application"), "Failed/VeleroBackupPartiallyFailed: exit code 3")

	d.remove(pod)
	resume := d.FailSnapshots(t, d.namespace, claim.Name)
	defer resume()
	stuck := d.backup("stuck", "scope: Application, snapshotClassName: "+node.SnapshotClass)
	d.awaitTurn(stuck)
	d.Await(t, stuck, func() error {
		if !strings.Contains(fmt.Sprint(stuck.Status.Conditions), "the snapshot of data is being tried again") {
			return fmt.Errorf("it is %s, and names no failing snapshot", stuck.Status.Phase)
		}
		return nil
	})
	d.cancel(stuck)
	d.AwaitCondition(t, stuck, "Cancelled", metav1.ConditionTrue, "")
}

// Velero's own object is copied, so that all of its work falls into the outage.
func TestVeleroBackupOutlastsOurServer(t *testing.T) {
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.placeholder()
	name := d.ends(d.backup("nightly", ""), veleroBackedUp).Status.Outputs["backupName"]
	spec := d.Kubectl(t, "get", "backups.velero.io", name, "--namespace=velero", "--output=jsonpath={.spec}")

	d.StopComponent(t, cluster.APIServer)
	again := fmt.Sprintf(`{"apiVersion": "velero.io/v1", "kind": "Backup", "metadata": {"name": "%s-again"}, "spec": %s}`, name, spec)
	if created := d.TryKubectl(t, again, "create", "--validate=false", "--namespace=velero", "--filename=-"); created.Err != nil {
		t.Fatal(created.Err)
	}
	var phase string
	d.Eventually(t, func() error {
		phase = d.Kubectl(t, "get", "backups.velero.io", name+"-again", "--namespace=velero", "--output=jsonpath={.status.phase}")
		if phase != "Completed" && !strings.HasSuffix(phase, "Failed") {
			return fmt.Errorf("it is %q", phase)
		}
		return nil
	})
	d.StartComponent(t, cluster.APIServer)
	if phase != "Completed" {
		t.Errorf("without our server, Velero's Backup ended %s", phase)
	}
}
