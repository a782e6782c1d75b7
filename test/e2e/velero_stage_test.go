//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const (
	// plantTree leaves a volume that only its owner can enter, with files of several owners and modes.
	plantTree = `cd /data; mkdir -p a/b empty; echo A > a/b/note; echo x > tool; ln -s a/b/note link; truncate -s 64M sparse
chown 7:8 a/b/note; chown -h 9:9 link; chown 1234:1234 . a; chmod 400 a/b/note; chmod 4755 tool; chmod 2750 a; chmod 1777 empty; chmod 00700 .`
	listTree = `cd /data; find . | sort | xargs stat -c '%N %u:%g %a %F'; find . -type f | sort | xargs -r md5sum`
)

// asRoot runs a script on a claim, in a Pod whose mount changes no owner and no mode.
func (d dataTenant) asRoot(claim, script string) string {
	d.t.Helper()
	pod := d.ShellPod(d.namespace, claim, script)
	pod.Spec.SecurityContext, pod.Spec.Containers[0].SecurityContext = nil, nil
	output := d.RunPod(d.t, pod)
	d.kubectl("delete", "pod", pod.Name, "--ignore-not-found")
	return output
}

// mountInJob starts a Job whose Pod mounts a claim read-only. Velero takes Pods in the order of their names.
func (d dataTenant) mountInJob(name, claim string) {
	d.t.Helper()
	d.apply(fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {spec: {restartPolicy: Never, terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: %q, command: [sleep, "3600"], volumeMounts: [{name: shared, mountPath: /data}]}],
  volumes: [{name: shared, persistentVolumeClaim: {claimName: %s, readOnly: true}}]}}}}`, name, node.ShellImage, claim))
	d.exec("job/"+name, "true")
}

// entangle has the database's Pod depend on what no staging namespace has, and returns what undoes that.
func (d dataTenant) entangle() (undo func()) {
	d.t.Helper()
	d.kubectl("create", "priorityclass", d.namespace, "--value=1")
	d.kubectl("create", "secret", "generic", "former")
	d.kubectl("create", "serviceaccount", "former")
	d.kubectl("patch", blogWeb, "--patch=spec: {template: {spec: {securityContext: {fsGroup: null}}}}")
	d.kubectl("patch", blogDB, fmt.Sprintf(`--patch=spec: {template: {
  metadata: {annotations: {post.hook.restore.velero.io/command: '["touch", "/data/hooked"]'}},
  spec: {priorityClassName: %s, serviceAccountName: former, securityContext: {fsGroup: null},
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
      {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {part: web}}}]}},
    containers: [{name: main, volumeMounts: [{name: former, mountPath: /former}, {name: scratch, mountPath: /scratch}]}],
    volumes: [{name: former, secret: {secretName: former}}, {name: scratch, emptyDir: {}}]}}}`, d.namespace))
	d.kubectl("rollout", "status", blogWeb, blogDB)
	d.exec(blogDB, "touch /scratch/file")
	return func() {
		d.kubectl("patch", blogDB, `--patch=spec: {template: {spec: {priorityClassName: null, serviceAccountName: default, affinity: null,
  volumes: [{name: former, secret: null, emptyDir: {}}]}}}`)
		d.kubectl("rollout", "status", blogDB)
		d.kubectl("delete", "priorityclass/"+d.namespace, "secret/former", "serviceaccount/former")
	}
}

func (d dataTenant) wantNothingStaged(restore *opsv1alpha1.Operation) {
	d.t.Helper()
	d.Eventually(d.t, func() error {
		// A staging namespace has the Operation's UID in its name.
		all := d.Kubectl(d.t, "get", "namespaces,persistentvolumes,volumesnapshotcontents", `--output=jsonpath={range .items[*]}`+
			`{.kind} {.metadata.name} {.metadata.labels.ops\.vworkspace\.io/staged-by} {.spec.claimRef.namespace}{.spec.volumeSnapshotRef.namespace}{"\n"}{end}`)
		for object := range strings.Lines(all) {
			if strings.Contains(object, string(restore.UID)) {
				return errors.New("still staged: " + object)
			}
		}
		return nil
	})
}

func TestVeleroRestoresTheWholeTree(t *testing.T) {
	t.Parallel()
	const byFiles = "defaultVolumesToFsBackup: true"
	for name, test := range map[string]struct {
		backup     string
		notInPlace bool
	}{
		"files":              {backup: byFiles},
		"snapshots":          {},
		"moved snapshots":    {backup: "snapshotMoveData: true"},
		"files after a loss": {backup: byFiles, notInPlace: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := dataTenant{newPodTenant(t, nil), opsv1alpha1.EngineVelero}
			d.install("storageClass: directory-wait", "blog")
			// One claim of the application that no Pod mounts, and a neighbour's.
			idle := d.Claim(d.namespace, "idle")
			idle.Labels = map[string]string{"app.vworkspace.io/application-instance": "blog"}
			d.Create(t, idle, d.Claim(d.namespace, "theirs"))
			disentangle := d.entangle()
			d.mountInJob("a-report", blogWebClaim)
			d.mountInJob("neighbour", "theirs")
			all, trees := []string{blogWebClaim, blogDBClaim, idle.Name}, map[string]string{}
			for _, claim := range all {
				trees[claim] = d.asRoot(claim, plantTree+"; echo "+claim+" > name; "+listTree)
			}
			d.wantVolumes(d.ends(d.backup("nightly", test.backup), veleroBackedUp), "3/3")
			d.kubectl("delete", "--cascade=foreground", "job/a-report")
			disentangle()
			theirs := d.volumesOf("theirs")

			var restore *opsv1alpha1.Operation
			if test.notInPlace {
				d.suspend(true)
				d.scale(0, blogWeb, blogDB)
				d.lose(all...)
				restore = d.ends(d.restore("fromOperation: nightly"), veleroRestored+": data of 3 volumes")
			} else {
				for _, claim := range all {
					d.asRoot(claim, "cd /data; rm -r a; touch newer; chmod 777 .")
				}
				restore = d.ends(d.restore("fromOperation: nightly, inPlace: true"), "Succeeded/RestoredInPlace")
			}
			for _, claim := range all {
				if diff := cmp.Diff(trees[claim], d.asRoot(claim, listTree)); diff != "" || !strings.Contains(trees[claim], "1234:1234 700") {
					t.Errorf("claim %s held:\n%s\n-then +now:\n%s", claim, trees[claim], diff)
				}
			}
			if now := d.volumesOf("theirs"); now[0] != theirs[0] {
				t.Errorf("the neighbour's claim has moved to volume %s", now[0])
			}
			d.wantExisting("priorityclass/"+d.namespace+" job/a-report", "")
			d.wantNothingStaged(restore)
			// An error, or a wait for a claim, would alarm an administrator or hold up other tenants.
			d.Eventually(t, func() error {
				phases := d.Kubectl(t, "get", "restores.velero.io", "--namespace=velero", "--output=jsonpath={.items[*].status.phase}",
					"--selector="+opsv1alpha1.OperationLabel+"="+string(restore.UID))
				if phases != "Completed" && phases != "Completed Completed" {
					return fmt.Errorf("the Velero Restores are %q", phases)
				}
				return nil
			})
		})
	}
}

func TestVeleroHelperThatIsRefusedCostsNoDowntime(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.install("statefulSet: false", "blog")
	d.write("A", blogWeb)
	d.ends(d.backup("nightly", "defaultVolumesToFsBackup: true"), veleroBackedUp)
	d.write("B", blogWeb)
	policy := strings.ReplaceAll(`---
{apiVersion: v1, kind: List, items: [
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: TENANT}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
    validations: [{message: no root here, expression: "!has(namespaceObject.metadata.annotations) ||
      !namespaceObject.metadata.annotations.exists(key, namespaceObject.metadata.annotations[key].startsWith('TENANT/'))"}]}},
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: TENANT}, spec: {
    policyName: TENANT, validationActions: [Deny], matchResources: {namespaceSelector: {matchExpressions: [
      {key: ops.vworkspace.io/staged-by, operator: Exists}]}}}}]}`, "TENANT", d.namespace)
	d.apply(policy)
	pods := d.kubectl("get", "pods", "--output=name")
	restore := d.ends(d.restore("fromOperation: nightly, inPlace: true"), "Failed/VolumesMissed: no root here")
	harness.Must(t, d.TryKubectl(t, policy, "delete", "--filename=-").Err)
	d.wantExisting("pods", strings.TrimSpace(pods))
	d.wantRead("B", blogWeb)
	d.wantNothingStaged(restore)
}

func TestVeleroLeavesADeletedNamespaceDeleted(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineVelero)
	d.placeholder()
	// So many that Velero is still at them when the namespace is deleted.
	var objects strings.Builder
	for i := range 500 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: many-%03d, labels: {many: many}}}\n", i)
	}
	harness.Must(t, d.TryKubectl(t, objects.String(), "create", "--namespace", d.namespace, "--filename=-").Err)
	d.ends(d.backup("nightly", "includedResources: [configmaps]"), veleroBackedUp)
	d.kubectl("delete", "--raw=/api/v1/namespaces/"+d.namespace+"/configmaps?labelSelector=many")
	restore := d.restore("fromOperation: nightly, scope: Namespace")
	d.Await(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: "many-000"}}, func() error { return nil })
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}}
	harness.Must(t, d.Client.Delete(t.Context(), namespace))
	d.AwaitGone(t, restore)
	// Velero is refused the namespace for each object that is left, a few times a second. If the namespace
	// had stayed, Velero would wait ten minutes for it to go.
	d.EventuallyWithin(t, 8*time.Minute, func() error {
		selector := "--selector=" + opsv1alpha1.OperationLabel + "=" + string(restore.UID)
		if left := d.Kubectl(t, "get", "restores.velero.io", "--namespace=velero", "--output=name", selector); left != "" {
			return fmt.Errorf("%s holds up Velero", left)
		}
		return nil
	})
	d.AwaitGone(t, namespace)
}
