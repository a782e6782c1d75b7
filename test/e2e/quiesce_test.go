//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// notesHooks leave a mark in the Deployment's volume while the application is paused.
const notesHooks = `
beforeBackup: [{name: mark, podSelector: &web {matchExpressions: [{key: part, operator: NotIn, values: [db]}]},
  command: [touch, /data/paused]}]
afterBackup: [{name: unmark, podSelector: *web, command: [rm, -f, /data/paused]}]`

// addHooks binds hooks to a chart in the tenant's own repository, by an entry whose name no instance uses.
func (d dataTenant) addHooks(chart, hooks string) {
	d.t.Helper()
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}}
	entry.Spec.Chart = &appsv1alpha1.CatalogChart{URL: d.ChartRegistry() + "/" + d.namespace, Name: chart}
	harness.Must(d.t, yaml.UnmarshalStrict([]byte(hooks), &entry.Spec.Hooks))
	harness.Must(d.t, d.Client.Create(d.t.Context(), entry))
	d.t.Cleanup(func() { harness.Must(d.t, client.IgnoreNotFound(d.Client.Delete(context.Background(), entry))) })
}

// wantConsistency doesn't wait: a Backup that has succeeded has its point.
func (d dataTenant) wantConsistency(backup *opsv1alpha1.Operation, want opsv1alpha1.Consistency) {
	d.t.Helper()
	var point opsv1alpha1.RestorePoint
	key := client.ObjectKey{Namespace: d.namespace, Name: backup.Status.Outputs["restorePoint"]}
	harness.Must(d.t, d.Client.Get(d.t.Context(), key, &point))
	if point.Status.Consistency != want || !meta.IsStatusConditionTrue(point.Status.Conditions, opsv1alpha1.ConditionRestorable) {
		d.t.Fatalf("the point is %s with %v, want a restorable %s", point.Status.Consistency, point.Status.Conditions, want)
	}
}

func (d dataTenant) isMarked() bool {
	d.t.Helper()
	return strings.Contains(d.exec(blogWeb, "ls /data"), "paused")
}

// Snapshots fail, which keeps both applications paused until the controller is dead.
func TestApplicationResumesAfterTheControllerIsKilledInAPause(t *testing.T) {
	hooked, stopped := newDataTenant(t, opsv1alpha1.EngineSnapshot), newDataTenant(t, opsv1alpha1.EngineSnapshot)
	hooked.addHooks("notes", notesHooks)
	hooked.install("statefulSet: false", "blog")
	stopped.install("statefulSet: false", "blog")
	stopped.write("precious", blogWeb)
	hooked.FailSnapshots(t, hooked.namespace, blogWebClaim)
	mendStorage := stopped.FailSnapshots(t, stopped.namespace, blogWebClaim)
	neverCut, cutMeanwhile := hooked.backup("nightly", "quiesce: {timeoutSeconds: 40}"), stopped.backup("nightly", "quiesce: {mode: Stop}")
	for _, op := range []*opsv1alpha1.Operation{neverCut, cutMeanwhile} {
		hooked.AwaitCondition(t, op, opsv1alpha1.ConditionRunning, metav1.ConditionTrue, "CuttingData")
	}

	hooked.KillComponent(t, cluster.Controller)
	// A Pod whose containers have ended is still listed for a moment.
	const notEnded = "--field-selector=status.phase!=Succeeded,status.phase!=Failed"
	if pods := stopped.kubectl("get", "pods", notEnded, "--output=name"); pods != "" || !hooked.isMarked() {
		t.Fatalf("the applications are not both paused; the stopped one has %q", pods)
	}
	mendStorage()
	hooked.StartComponent(t, cluster.Controller)

	stopped.wantConsistency(stopped.ends(cutMeanwhile, "Succeeded/VolumeSnapshotReady"), opsv1alpha1.ConsistencyStopped)
	stopped.wantRead("precious", blogWeb)
	stopped.AwaitCondition(t, stopped.Instance(stopped.namespace, "blog"), "Suspended", metav1.ConditionFalse, "")
	hooked.ends(neverCut, "Failed/PauseTimedOut: No backup is kept")
	if left := hooked.kubectl("get", "volumesnapshots", "--output=name"); left != "" || hooked.isMarked() {
		t.Errorf("the application is still paused, or a snapshot is left: %q", left)
	}
}

func TestHookThatFailsIsNamedWithoutItsOutput(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.addHooks("notes", strings.Replace(notesHooks, "[touch, /data/paused]", `[sh, -c, "touch /data/paused; cat /data/note >&2; exit 3"]`, 1))
	d.install("statefulSet: false", "blog")
	d.write("hunter2", blogWeb)
	d.ends(d.backup("nightly", ""), "Failed/HookFailed: beforeBackup hook mark exited with code 3 in container main")
	if told := d.kubectl("get", "operations,events", "--output=yaml"); strings.Contains(told, "hunter2") || d.isMarked() {
		t.Errorf("the application is still paused, or the hook's output is told:\n%s", told)
	}
}

func TestOtherEnginesPauseTheApplication(t *testing.T) {
	t.Parallel()
	for engine, test := range map[opsv1alpha1.OperationEngine]struct{ parameters, ending string }{
		opsv1alpha1.EngineVelero:  {"scope: Application, snapshotMoveData: true", "Succeeded/VeleroBackupSucceeded"},
		opsv1alpha1.EngineVolSync: {toRepository + ", retain: {daily: 1}, copyMethod: Direct", "Succeeded/VolSyncSucceeded"},
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, engine)
			d.addHooks("notes", notesHooks)
			d.install("statefulSet: false", "blog")
			d.write("precious", blogWeb)
			if engine == opsv1alpha1.EngineVolSync {
				d.createRepository()
			}
			for _, consistency := range []opsv1alpha1.Consistency{opsv1alpha1.ConsistencyStopped, opsv1alpha1.ConsistencyHooks} {
				backup := d.ends(d.backup("", fmt.Sprintf("%s, %s", test.parameters, quiescing[consistency])), test.ending)
				d.wantConsistency(backup, consistency)
				d.wantRead("precious", blogWeb)
			}
		})
	}
}
