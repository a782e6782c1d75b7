//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// These tests check the node and the engines' programs without our controllers,
// so that a fault in the test bed isn't taken for one in the product.

// nodeBench is a namespace that is driven through kubectl, from outside the node.
type nodeBench struct {
	*harness.Env
	t         *testing.T
	namespace string
}

func newNodeBench(t *testing.T) nodeBench {
	t.Parallel()
	env := harness.Shared(t)
	return nodeBench{Env: env, t: t, namespace: env.NamespaceWithLabels(t, nil)}
}

// apply applies a manifest, in which NAMESPACE stands for the bench's namespace.
func (b nodeBench) apply(manifest string, args ...any) {
	b.t.Helper()
	harness.Must(b.t, b.Apply(b.t.Context(), strings.ReplaceAll(fmt.Sprintf(manifest, args...), "NAMESPACE", b.namespace)))
}

// awaitField waits until a field of an object contains want.
func (b nodeBench) awaitField(object, path, want string) {
	b.t.Helper()
	b.Eventually(b.t, func() error {
		result := b.TryKubectl(b.t, "", "get", "--namespace", b.namespace, object, "--output=jsonpath={"+path+"}")
		if result.Err == nil && !strings.Contains(result.Stdout, want) {
			return fmt.Errorf("%s of %s is %q, want %q", path, object, result.Stdout, want)
		}
		return result.Err
	})
}

func (b nodeBench) writeClaim() {
	b.t.Helper()
	b.Create(b.t, b.Claim(b.namespace, "data"))
	b.Shell(b.t, b.namespace, "data", "echo kept >/data/file")
}

func (b nodeBench) checkClaim(name string) {
	b.t.Helper()
	if got := b.Shell(b.t, b.namespace, name, "cat /data/file"); got != "kept\n" {
		b.t.Errorf("claim %s holds %q", name, got)
	}
}

func TestNodeRunsPodsThatReachTheAPI(t *testing.T) {
	b := newNodeBench(t)
	pod := b.ShellPod(b.namespace, "", "mkdir /tmp/www; echo hello >/tmp/www/index.html; httpd -f -p 8080 -h /tmp/www")
	pod.Name, pod.Labels = "web", map[string]string{"app": "web"}
	pod.Spec.Containers[0].Image = node.KubectlImage
	b.Eventually(t, func() error { return b.Client.Create(t.Context(), pod) })
	b.Kubectl(t, "expose", "--namespace", b.namespace, "pod/web", "--port=8080")
	address := b.Kubectl(t, "get", "--namespace", b.namespace, "service/web", "--output=jsonpath={.spec.clusterIP}")

	for want, args := range map[string][]string{
		"system:serviceaccount:" + b.namespace: {"exec", "--namespace", b.namespace, "web", "--", "kubectl", "auth", "whoami"},
		"hello":                                {"exec", "--namespace", b.namespace, "web", "--", "timeout", "5", "wget", "-qO-", address + ":8080"},
		"hello\n":                              {"get", "--raw", "/api/v1/namespaces/" + b.namespace + "/services/web:8080/proxy/"},
	} {
		b.Eventually(t, func() error {
			result := b.TryKubectl(t, "", args...)
			if result.Err == nil && !strings.Contains(result.Stdout, want) {
				return fmt.Errorf("kubectl %v printed %q, want %q", args, result.Stdout, want)
			}
			return result.Err
		})
	}
}

func TestNodeRunsAWorkflow(t *testing.T) {
	b := newNodeBench(t)
	b.Kubectl(t, "create", "--namespace", b.namespace, "role", "executor", "--verb=create,patch", "--resource=workflowtaskresults.argoproj.io")
	b.Kubectl(t, "create", "--namespace", b.namespace, "rolebinding", "executor", "--role=executor", "--serviceaccount="+b.namespace+":default")
	b.apply(`
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: hello, namespace: NAMESPACE}
spec:
  entrypoint: main
  ttlStrategy: {secondsAfterCompletion: 600, secondsAfterSuccess: 600, secondsAfterFailure: 600}
  templates:
    - name: main
      container: {image: %s, command: [sh, -c, "echo hello >/tmp/out"]}
      outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}`, node.ShellImage)
	b.awaitField("workflow/hello", ".status.phase", "Succeeded")
	b.awaitField("workflow/hello", ".status.nodes.hello.outputs.parameters[0].value", "hello")
}

func TestNodeSnapshotsAClaimAfterAFailure(t *testing.T) {
	b := newNodeBench(t)
	b.writeClaim()
	resume := b.FailSnapshots(t, b.namespace, "data")
	b.apply(`
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: first, namespace: NAMESPACE}
spec: {source: {persistentVolumeClaimName: data}}`)
	b.awaitField("volumesnapshot/first", ".status.error.message", "busy")
	resume()
	b.awaitField("volumesnapshot/first", ".status.readyToUse", "true")
	b.apply(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: copy, namespace: NAMESPACE}
spec:
  storageClassName: %s
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 16Mi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: first}`, node.WaitingStorageClass)
	b.checkClaim("copy")
}

func TestNodeReplicatesAClaim(t *testing.T) {
	b := newNodeBench(t)
	b.writeClaim()
	b.apply(`
apiVersion: v1
kind: Secret
metadata: {name: restic, namespace: NAMESPACE}
stringData: {RESTIC_REPOSITORY: %q, RESTIC_PASSWORD: secret}
---
apiVersion: volsync.backube/v1alpha1
kind: ReplicationSource
metadata: {name: out, namespace: NAMESPACE}
spec:
  sourcePVC: data
  trigger: {manual: once}
  restic: {repository: restic, copyMethod: Snapshot, moverSecurityContext: {runAsUser: 1000}}`, node.ResticRepository(b.namespace))
	b.awaitField("replicationsource/out", ".status.lastManualSync", "once")
	b.apply(`
apiVersion: volsync.backube/v1alpha1
kind: ReplicationDestination
metadata: {name: in, namespace: NAMESPACE}
spec:
  trigger: {manual: once}
  restic: {repository: restic, copyMethod: Direct, moverSecurityContext: {runAsUser: 1000},
    capacity: 16Mi, accessModes: [ReadWriteOnce], storageClassName: %s}`, node.WaitingStorageClass)
	b.awaitField("replicationdestination/in", ".status.lastManualSync", "once")
	b.awaitField("pvc/volsync-in-dest", ".metadata.ownerReferences[0].kind", "ReplicationDestination")
	b.checkClaim("volsync-in-dest")
}

// The data mover needs every part: the server, the node agent, snapshots and the store.
func TestNodeMovesAClaimThroughVelero(t *testing.T) {
	b := newNodeBench(t)
	velero := b
	velero.namespace = "velero"
	b.writeClaim()
	b.apply(`
apiVersion: velero.io/v1
kind: Backup
metadata: {name: NAMESPACE, namespace: velero}
spec: {includedNamespaces: [NAMESPACE], includedResources: [persistentvolumeclaims, persistentvolumes], snapshotMoveData: true}`)
	velero.awaitField("backup.velero.io/"+b.namespace, ".status.phase", "Completed")
	if len(b.StoredObjects(t, "kopia/"+b.namespace+"/")) == 0 {
		t.Error("the store holds no volume data")
	}
	b.Kubectl(t, "delete", "--namespace", b.namespace, "pvc/data")
	b.apply(`
apiVersion: velero.io/v1
kind: Restore
metadata: {name: NAMESPACE, namespace: velero}
spec: {backupName: NAMESPACE}`)
	velero.awaitField("restore.velero.io/"+b.namespace, ".status.phase", "Completed")
	b.checkClaim("data")
}
