//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// pointOf waits until a Backup's point can be restored.
func (d dataTenant) pointOf(backup *opsv1alpha1.Operation) *opsv1alpha1.RestorePoint {
	d.t.Helper()
	point := &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: backup.Status.Outputs["restorePoint"]}}
	d.AwaitCondition(d.t, point, opsv1alpha1.ConditionRestorable, metav1.ConditionTrue, "")
	return point
}

// wantNewestPoint waits for instance blog's status and metrics to show a point, or none.
func (d dataTenant) wantNewestPoint(name string) {
	d.t.Helper()
	instance := d.Instance(d.namespace, "blog")
	d.Await(d.t, instance, func() error {
		if last := instance.Status.LastRestorePoint; last == nil && name != "" || last != nil && last.Name != name {
			return fmt.Errorf("lastRestorePoint is %v, want %q", last, name)
		}
		response, err := http.Get("http://" + d.Addr(cluster.MetricsPort(cluster.Controller)) + "/metrics") //nolint:noctx // A local port.
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		metrics, err := io.ReadAll(response.Body)
		for _, metric := range []string{"last_backup", "last_restore_point"} {
			series := fmt.Sprintf(`vworkspace_instance_%s_timestamp_seconds{name="blog",namespace=%q} `, metric, d.namespace)
			if !strings.Contains(string(metrics), series) || strings.Contains(string(metrics), series+"0\n") != (name == "") {
				return fmt.Errorf("%s doesn't agree with the point %q", series, name)
			}
		}
		return err
	})
}

func TestVeleroRestorePointsFollowTheBucket(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.install("statefulSet: false", "blog")
	d.write("A", blogWeb)
	const byFiles = "scope: Application, defaultVolumesToFsBackup: true, ttl: 48h"
	first := d.ends(d.backup("first", byFiles), veleroBackedUp)
	kept := d.pointOf(first)
	if s := kept.Status; s.Source.Operation != "first" || s.Chart.Version != "1.0.0" || !s.Offsite || s.SizeBytes == 0 ||
		len(s.Images) == 0 || len(s.Volumes) != 1 || s.Contents != opsv1alpha1.ContentsApplication ||
		s.ExpiresAt.Sub(s.TakenAt.Time).Round(time.Hour) != 48*time.Hour {
		t.Fatalf("the point's status is %+v", s)
	}
	path := "/apis/ops.vworkspace.io/v1alpha1/namespaces/" + d.namespace + "/restorepoints/" + kept.Name
	harness.WantText(t, d.Kubectl(t, "get", "--raw", path+"/manifest"), `"kind":"ApplicationInstance"`, `"catalogId":"notes"`)
	d.wantNewestPoint(kept.Name)

	// An expired backup leaves long before Velero collects it.
	second := d.pointOf(d.ends(d.backup("second", byFiles), veleroBackedUp))
	d.wantNewestPoint(second.Name)
	d.Kubectl(t, "patch", "-n", "velero", "backups.velero.io", second.Name, "--type=merge",
		fmt.Sprintf(`--patch={"status":{"expiration":%q}}`, time.Now().Add(2*time.Second).UTC().Format(time.RFC3339)))
	d.AwaitGone(t, second)
	d.wantNewestPoint(kept.Name)

	// A pinned one outlives an Operation that would delete it.
	editor := d.UserWithRoles(t, d.namespace, "editor", "vworkspace:edit")
	editor.Kubectl(t, "patch", "-n", d.namespace, "rp", kept.Name, "--type=merge", `--patch={"spec":{"pinned":true}}`)
	d.kubectl("patch", "operation/first", "--type=merge", `--patch={"spec":{"deletionPolicy":"Delete"}}`)
	d.remove(first)
	d.Eventually(t, func() error {
		if expiry := d.Kubectl(t, "get", "-n", "velero", "backups.velero.io", kept.Name, "-o=jsonpath={.status.expiration}"); expiry != "" {
			return fmt.Errorf("Velero collects the pinned backup at %s", expiry) //nolint:staticcheck // A name.
		}
		return nil
	})

	d.loseAndRecoverNamespace(kept)
	if !kept.Spec.Pinned || d.storedFiles(first) == 0 {
		t.Fatal("the pin or the data went with the namespace")
	}
	d.kubectl("patch", "rp", kept.Name, "--type=merge", `--patch={"spec":{"pinned":false,"deletionPolicy":"Delete"}}`)
	d.remove(kept)
	if left := d.storedFiles(first); left > 0 {
		t.Errorf("deleting the point left %d files in the bucket", left)
	}
}

