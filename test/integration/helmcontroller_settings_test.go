package integration

// Like those of helmcontroller_test.go, these scenarios must pass with the stand-in and with Flux's helm-controller.

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// fromTemplate points the source at a chart with one template.
func (r *bareRelease) fromTemplate(template string) *bareRelease {
	r.t.Helper()
	chart := r.env.ChartFromFiles(r.t, "own", "1.0.0", map[string]string{"templates/object.yaml": "---\n" + template})
	r.patch(r.source, fmt.Sprintf("spec: {url: %q}", r.env.Registry().Push(r.t, chart).URL+"/own"))
	return r
}

func TestHelmControllerWithoutWaiting(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("install: {disableWait: true}, upgrade: {disableWait: true}, " + fluxNeverReady)
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	r.patch(r.hr, "spec: {values: {message: two}}")
	r.await(fluxUpgraded + "v2:1.0.0:deployed v1:1.0.0:superseded")
}

func TestHelmControllerRetriesAtAnyNewGeneration(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("values: {fail: {apply: true}}")
	r.await(fluxInstallFailed + "v1:1.0.0:failed failures=1/1/0")
	r.patch(r.hr, "spec: {interval: 2h}")
	r.await("Stalled=T/RetriesExceeded Ready=F/UpgradeFailed Released=F/UpgradeFailed v2:1.0.0:failed v1:1.0.0:failed failures=1/0/1")
}

func TestHelmControllerAppliesCRDsInAnUpgrade(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t)
	r.patch(r.source, fmt.Sprintf("spec: {url: %q}", r.env.ChartRegistry()+"/"+cluster.AwkwardChart))
	// The subchart with the crds folder is disabled at first.
	r.create("values: {deployment: {enabled: false}}").await(fluxInstalled + "v1:1.0.0:deployed")
	r.patch(r.hr, "spec: {values: {widgets: {enabled: true}}}")
	r.awaitMessage("Released", "failed to apply CustomResourceDefinitions: failed to create CustomResourceDefinition widgets.awkward.test")
	r.patch(r.hr, "spec: {upgrade: {crds: Skip}}")
	r.awaitMessage("Released", `no matches for kind "Widget"`)
}

func TestHelmControllerRefusesAKeyThatComesTwice(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).fromTemplate("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  a: one\n  a: two").create("")
	r.awaitMessage("Released", "error while running post render")
	r.awaitMessage("Released", `mapping key "a" already defined`)
}

func TestHelmControllerDriftThatCannotBeUndone(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).fromTemplate("{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {password: new}}")
	r.create("driftDetection: {mode: warn, ignore: [{paths: [/data], target: {kind: Secret}}]}")
	r.awaitMessage("Ready", "Helm install succeeded")
	r.patch(&corev1.Secret{ObjectMeta: r.meta}, "immutable: true, stringData: {password: kept}")
	r.request("1")
	r.env.AwaitCondition(t, r.hr, "Ready", "False", "StateError")
	r.awaitMessage("Ready", "Could not determine release state: unable to determine cluster state: Secret/"+r.meta.Namespace+"/app dry-run failed")

	r.patch(r.hr, `spec: {driftDetection: {ignore: [{paths: [""], target: {kind: Secret}}]}}`)
	r.env.AwaitCondition(t, r.hr, "Ready", "True", "InstallSucceeded")
}

func TestHelmControllerUpgradesForNewPostRenderers(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("")
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	r.patch(r.hr, `spec: {postRenderers: [{kustomize: {patches: [`+
		`{target: {kind: ConfigMap, name: app}, patch: '[{"op":"replace","path":"/data/message","value":"patched"}]'}]}}]}`)
	r.await(fluxUpgraded + "v2:1.0.0:deployed v1:1.0.0:superseded")
	r.equal("message", r.configMap().Data["message"], "patched")
}

func TestHelmControllerGivesUpOnACrashingPodAtOnce(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).fromTemplate(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: "{{ .Values.image }}"}]}}`)
	r.create("timeout: 1h, values: {image: old}, install: {disableWait: true}, upgrade: {remediation: {remediateLastFailure: true}}")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.meta.Namespace, Name: "app-0"}}
	r.env.Await(t, pod, func() error { return nil })
	r.env.Kubectl(t, "-n", pod.Namespace, "patch", "pod", pod.Name, "--subresource=status", "--type=merge", "-p",
		`{"status":{"phase":"Running","containerStatuses":[{"name":"main","state":{"waiting":{"reason":"CrashLoopBackOff"}}}]}}`)
	r.patch(r.hr, "spec: {values: {image: new}}")
	r.awaitMessage("Remediated", "failed: release app failed: failed early due to stalled resources: [StatefulSet/")
}
