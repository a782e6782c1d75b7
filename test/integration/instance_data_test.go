package integration

import (
	"fmt"
	"testing"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// dataChart has a claim and a generated password that the value drop leaves out, another Secret, and a Deployment that needs no node.
var dataChart = map[string]string{"templates/objects.yaml": `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: "{{ .Values.message }}"}}
{{- if not .Values.dropToken }}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: {{ .Values.replicas | default 0 }}
  selector: {matchLabels: {app: app}}
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: none}]}}
{{- if not .Values.drop }}
---
{apiVersion: v1, kind: Secret, metadata: {name: password}, data: {password: "{{ randAlphaNum 16 | b64enc }}"}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}`}

const onUninstall = `{.metadata.annotations.apps\.vworkspace\.io/on-uninstall}{.metadata.deletionTimestamp}`

func newDataApp(t *testing.T) *app {
	a := newApp(t).ofFiles(dataChart)
	a.Spec.Release.Wait = new(false)
	return a
}

// awaitOutput waits until kubectl get prints a field of an object as wanted.
func (a *app) awaitOutput(t *testing.T, object, path, want string) {
	t.Helper()
	a.env.Eventually(t, func() error {
		if got := a.kubectl("get", object, "--ignore-not-found", "--output=jsonpath="+path); got != want {
			return fmt.Errorf("%s of %s is %q, want %q", path, object, got, want)
		}
		return nil
	})
}

func TestInstanceKeepsAClaimThatItsChartDrops(t *testing.T) {
	t.Parallel()
	a := newDataApp(t).create().ready()
	a.awaitOutput(t, "pvc/data", onUninstall, appsv1alpha1.OnUninstallDeleted)
	const policy = `{.metadata.annotations.helm\.sh/resource-policy}`
	a.awaitOutput(t, "secret/token", policy, "keep")
	a.awaitOutput(t, "secret/password", policy, "keep")

	a.edit(func() { a.inline(`{"dropToken":true}`) })
	a.awaitOutput(t, "secret/token", "{.metadata.name}", "")
	a.edit(func() { a.inline(`{"dropToken":true,"drop":true,"message":"two"}`) }).awaitShown("two").expect("Warning=True/ClaimNotInRelease", "claim data")
	a.awaitOutput(t, "pvc/data", onUninstall, appsv1alpha1.OnUninstallKept)
	a.awaitOutput(t, "secret/password", policy+`{.metadata.annotations.apps\.vworkspace\.io/kept-for-claims}`, "keep")
}

func TestInstanceRunsOnWhatItsPredecessorKept(t *testing.T) {
	t.Parallel()
	a := newDataApp(t)
	a.Spec.DeletionPolicy, a.Spec.Chart.TrackDigest = appsv1alpha1.DeletionPolicyKeepData, new(false)
	again := a.sibling("app")
	again.Spec = *a.Spec.DeepCopy()
	a.create().ready()
	claim := a.kubectl("get", "pvc/data", "--output=jsonpath={.metadata.uid}")
	password := a.kubectl("get", "secret/password", "--output=jsonpath={.data.password}")

	a.remove()
	a.awaitOutput(t, "deployments,helmreleases,helmcharts,helmrepositories,secrets", "{.items[*].metadata.name}", "password token")
	a.awaitOutput(t, "pvc/data", onUninstall, appsv1alpha1.OnUninstallKept)
	again.create().ready()
	a.awaitOutput(t, "secret/password", "{.data.password}", password)
	a.awaitOutput(t, "pvc/data", "{.metadata.uid}{.metadata.deletionTimestamp}", claim)
}

func TestInstanceStopsAndStartsWithoutHelm(t *testing.T) {
	t.Parallel()
	a := newDataApp(t).inline(`{"replicas":2}`).create().expect("Ready=Unknown/Installing", "Waiting for its workloads")
	a.edit(func() { a.Spec.Stopped = true })
	a.awaitOutput(t, "applicationinstance/app", "{.status.health}", string(appsv1alpha1.HealthStopped))
	a.awaitOutput(t, "pods", "{.items[*].metadata.name}", "")
	// No replicas is no proof that the workloads can run.
	a.expect("Ready=Unknown/Reconciling", "stopped")
	a.edit(func() { a.Spec.Stopped = false })
	a.awaitOutput(t, "deployment/app", "{.spec.replicas}", "2")
	a.equal("revisions", a.revision(), 1)
}

func TestDeletingAStoppedInstanceDeploysNothing(t *testing.T) {
	t.Parallel()
	a := newDataApp(t).create().ready()
	a.awaitOutput(t, "pvc/data", onUninstall, appsv1alpha1.OnUninstallDeleted)
	const readyWithWarnings = "Ready=True/HelmReleaseReadyWithWarnings"
	a.edit(func() { a.inline(`{"drop":true}`) }).expect(readyWithWarnings)
	a.edit(func() { a.Spec.Stopped = true }).expect(readyWithWarnings)
	// An upgrade to these values would take the claim back, and the uninstall would then delete it.
	a.edit(func() { a.inline(`{}`) }).expect("Ready=Unknown/Reconciling", "suspended").remove()
	a.absent("configmap/app")
	a.awaitOutput(t, "pvc/data", onUninstall, appsv1alpha1.OnUninstallKept)
}

func TestRestoreFromDoesNothingOverKeptDataButNotOverLeftovers(t *testing.T) {
	t.Parallel()
	a := newApp(t).ofFiles(map[string]string{"templates/claim.yaml": `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {helm.sh/resource-policy: keep}}
spec: {accessModes: [ReadWriteOnce], volumeName: "{{ .Release.Namespace }}", resources: {requests: {storage: 1Gi}}}`})
	a.Spec.DeletionPolicy, a.Spec.Release.Wait = appsv1alpha1.DeletionPolicyKeepData, new(false)
	again := a.sibling("app")
	again.Spec = *a.Spec.DeepCopy()
	again.Spec.DeletionPolicy, again.Spec.RestoreFrom = appsv1alpha1.DeletionPolicyDelete, &appsv1alpha1.RestoreFrom{Name: "gone"}
	third := again.DeepCopy()
	a.create().ready().remove()

	again.create().ready()
	again.equal("the phase", again.Status.Restore.Phase, appsv1alpha1.RestoreSkipped)
	again.remove()
	harness.WantText(t, fmt.Sprint(a.env.Client.Create(t.Context(), third)), "spec.restoreFrom.name", "no such RestorePoint")
}
