//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const (
	veleroBackedUp = "Succeeded/VeleroBackupSucceeded"
	veleroRestored = "Succeeded/VeleroRestoreSucceeded"
)

func (d dataTenant) wantVolumes(backup *opsv1alpha1.Operation, want string) {
	d.t.Helper()
	if got := backup.Status.Outputs["volumesCaptured"] + "/" + backup.Status.Outputs["volumesExpected"]; got != want {
		d.t.Errorf("volumes = %s, want %s", got, want)
	}
}

func (d dataTenant) storedFiles(backup *opsv1alpha1.Operation) int {
	return len(d.StoredObjects(d.t, "backups/"+backup.Status.Outputs["backupName"]+"/"))
}

func (d dataTenant) wantExisting(kinds, want string) {
	d.t.Helper()
	if got := strings.TrimSpace(d.kubectl(append(strings.Fields("get --ignore-not-found --output=name"), strings.Fields(kinds)...)...)); got != want {
		d.t.Errorf("of %s there is %q, want %q", kinds, got, want)
	}
}

func TestVeleroBringsFilesBack(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.install("", "blog")
	d.write("A", blogWeb, blogDB)
	backup := d.ends(d.submitExample("backup-velero.yaml"), veleroBackedUp)
	d.wantVolumes(backup, "2/2")
	d.ends(d.restore("fromOperation: nightly"), "Failed/ClaimExists: inPlace")

	d.suspend(true)
	d.scale(0, blogWeb, blogDB)
	d.lose(blogWebClaim, blogDBClaim)
	d.kubectl("delete", "--cascade=foreground", blogWeb, blogDB)
	d.ends(d.submitExample("restore-velero.yaml"), veleroRestored+": data of 2 volumes")
	d.suspend(false)
	d.wantRead("A", blogWeb, blogDB)
	d.AwaitCondition(t, d.Instance(d.namespace, "blog"), "Ready", metav1.ConditionTrue, "")

	if d.storedFiles(backup) == 0 {
		t.Fatal("the bucket lacks the backup")
	}
	d.kubectl("patch", "operation/nightly", "--type=merge", `--patch={"spec":{"deletionPolicy":"Delete"}}`)
	d.remove(backup)
	if left := d.storedFiles(backup); left > 0 {
		t.Errorf("deletionPolicy Delete left %d files in the bucket", left)
	}
}

func TestVeleroBringsSnapshotsBackAndNothingElse(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.install("", "blog")
	d.install("statefulSet: false", "wiki")
	// Labelled as the release's own, so that no selector keeps them out.
	revoked := "role/reader rolebinding/reader networkpolicy/open limitrange/loose resourcequota/large"
	d.apply(strings.ReplaceAll(`---
{apiVersion: v1, kind: List, items: [
  {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, LABELS}},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader, LABELS},
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: former-member}]},
  {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open, LABELS}, spec: {podSelector: {}, ingress: [{}]}},
  {apiVersion: v1, kind: LimitRange, metadata: {name: loose, LABELS}, spec: {limits: []}},
  {apiVersion: v1, kind: ResourceQuota, metadata: {name: large, LABELS}}]}`, "LABELS", "labels: {helm.toolkit.fluxcd.io/name: blog}"))
	d.write("A", blogWeb, blogDB, "deployment/wiki")
	backup := d.ends(d.backup("nightly", "retention: 1h, csiSnapshotClassName: directory, storageLocation: default, snapshotVolumes: true"), veleroBackedUp)
	d.wantVolumes(backup, "2/2")
	d.write("B", "deployment/wiki")

	d.suspend(true)
	d.kubectl(append([]string{"delete", "configmap/blog", "configmap/wiki"}, strings.Fields(revoked)...)...)
	d.scale(0, blogWeb, blogDB)
	d.lose(blogWebClaim, blogDBClaim)
	d.ends(d.restore("fromOperation: nightly"), veleroRestored+": data of 2 volumes")
	d.scale(1, blogWeb, blogDB)
	d.wantRead("A", blogWeb, blogDB)
	d.wantRead("B", "deployment/wiki")
	d.wantExisting("configmap/blog configmap/wiki "+revoked, "configmap/blog")

	// The whole namespace's objects, without the volumes: a deleted instance stays deleted.
	d.remove(d.Instance(d.namespace, "wiki"))
	d.ends(d.restore("fromOperation: nightly, scope: Namespace, restorePVs: false, existingResourcePolicy: none"), veleroRestored)
	d.wantExisting("configmap/wiki applicationinstance/wiki helmrelease/wiki ocirepository/wiki-source secret/sh.helm.release.v1.wiki.v1 "+revoked, "configmap/wiki")
	d.wantRead("A", blogWeb, blogDB)
}

