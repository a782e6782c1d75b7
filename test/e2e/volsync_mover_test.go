//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const (
	keepingAll      = toRepository + `, retain: {last: "9"}`
	volSyncInPlace  = toRepository + ", inPlace: true"
	privilegedMover = "volsync.backube/privileged-movers=true"
	// describeFiles prints the name, type, owner, mode, link count and checksum of all that a volume holds.
	describeFiles = `cd /data; find . -mindepth 1 | sort | while read -r f; do
  stat -c '%n %F %u:%g %a' "$f"; [ ! -f "$f" ] || { stat -c %h "$f"; sha256sum <"$f"; }; done`
)

// newOpenVolSyncTenant has no Pod Security level, so that Pods can be root.
func newOpenVolSyncTenant(t *testing.T) dataTenant {
	d := dataTenant{newPodTenant(t, nil), opsv1alpha1.EngineVolSync}
	d.install("statefulSet: false", "blog")
	d.createRepository()
	return d
}

// webPod returns the UIDs of the application's Pods.
func (d dataTenant) webPod() string {
	d.t.Helper()
	return d.kubectl("get", "pods", "--selector=part=web", "--output=jsonpath={.items[*].metadata.uid}")
}

// wantNoMoverLeft waits until the namespace has the application's claim alone, and no Job.
func (d dataTenant) wantNoMoverLeft() {
	d.t.Helper()
	d.Eventually(d.t, func() error {
		if left := d.kubectl("get", "pvc,jobs,replicationdestinations", "--output=name"); left != "persistentvolumeclaim/"+blogWebClaim+"\n" {
			return errors.New(left)
		}
		return nil
	})
}

func (d dataTenant) wantFiles(want string) {
	d.t.Helper()
	if got := d.exec(blogWeb, describeFiles); got != want {
		d.t.Fatalf("the volume holds\n%s\nwant\n%s", got, want)
	}
}

func TestVolSyncWithARootWorkload(t *testing.T) {
	t.Parallel()
	d := newOpenVolSyncTenant(t)
	d.kubectl("patch", blogWeb, "--type=json", `--patch=[{"op": "remove", "path": "/spec/template/spec/securityContext"},
  {"op": "remove", "path": "/spec/template/spec/containers/0/securityContext"}]`)
	d.kubectl("rollout", "status", blogWeb)
	d.exec(blogWeb, `cd /data; chmod g-s .; mkdir -m 755 cache; echo a >cache/file; ln cache/file twin; ln -s twin link; mkfifo pipe
printf 'Signature: 8a477f597d28d172789f06886806bc55' >cache/CACHEDIR.TAG; chown -hR 33:33 *`)
	files, pod := d.exec(blogWeb, describeFiles), d.webPod()
	d.ends(d.backup("plain", keepingAll), "Succeeded/VolSyncSucceeded: a restore needs mover.runAsUser")
	d.exec(blogWeb, "echo b >/data/twin; touch /data/newer")

	d.ends(d.restore(volSyncInPlace), "Failed/OwnersNotRestorable: set mover.runAsUser")
	if d.webPod() != pod {
		t.Error("the application was stopped for a restore that failed")
	}
	d.ends(d.restore(volSyncInPlace+", mover: {runAsUser: 33}"), "Succeeded/RestoredInPlace: belong to user 33")
	d.wantFiles(files)

	d.kubectl("annotate", "namespace", d.namespace, privilegedMover)
	d.exec(blogWeb, "cd /data; mkdir -m 700 db; echo c >db/rows; chmod 600 db/rows; chown -R 70:71 db; echo d >own")
	files = d.exec(blogWeb, describeFiles)
	d.ends(d.backup("privileged", keepingAll), "Succeeded/VolSyncSucceeded")
	d.exec(blogWeb, "rm -r /data/db")
	d.ends(d.restore(volSyncInPlace), "Succeeded/RestoredInPlace")
	d.wantFiles(files)
}

