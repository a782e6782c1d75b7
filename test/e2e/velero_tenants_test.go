//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestVeleroKeepsTenantsApart(t *testing.T) {
	t.Parallel()
	ours, theirs := newDataTenant(t, opsv1alpha1.EngineVelero), newDataTenant(t, opsv1alpha1.EngineVelero)
	user := ours.UserWithRoles(t, ours.namespace, "admin-of-"+ours.namespace, "admin")
	nightly := map[string]*opsv1alpha1.Operation{}
	for _, d := range []dataTenant{ours, theirs} {
		d.placeholder()
		d.kubectl("create", "configmap", "of-"+d.namespace)
		nightly[d.namespace] = d.backup("nightly", "includedResources: [configmaps]")
	}
	ourBackup, theirBackup := ours.ends(nightly[ours.namespace], veleroBackedUp), theirs.ends(nightly[theirs.namespace], veleroBackedUp)
	ourName, theirName := ourBackup.Status.Outputs["backupName"], theirBackup.Status.Outputs["backupName"]

	for parameters, refused := range map[string]func(error) bool{
		"backupName: " + theirName: apierrors.IsForbidden,
		fmt.Sprintf("backupName: %s, namespaceMapping: {%s: %s}", theirName, theirs.namespace, ours.namespace): apierrors.IsForbidden,
		fmt.Sprintf("backupName: %s, namespaceMapping: {%s: %s}", ourName, ours.namespace, theirs.namespace):   apierrors.IsInvalid,
		fmt.Sprintf("backupName: %s, namespaceMapping: {%s: %s}", ourName, theirs.namespace, ours.namespace):   apierrors.IsInvalid,
	} {
		if err := user.Client.Create(t.Context(), ours.named("", opsv1alpha1.TypeRestore, parameters)); !refused(err) {
			t.Errorf("%s: got %v", parameters, err)
		}
	}
	if err := user.Client.Delete(t.Context(), theirBackup); !apierrors.IsForbidden(err) {
		t.Errorf("deleting the other's Backup: got %v", err)
	}

	// A backup outlives its Operation, and is still its namespace's own.
	theirs.remove(theirBackup)
	owner := theirs.UserWithRoles(t, theirs.namespace, "admin-of-"+theirs.namespace, "admin")
	theirs.kubectl("delete", "configmap", "of-"+theirs.namespace)

	if ours.storedFiles(ourBackup) == 0 {
		t.Fatal("the bucket lacks the backup")
	}
	harness.Must(t, user.TryKubectl(t, "", "--namespace", ours.namespace, "patch", "operation/nightly", "--type=merge", `--patch={"spec":{"deletionPolicy":"Delete"}}`).Err)
	harness.Must(t, user.Client.Delete(t.Context(), ourBackup))
	ours.AwaitGone(t, ourBackup)
	if left := ours.storedFiles(ourBackup); left > 0 {
		t.Errorf("%d files of the deleted backup are left", left)
	}

	restore := theirs.named("", opsv1alpha1.TypeRestore, "scope: Namespace, includedResources: [configmaps], backupName: "+theirName)
	owner.Create(t, restore)
	theirs.ends(restore, veleroRestored)
	theirs.wantExisting("configmap/of-"+ours.namespace+" configmap/of-"+theirs.namespace, "configmap/of-"+theirs.namespace)
}

// This is also the test of the data mover.
func TestVeleroCopiesIntoStaging(t *testing.T) {
	t.Parallel()
	prod, staging := newDataTenant(t, opsv1alpha1.EngineVelero), newDataTenant(t, opsv1alpha1.EngineVelero)
	name := "admin-of-" + prod.namespace
	prod.Bind(t, staging.namespace, name, "admin")
	user := prod.UserWithRoles(t, prod.namespace, name, "admin")
	staging.placeholder()
	prod.install("statefulSet: false", "blog")
	prod.write("A", blogWeb)
	backup := prod.ends(prod.backup("nightly", "snapshotMoveData: true"), veleroBackedUp)
	prod.wantVolumes(backup, "1/1")
	prod.write("B", blogWeb)

	restore := staging.named("copy", opsv1alpha1.TypeRestore,
		fmt.Sprintf("backupName: %s, namespaceMapping: {%s: %s}", backup.Status.Outputs["backupName"], prod.namespace, staging.namespace))
	user.Create(t, restore)
	staging.ends(restore, veleroRestored+": data of 1 volume")
	staging.wantRead("A", blogWeb)
	prod.wantRead("B", blogWeb)
}

func TestVeleroRestoreByAnAdministratorRunsNoOperationAgain(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.withPlaceholder()
	d.kubectl("create", "configmap", "witness")
	// Velero skips a Job that completed, but would run a failed one again.
	failed := d.ends(d.submit(d.command("exit 1", "")), "Failed/JobFailed")
	byVelero := func(kind, spec string) {
		t.Helper()
		manifest := fmt.Sprintf("---\n{apiVersion: velero.io/v1, kind: %s, metadata: {namespace: velero, name: %s}, spec: {%s}}", kind, d.namespace, spec)
		harness.Must(t, d.TryKubectl(t, manifest, "create", "--filename=-").Err)
		d.Eventually(t, func() error {
			if phase := d.Kubectl(t, "get", strings.ToLower(kind)+"s.velero.io", d.namespace, "--namespace=velero", "--output=jsonpath={.status.phase}"); phase != "Completed" {
				return fmt.Errorf("the %s is %s", kind, phase)
			}
			return nil
		})
	}
	byVelero("Backup", "includedNamespaces: ["+d.namespace+"]")
	d.remove(failed)
	d.kubectl("delete", "--cascade=foreground", "--ignore-not-found", "configmap/witness", "job/"+failed.Status.Outputs["jobName"])
	byVelero("Restore", "backupName: "+d.namespace)
	d.wantExisting("configmap/witness", "configmap/witness")
	d.wantExisting("operations,jobs,pods", "")
}