// loseAndRecoverNamespace checks who sees a point meanwhile, and reads it anew.
func (d dataTenant) loseAndRecoverNamespace(point *opsv1alpha1.RestorePoint) {
	t := d.t
	d.remove(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}})
	lost := &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.SystemNamespace, Name: point.Name}}
	d.AwaitCondition(t, lost, opsv1alpha1.ConditionRestorable, metav1.ConditionTrue, "")

	d.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}})
	newcomer := d.UserWithRoles(t, d.namespace, "newcomer", "vworkspace:admin")
	if err := newcomer.Client.Get(t.Context(), client.ObjectKeyFromObject(lost), lost.DeepCopy()); !apierrors.IsForbidden(err) {
		t.Errorf("reading the lost point gave %v", err)
	}
	d.Consistently(t, time.Second, func() error {
		if names := newcomer.Kubectl(t, "get", "-n", d.namespace, "rp", "-o=name"); names != "" {
			return fmt.Errorf("a new namespace of the same name lists %s", names)
		}
		return nil
	})
	d.Kubectl(t, "annotate", "namespace", d.namespace, opsv1alpha1.RecoversAnnotation+"="+string(lost.Status.Source.NamespaceUID))
	d.AwaitGone(t, lost)
	*point = opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: point.Name}}
	d.AwaitCondition(t, point, opsv1alpha1.ConditionRestorable, metav1.ConditionTrue, "")
}

func TestSnapshotRestorePointOutlivesItsOperation(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	password := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: d.namespace, Name: "password", Labels: map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		Annotations: map[string]string{"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": d.namespace},
	}}
	d.Create(t, password)
	d.install("", "blog")
	backup := d.ends(d.backup("nightly", ""), backupSucceeds[d.engine])
	point := d.pointOf(backup)
	d.remove(backup)
	d.wantNewestPoint(point.Name)

	wantChanged := func(names ...string) {
		t.Helper()
		d.Await(t, point, func() error {
			if s := point.Status; s.Contents != opsv1alpha1.ContentsApplication || s.Offsite || !slices.Equal(s.ChangedSecrets, names) {
				return fmt.Errorf("want a local point of the application, with the changed Secrets %q", names)
			}
			return nil
		})
	}
	wantChanged()
	d.kubectl("patch", "secret/password", `--patch={"stringData":{"key":"new"}}`)
	wantChanged("password")

	harness.WantText(t, fmt.Sprint(d.Client.Delete(t.Context(), point)), "spec.deletionPolicy")
	d.kubectl("patch", "rp", point.Name, "--type=merge", `--patch={"spec":{"deletionPolicy":"Delete"}}`)
	d.remove(point)
	d.wantExisting("volumesnapshots", "")
	d.wantNewestPoint("")
	d.Eventually(t, func() error {
		left := d.Kubectl(t, "get", "-n", cluster.SystemNamespace, "secrets", "-o=name",
			"-l", "ops.vworkspace.io/bundle-of="+string(backup.UID))
		if left != "" {
			return fmt.Errorf("the backup's Secrets are left in %s", left)
		}
		return nil
	})
}

func TestVolSyncRestorePointsGoAsResticForgets(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVolSync)
	d.createRepository()
	d.install("statefulSet: false", "blog")
	d.write("A", blogWeb)
	const keepOne = toRepository + `, retain: {last: "1"}`
	backup := d.ends(d.backup("first", keepOne), backupSucceeds[d.engine])
	d.remove(backup)
	first := d.pointOf(backup)
	if first.Status.Contents != opsv1alpha1.ContentsVolumes || !first.Status.Offsite {
		t.Errorf("the point's status is %+v", first.Status)
	}
	d.wantNewestPoint(d.pointOf(d.ends(d.backup("second", keepOne), backupSucceeds[d.engine])).Name)
	d.AwaitGone(t, first)
}