func TestVolSyncPassesOverAPartialSnapshot(t *testing.T) {
	t.Parallel()
	d := newOpenVolSyncTenant(t)
	d.write("A", blogWeb)
	d.exec(blogWeb, "head -c 3000000 /dev/urandom >/data/large")
	d.remove(d.ends(d.backup("whole", keepingAll), "Succeeded/VolSyncSucceeded: belong to user 1000"))
	d.write("B", blogWeb)
	const hideAFile = "umask 077; echo private >/data/hidden"
	d.asRoot(blogWebClaim, hideAFile)
	d.remove(d.ends(d.backup("partial", keepingAll+", copyMethod: Direct"), `Failed/FilesUnreadable: may not read "hidden"`))
	d.ends(d.restore(volSyncInPlace), "Succeeded/RestoredInPlace: before Backup partial")
	d.wantRead("A", blogWeb)

	// A privileged mover reads the file, although the application is not root. It also prunes the large file's data.
	d.kubectl("annotate", "namespace", d.namespace, privilegedMover)
	d.asRoot(blogWebClaim, hideAFile+"; rm /data/large")
	d.ends(d.backup("privileged", toRepository+`, retain: {last: "1"}`), "Succeeded/VolSyncSucceeded")
	store := strings.TrimPrefix(node.ResticRepository(d.namespace, "blog-files-restic"), "rest:")
	var packs []struct{ Size int }
	harness.Must(t, json.Unmarshal([]byte(d.exec(blogWeb, "wget -qO- --header 'Accept: application/vnd.x.restic.rest.v2' "+store+"/data/")), &packs))
	if len(packs) == 0 || slices.ContainsFunc(packs, func(pack struct{ Size int }) bool { return pack.Size > 1000000 }) {
		t.Errorf("the repository holds %v, want only small files", packs)
	}
	d.wantNoMoverLeft()
}

func TestVolSyncMoverThatCannotRun(t *testing.T) {
	t.Parallel()
	d := newVolSyncTenant(t)
	d.createRepository()
	d.kubectl("set", "resources", blogWeb, "--requests=cpu=100m")
	d.kubectl("rollout", "status", blogWeb)
	d.write("A", blogWeb)
	pod := d.webPod()
	limit := func(name, hard string) {
		d.kubectl("create", "quota", name, "--hard="+hard)
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: name}}
		d.Await(t, quota, func() error {
			if len(quota.Status.Used) == 0 {
				return errors.New("it is not counted yet")
			}
			return nil
		})
	}

	pending := d.backup("pending", keepingAll+", cache: {storageClassName: missing}")
	d.wantCondition(pending, "Running", "MoverPending", "cache.storageClassName")
	d.cancel(pending)
	limit("processors", "requests.cpu=1")
	d.ends(d.backup("unsized", keepingAll), "Failed/ObjectRefused: set mover.cpu")
	d.ends(d.backup("sized", keepingAll+", mover: {cpu: 500m}, cache: {capacity: 20Mi}"), "Succeeded/VolSyncSucceeded")
	d.kubectl("delete", "quota", "processors")

	for name, hard := range map[string]string{"full-cpu": "requests.cpu=100m", "full-storage": "requests.storage=16Mi", "no-cache": "requests.storage=40Mi"} {
		d.wantNoMoverLeft()
		limit(name, hard)
		d.ends(d.restore(volSyncInPlace), "Failed/ObjectRefused: "+name)
		d.kubectl("delete", "quota", name)
	}
	d.kubectl("patch", "secret/blog-files-restic", `--patch={"stringData":{"RESTIC_PASSWORD":"wrong"}}`)
	d.ends(d.restore(volSyncInPlace), "Failed/VolSyncFailed: RESTIC_PASSWORD in Secret blog-files-restic is wrong")
	d.wantNoMoverLeft()
	if d.webPod() != pod {
		t.Error("the application was stopped for a restore that failed")
	}
}
