//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestInPlace(t *testing.T) {
	t.Parallel()
	methods := map[string]method{
		"snapshot":         bySnapshot.with("storageClass: directory-wait", ""),
		"volsync":          byVolSync,
		"velero files":     byVelero,
		"velero snapshots": byVelero.with("existingClaim: true", ""),
	}
	if everyStep {
		methods["velero moved snapshots"] = byVelero.with("storageClass: directory-wait", "snapshotMoveData: true")
	}
	for name, m := range methods {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBackedUp(t, m)
			// Flux would scale up again, and create an empty claim, if it were left to.
			b.kubectl("patch", "applicationinstance/blog", "--type=merge", `--patch={"spec":{"release":{"driftDetection":"Correct"}}}`)
			// A Pod that has ended, as a hook's has, still holds its claim.
			holder := b.ShellPod(b.namespace, blogWebClaim, "touch /data/newer")
			b.Create(t, holder)
			b.Await(t, holder, func() error { return wantPhase(holder, corev1.PodSucceeded) })

			listed := []string{"Deployment blog", "StatefulSet blog-db"}
			for _, claim := range m.claims {
				listed = append(listed, "claim "+claim)
			}
			restore := b.inPlace(m.restore, listed...)
			b.wantA(restore)
			if files := b.exec(blogWeb, "ls /data"); files != "note\n" {
				t.Errorf("the volume holds %q, want only the note", files)
			}
			b.remove(restore)
			b.wantOnVolume(b.old[0], "B of "+blogWeb)
			if m.engine != opsv1alpha1.EngineVolSync {
				// As the manual finds a retained volume, and deletes it.
				if all := b.kubectl("get", "pv", "--selector=ops.vworkspace.io/retained-from="+b.namespace); !strings.Contains(all, b.old[1]) {
					t.Errorf("%s is not among:\n%s", b.old[1], all)
				}
				b.kubectl("patch", "pv", b.old[1], `--patch={"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
				b.AwaitGone(t, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: b.old[1]}})
				return
			}
			// A repository holds one claim, so the StatefulSet's takes a second round.
			const second = "repository: {secretName: db}, pvc: " + blogDBClaim
			b.Create(t, b.repository("db"))
			b.ends(b.backup("db", second+", retain: {daily: 1}"), "Succeeded/VolSyncSucceeded")
			b.write("C", blogDB)
			old := b.volumesOf(blogDBClaim)
			b.wantRestored(b.inPlace(second), old)
			b.wantRead("B", blogDB)
		})
	}
}

func TestInPlaceFromAnOlderChartVersion(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, bySnapshot)
	b.ends(b.upgradeTo("1.1.0", "backupFirst: true"), "Succeeded/HelmUpgradeSucceeded")
	b.ends(b.inPlace(b.method.restore), "Failed/ChartVersionMismatch: set its spec.chart.version to 1.0.0")
	refused := b.TryKubectl(t, "", "vworkspace", "--namespace", b.namespace, "restore", "blog", "--from=nightly", "--in-place", "--yes", "--name=back")
	harness.WantText(t, refused.Stderr, "set its spec.chart.version to 1.0.0", "so it was not created")
	b.wantRead("B", blogWeb)

	b.ends(b.upgradeTo("1.0.0", ""), "Succeeded/HelmUpgradeSucceeded")
	b.Kubectl(t, "vworkspace", "--namespace", b.namespace, "restore", "blog", "--from=nightly", "--in-place", "--yes", "--name=back")
	b.wantA(b.named("back", opsv1alpha1.TypeRestore, ""))
	// The new claims are the release's own.
	b.ends(b.upgradeTo("1.1.0", ""), "Succeeded/HelmUpgradeSucceeded")
	b.wantVersion("1.1.0")
	b.wantRead("A", blogWeb, blogDB)
}

func TestInPlaceIsUndoneAndItsVolumesExpire(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, bySnapshot.with("storageClass: directory-named", ""))
	restore := b.inPlace(b.method.restore)
	b.wantA(restore)
	restored := b.volumesOf(bothClaims...)

	b.wantRestored(b.restore("retainFor: 1s, undoOperation: "+restore.Name), restored)
	for _, volume := range restored {
		b.AwaitGone(t, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}})
	}
	b.wantRead("B", blogWeb, blogDB)
	b.ends(b.restore("undoOperation: "+restore.Name), "Failed/NothingToUndo: no longer retained")
}

func TestInPlaceUnderQuotasAndAfterAClaimHasGrown(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, bySnapshot.with("storageClass: directory-rounded", ""))
	b.kubectl("patch", "pvc", blogDBClaim, `--patch={"spec":{"resources":{"requests":{"storage":"200Mi"}}}}`)
	requests := func() string {
		return b.kubectl("get", "pvc", "--output=jsonpath={.items[*].spec.resources.requests.storage}")
	}
	before, pods := requests(), b.podUIDs()
	limit := func(hard string) {
		b.apply(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: plan, namespace: %s}, spec: {hard: {%s}}}", b.namespace, hard))
		b.kubectl("wait", "resourcequota/plan", "--for=jsonpath={.status.used.persistentvolumeclaims}=2")
	}

	limit("persistentvolumeclaims: 1")
	b.ends(b.inPlace(b.method.restore), "Failed/QuotaExceeded: quota plan allows 1 of persistentvolumeclaims")
	if got := b.podUIDs(); got != pods {
		t.Errorf("the Pods are %s, and were %s", got, pods)
	}

	limit("persistentvolumeclaims: 2, pods: 2")
	b.wantA(b.inPlace(b.method.restore))
	if got := requests(); got != before {
		t.Errorf("the claims ask for %s, and asked for %s", got, before)
	}
	if got := b.kubectl("get", "pvc", blogDBClaim, "--output=jsonpath={.status.capacity.storage}"); got != "256Mi" {
		t.Errorf("the grown claim is on a volume of %s", got)
	}
}

func TestInPlaceWhoseNamespaceIsDeleted(t *testing.T) {
	t.Parallel()
	s := newStepper(t, bySnapshot)
	s.reach("StagingVolumes")
	s.kubectl("delete", "namespace", s.namespace, "--wait=false")
	s.pass(allSteps...)
	s.AwaitGone(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})
	s.wantNothingStaged(s.op)
}
