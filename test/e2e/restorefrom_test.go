//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestRestoreFromSurvivesDeletionsBeforeTheInstall(t *testing.T) {
	t.Parallel()
	const values, leftover = "{statefulSet: {enabled: true}, passwords: {lookup: true}, hooks: {claim: true}}", "data-blog-db-0"
	a := newAwkwardTenant(t)
	a.install(values)
	a.kubectl("annotate", "applicationinstance/blog", "ops.vworkspace.io/backup=snapshot")
	a.write("A", awkwardWeb, awkwardDatabase)
	a.exec(awkwardWeb, "echo A >/hook/file")
	backup := a.ends(a.backup("monday", ""), "Succeeded/VolumeSnapshotReady")
	fromBackup := func(spec *appsv1alpha1.ApplicationInstanceSpec) {
		spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: backup.Status.Outputs["restorePoint"]}
	}
	a.write("B", awkwardWeb, awkwardDatabase)
	a.remove(a.blog())

	// In the middle of the swap.
	release := a.Hold(t, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: leftover}})
	a.create(values, fromBackup)
	restoring := a.awaitReason(appsv1alpha1.ConditionReady, appsv1alpha1.ReasonRestoring, "SwappingVolumes")
	wantHealth(t, restoring, appsv1alpha1.HealthProgressing)
	restore := a.kubectl("get", "operation/"+restoring.Status.Restore.Operation, "--output=jsonpath={.metadata.uid}")
	harness.Must(t, a.Client.Delete(t.Context(), a.blog()))
	a.awaitReason(appsv1alpha1.ConditionDeleting, appsv1alpha1.ReasonWaitingForChildResources)
	release()
	a.AwaitGone(t, a.blog())
	a.wantObjects("persistentvolumeclaims,secrets,helmreleases", "persistentvolumeclaim/blog-hook", "persistentvolumeclaim/"+leftover)
	a.Eventually(t, func() error {
		var staged corev1.PersistentVolumeList
		if err := a.Client.List(t.Context(), &staged, client.MatchingLabels{staging.Label: restore}); err != nil || len(staged.Items) == 0 {
			return err
		}
		return fmt.Errorf("volume %s is still staged", staged.Items[0].Name)
	})

	// With the data in place, while the install waits for its values.
	deleteOnceRestored := func(policy appsv1alpha1.DeletionPolicy) {
		a.create(values, fromBackup, func(spec *appsv1alpha1.ApplicationInstanceSpec) {
			missing := &appsv1alpha1.KeyReference{Name: "missing", Key: "values.yaml"}
			spec.DeletionPolicy, spec.Values = policy, &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceConfigMap, ConfigMapRef: missing}
		})
		a.awaitReason(appsv1alpha1.ConditionReady, appsv1alpha1.ReasonWaitingForSecret)
		a.remove(a.blog())
	}
	deleteOnceRestored(appsv1alpha1.DeletionPolicyDelete)
	a.wantObjects("persistentvolumeclaims,secrets")
	deleteOnceRestored(appsv1alpha1.DeletionPolicyKeepData)

	a.create(values, fromBackup)
	if phase := a.awaitWell().Status.Restore.Phase; phase != appsv1alpha1.RestoreSkipped {
		t.Errorf("the phase is %s over kept data", phase)
	}
	a.wantRead("A", awkwardWeb, awkwardDatabase)
	harness.WantText(t, a.exec(awkwardWeb, "cat /hook/file"), "A")
}