func TestVeleroBackupOfNoVolumeFails(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.placeholder()
	claim := d.Claim(d.namespace, "unmounted")
	claim.Labels = map[string]string{"app.vworkspace.io/application-instance": "blog"}
	d.Create(t, claim)
	d.Shell(t, d.namespace, claim.Name, "echo A > /data/note")
	backup := d.ends(d.backup("nightly", "defaultVolumesToFsBackup: true, snapshotVolumes: false"), "Failed/VolumesMissed: unmounted (file-system backup needs a running Pod")
	d.wantVolumes(backup, "0/1")
	d.lose(claim.Name)
	d.ends(d.restore("backupName: "+backup.Status.Outputs["backupName"]), "Failed/VolumesMissed: holds no data of unmounted")
}

func TestVeleroRestoreThatHangsIsEnded(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	class := &storagev1.StorageClass{}
	harness.Must(t, d.Client.Get(t.Context(), client.ObjectKey{Name: "directory"}, class))
	class.ObjectMeta = metav1.ObjectMeta{Name: d.namespace}
	d.CreateForTest(t, class)
	d.install("statefulSet: false, storageClass: "+class.Name, "blog")
	d.write("A", blogWeb)
	d.ends(d.submitExample("backup-velero.yaml"), veleroBackedUp)
	d.kubectl("delete", blogWeb)
	d.lose(blogWebClaim)

	// Without its class the claim never binds, so Velero waits for the Pod.
	d.remove(class)
	restore := d.submitExample("restore-velero.yaml")
	d.wantCondition(restore, "Running", "VeleroRestoreInProgress", "")
	d.Eventually(t, func() error {
		if d.Kubectl(t, "get", "podvolumerestores", "--namespace=velero", "--output=name", "--selector=velero.io/restore-name="+restore.Status.Outputs["restoreName"]) == "" {
			return errors.New("no copy has been asked for")
		}
		return nil
	})
	d.kubectl("delete", "pods", "--selector=velero.io/restore-name")
	d.ends(restore, "Failed/VeleroRestorePartiallyFailed: was deleted before its volume was filled")
}

func TestVeleroBackupInsideAMigrationCanBeRestored(t *testing.T) {
	t.Parallel()
	// Argo's own containers don't meet the restricted level.
	d := dataTenant{newPodTenant(t, nil), opsv1alpha1.EngineVelero}
	d.install("statefulSet: false", "blog")
	d.kubectl("annotate", "applicationinstance/blog", "ops.vworkspace.io/migration=workflow")
	d.write("A", blogWeb)
	d.apply(d.example("migration-with-backup.yaml", "docker.io/library/busybox:1.37", node.ShellImage))
	migration := d.named("migrate-blog", opsv1alpha1.TypeMigration, "")
	var children opsv1alpha1.OperationList
	d.Await(t, migration, func() error {
		harness.Must(t, d.Client.List(t.Context(), &children, client.InNamespace(d.namespace), client.MatchingLabels{opsv1alpha1.ParentOperationLabel: string(migration.UID)}))
		if len(children.Items) != 1 {
			return fmt.Errorf("%d children, want one", len(children.Items))
		}
		return nil
	})
	d.wantVolumes(d.ends(&children.Items[0], veleroBackedUp), "1/1")
	d.ends(migration, "Succeeded/WorkflowSucceeded")

	d.scale(0, blogWeb)
	d.lose(blogWebClaim)
	d.ends(d.restore("scope: Namespace, fromOperation: "+children.Items[0].Name), veleroRestored)
	d.scale(1, blogWeb)
	d.wantRead("A", blogWeb)
}
