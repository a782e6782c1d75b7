//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// Velero's Backups are first forgotten and synced from the bucket, so they are as a new cluster has them.
func TestEveryMethodRestoresOntoAnotherClass(t *testing.T) {
	t.Parallel()
	const class = "directory-wait"
	for name, m := range map[string]method{
		"snapshot":     bySnapshot,
		"velero files": byVelero,
		"velero CSI":   byVelero.with("", "scope: Application"),
		"velero mover": byVelero.with("", "scope: Application, snapshotMoveData: true"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, m.engine)
			d.install("statefulSet: false", "blog")
			d.write("A", blogWeb)
			d.kubectl("create", "secret", "generic", "password", "--from-literal=word=hunter2")
			d.kubectl("label", "secret/password", "helm.toolkit.fluxcd.io/name=blog", "helm.toolkit.fluxcd.io/namespace="+d.namespace)
			d.kubectl("annotate", "secret/password", "meta.helm.sh/release-name=blog", "meta.helm.sh/release-namespace="+d.namespace)
			backup := d.ends(d.backup("nightly", m.backup), backupSucceeds[m.engine])
			d.wantExisting("secrets --selector=ops.vworkspace.io/bundle-of", "")
			if m.engine == opsv1alpha1.EngineVelero {
				d.syncFromBucket(backup)
			}
			point := backup.Status.Outputs["restorePoint"]
			d.Eventually(t, func() error {
				var listed opsv1alpha1.RestorePoint
				if err := d.Client.Get(t.Context(), client.ObjectKey{Namespace: d.namespace, Name: point}, &listed); err != nil {
					return err
				}
				if meta.IsStatusConditionFalse(listed.Status.Conditions, opsv1alpha1.ConditionRestorable) {
					return fmt.Errorf("the point is not Restorable: %v", listed.Status.Conditions)
				}
				return nil
			})

			clone, instance := newDataTenant(t, m.engine), d.Instance(d.namespace, "blog")
			harness.Must(t, d.Client.Get(t.Context(), client.ObjectKeyFromObject(instance), instance))
			instance = &appsv1alpha1.ApplicationInstance{
				ObjectMeta: metav1.ObjectMeta{Namespace: clone.namespace, Name: "copy", Annotations: d.capabilities()}, Spec: instance.Spec,
			}
			instance.Spec.Release.Namespace = clone.namespace
			instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{
				Namespace: d.namespace, Name: point, StorageClassMapping: map[string]string{"directory": class},
			}
			clone.Create(t, instance)
			clone.ends(clone.restoreOf(instance), "Succeeded/RestoredForInstall")
			clone.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
			clone.wantRead("A", blogWeb)
			if got := clone.kubectl("get", "pvc", blogWebClaim, "--output=jsonpath={.spec.storageClassName}"); got != class {
				t.Errorf("the claim has class %s", got)
			}
			if got := clone.kubectl("get", "secret/password", "--output=go-template={{.data.word | base64decode}}"); got != "hunter2" {
				t.Errorf("the password is %q", got)
			}
		})
	}
}

// syncFromBucket removes the cluster's objects of a Velero backup, and waits for Velero to find the backup again.
func (d dataTenant) syncFromBucket(backup *opsv1alpha1.Operation) {
	d.t.Helper()
	name := backup.Status.Outputs["backupName"]
	d.Kubectl(d.t, "--namespace=velero", "delete", "podvolumebackups,datauploads", "--selector=velero.io/backup-name="+name)
	d.Kubectl(d.t, "--namespace=velero", "delete", "backup.velero.io/"+name)
	d.Kubectl(d.t, "--namespace=velero", "wait", "--for=create", "--timeout=3m", "backup.velero.io/"+name)
}

// restoreOf waits for the Restore of an instance's spec.restoreFrom.
func (d dataTenant) restoreOf(instance *appsv1alpha1.ApplicationInstance) *opsv1alpha1.Operation {
	d.t.Helper()
	named := "applicationinstance/" + instance.Name
	d.kubectl("wait", "--for=jsonpath={.status.restore.operation}", "--timeout=2m", named)
	name := d.kubectl("get", named, "--output=jsonpath={.status.restore.operation}")
	return &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: name}}
}
