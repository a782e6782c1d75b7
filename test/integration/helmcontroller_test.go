package integration

// These scenarios hold the stand-in to Flux's helm-controller. They must pass
// with either, so run them with the real one on PATH after any change.

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const (
	fluxInstalled     = "Ready=T/InstallSucceeded Released=T/InstallSucceeded "
	fluxUpgraded      = "Ready=T/UpgradeSucceeded Released=T/UpgradeSucceeded "
	fluxInstallFailed = "Stalled=T/RetriesExceeded Ready=F/InstallFailed Released=F/InstallFailed "
	// fluxNeverReady asks for a Deployment, which has no node to run on.
	fluxNeverReady = "values: {workload: {enabled: true, image: none}}"
)

func TestHelmControllerLifeCycle(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("commonMetadata: {labels: {team: a}, annotations: {note: b}}")
	namespace := r.meta.Namespace
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	r.env.AwaitCondition(t, r.source, "Ready", metav1.ConditionTrue, "")
	_, digest, _ := strings.Cut(r.source.Status.Artifact.Revision, "@")
	version := "1.0.0+" + strings.TrimPrefix(digest, "sha256:")[:12]
	status, rendered := r.hr.Status, r.configMap()
	r.equal("attempt", status.LastAttemptedRevision+" "+status.LastAttemptedRevisionDigest, version+" "+digest)
	r.equal("history", fmt.Sprintln(status.History[0].ChartVersion, status.History[0].OCIDigest, status.History[0].Action), fmt.Sprintln(version, digest, "install"))
	r.equal("inventory", fmt.Sprint(status.Inventory.Entries),
		fmt.Sprintf("[{%[1]s_app-rendered__Secret v1} {%[1]s_app__ConfigMap v1} {%[1]s_app__Service v1}]", namespace))
	r.equal("labels", fmt.Sprint(rendered.Labels),
		"map[app.kubernetes.io/managed-by:Helm helm.toolkit.fluxcd.io/name:app helm.toolkit.fluxcd.io/namespace:"+namespace+" team:a]")
	r.equal("annotations", fmt.Sprint(rendered.Annotations), "map[meta.helm.sh/release-name:app meta.helm.sh/release-namespace:"+namespace+" note:b]")
	r.awaitMessage("Ready", "Helm install succeeded for release "+namespace+"/app.v1 with chart sample@"+version)

	r.patch(r.source, "spec: {ref: {tag: 1.1.0}}")
	r.await(fluxUpgraded + "v2:1.1.0:deployed v1:1.0.0:superseded")
	r.request("1", "forceAt")
	r.await(fluxUpgraded + "v3:1.1.0:deployed v2:1.1.0:superseded")

	r.patch(r.hr, "spec: {suspend: true, commonMetadata: {labels: {team: c}}}")
	r.await(fluxUpgraded + "v3:1.1.0:deployed v2:1.1.0:superseded")
	r.patch(r.hr, "spec: {suspend: false}")
	r.await(fluxUpgraded + "v4:1.1.0:deployed v3:1.1.0:superseded")
	r.equal("label", r.configMap().Labels["team"], "c")

	r.delete(r.hr)
	r.env.AwaitGone(t, rendered)
}

func TestHelmControllerValues(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("values: {a: inline}, valuesFrom: [{kind: ConfigMap, name: low}, {kind: Secret, name: high}]")
	r.await("Ready=F/ValuesError unobserved")
	low := &corev1.ConfigMap{Data: map[string]string{"values.yaml": "{a: low, b: low, message: low}"}}
	low.Namespace, low.Name = r.meta.Namespace, "low"
	high := &corev1.Secret{StringData: map[string]string{"values.yaml": "{a: high, message: high}"}}
	high.Namespace, high.Name, high.Labels = r.meta.Namespace, "high", map[string]string{"reconcile.fluxcd.io/watch": "Enabled"}
	r.env.Create(t, low, high)
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("a: inline\nb: low\nmessage: high\n")))
	r.equal("attempted digest", r.hr.Status.LastAttemptedConfigDigest, want)
	r.equal("deployed digest", r.hr.Status.History[0].ConfigDigest, want)

	r.patch(high, "stringData: {values.yaml: 'message: edited'}")
	r.await(fluxUpgraded + "v2:1.0.0:deployed v1:1.0.0:superseded")
	r.equal("message", r.configMap().Data["message"], "edited")
}

func TestHelmControllerSources(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t)
	r.patch(r.source, "spec: {ref: {tag: 9.9.9}}")
	r.create("").await("Ready=F/SourceNotReady unobserved")
	r.patch(r.source, "spec: {ref: {tag: 1.0.0}}")
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	uid := r.configMap().UID

	classic := r.env.HelmRepository(t).Push(t, r.env.Chart(t, cluster.SampleChart, "2.0.0"))
	r.env.Create(t, &sourcev1.HelmRepository{ObjectMeta: r.meta, Spec: sourcev1.HelmRepositorySpec{URL: classic.URL, Interval: r.hr.Spec.Interval}})
	r.patch(r.hr, "spec: {chartRef: null, chart: {spec: {chart: sample, version: 2.0.0, sourceRef: {kind: HelmRepository, name: app}}}}")
	r.await(fluxUpgraded + "v2:2.0.0:deployed v1:1.0.0:superseded")
	r.equal("version and digests", r.hr.Status.History[0].ChartVersion+r.hr.Status.History[0].OCIDigest+r.hr.Status.LastAttemptedRevisionDigest, "2.0.0")
	chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: r.meta.Namespace, Name: r.meta.Namespace + "-app"}}
	r.equal("HelmChart", r.hr.Status.HelmChart, chart.Namespace+"/"+chart.Name)

	r.patch(r.hr, "spec: {chart: null, chartRef: {kind: OCIRepository, name: app}}")
	r.await(fluxUpgraded + "v3:1.0.0:deployed v2:2.0.0:superseded")
	r.env.AwaitGone(t, chart)
	r.equal("UID", string(r.configMap().UID), string(uid))

	r.patch(r.hr, "spec: {chartRef: {namespace: default}}")
	r.await("Stalled=T/AccessDenied Ready=F/AccessDenied Released=T/UpgradeSucceeded v3:1.0.0:deployed v2:2.0.0:superseded")
}

func TestHelmControllerTagOfAnotherVersion(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t)
	registry := r.env.Registry().Push(t, r.env.Chart(t, cluster.SampleChart, "1.0.0"))
	registry.Copy(t, cluster.SampleChart+":1.0.0", cluster.SampleChart+":2.0.0")

	r.patch(r.source, fmt.Sprintf("spec: {url: %q, ref: {tag: 2.0.0}}", registry.URL+"/"+cluster.SampleChart))
	r.create("").await("Ready=F/ChartMutateError unobserved")
	r.awaitMessage("Ready", "artifact revision 2.0.0 does not match chart version 1.0.0")
}

func TestHelmControllerFailedInstall(t *testing.T) {
	t.Parallel()
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: first, annotations: {helm.sh/hook: pre-install}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}`
	for _, tc := range []struct{ name, spec, template, state, message string }{
		{name: "timeout", spec: "timeout: 3s, " + fluxNeverReady,
			state: fluxInstallFailed + "v1:1.0.0:failed failures=1/1/0", message: "timeout waiting for: [Deployment/"},
		{name: "hook", spec: "timeout: 3s", template: job,
			state: fluxInstallFailed + "v1:1.0.0:failed failures=1/1/0", message: "failed pre-install: timeout waiting for: [Job/"},
		{name: "retried", spec: "values: {fail: {apply: true}}, install: {remediation: {retries: 1}}",
			state: fluxInstallFailed + "v1:1.0.0:failed failures=2/2/0", message: "not a valid key"},
		{name: "uninstalled", spec: "values: {fail: {apply: true}}, install: {remediation: {remediateLastFailure: true}}",
			state: fluxInstallFailed + "Remediated=T/UninstallSucceeded v1:1.0.0:uninstalling failures=1/1/0", message: "not a valid key"},
		{name: "retried later", spec: "values: {fail: {apply: true}}, install: {strategy: {name: RetryOnFailure, retryInterval: 1h}}",
			state: "Ready=F/InstallFailed Released=F/InstallFailed v1:1.0.0:failed failures=1/1/0", message: "not a valid key"},
		{name: "template error", spec: "values: {fail: {render: oops}}",
			state: "Ready=F/InstallFailed Released=F/InstallFailed failing:install unobserved", message: `asked to fail with "oops"`},
		{name: "beyond the account's rights", template: "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, namespace: default}}",
			state: "Ready=F/InstallFailed Released=F/InstallFailed failing:install unobserved", message: `:app" cannot get resource "configmaps"`},
		{name: "another's object", spec: "install: {disableTakeOwnership: true}", template: "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}",
			state: "Ready=F/InstallFailed Released=F/InstallFailed failing:install unobserved", message: "invalid ownership metadata"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := newBareRelease(t)
			if tc.template != "" {
				chart := r.env.ChartFromFiles(t, "own", "1.0.0", map[string]string{"templates/object.yaml": "---\n" + tc.template})
				r.patch(r.source, fmt.Sprintf("spec: {url: %q}", r.env.Registry().Push(t, chart).URL+"/own"))
			}
			r.create(tc.spec).await(tc.state)
			r.awaitMessage("Ready", tc.message)
		})
	}
}

func TestHelmControllerFailedUpgrade(t *testing.T) {
	t.Parallel()
	const rolledBack = "Stalled=T/RetriesExceeded Ready=F/RollbackSucceeded Released=F/UpgradeFailed Remediated=T/RollbackSucceeded "
	r := newBareRelease(t).create("values: {fail: {apply: false}}, upgrade: {remediation: {remediateLastFailure: true}}")
	r.await(fluxInstalled + "v1:1.0.0:deployed")

	r.patch(r.hr, "spec: {values: {fail: {apply: true}}}")
	r.await(rolledBack + "v3:1.0.0:deployed v2:1.0.0:failed v1:1.0.0:superseded failures=1/0/1")
	r.equal("the rollback's action and digest", string(r.hr.Status.History[0].Action)+r.hr.Status.History[0].OCIDigest, "rollback")
	r.awaitMessage("Stalled", "Failed to upgrade after 1 attempt(s)")
	r.request("1")
	r.await(rolledBack + "v3:1.0.0:deployed v2:1.0.0:failed v1:1.0.0:superseded failures=1/0/1")
	r.request("2", "resetAt")
	r.await(rolledBack + "v5:1.0.0:deployed v4:1.0.0:failed v3:1.0.0:superseded failures=1/0/1")

	// Going back to what is deployed needs no new revision.
	r.patch(r.hr, "spec: {values: {fail: {apply: false}}}")
	r.await(fluxUpgraded + "v5:1.0.0:deployed v4:1.0.0:failed v3:1.0.0:superseded")

	r.patch(r.hr, "spec: {values: {fail: {apply: true}}, upgrade: null}")
	r.await("Stalled=T/RetriesExceeded Ready=F/UpgradeFailed Released=F/UpgradeFailed " +
		"v6:1.0.0:failed v5:1.0.0:deployed v4:1.0.0:failed v3:1.0.0:superseded failures=1/0/1")
	r.patch(r.hr, "spec: {values: null}")
	r.await(fluxUpgraded + "v7:1.0.0:deployed v6:1.0.0:failed v5:1.0.0:superseded")
}

func TestHelmControllerDrift(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("driftDetection: {mode: warn}")
	r.await(fluxInstalled + "Drifted=F/NoDriftDetected v1:1.0.0:deployed")
	r.patch(r.configMap(), "data: {message: edited}")
	r.delete(&corev1.Service{ObjectMeta: r.meta})
	r.request("1")
	r.await(fluxInstalled + "Drifted=T/DriftDetected v1:1.0.0:deployed")
	r.awaitMessage("Drifted", fmt.Sprintf("ConfigMap/%[1]s/app changed (0 additions, 1 changes, 0 removals)\nService/%[1]s/app removed", r.meta.Namespace))
	r.equal("message", r.configMap().Data["message"], "edited")

	r.patch(r.hr, "spec: {driftDetection: {mode: enabled}}")
	r.await(fluxInstalled + "Drifted=F/NoDriftDetected v1:1.0.0:deployed")
	r.equal("message", r.configMap().Data["message"], "hello")
}

func TestHelmControllerLeavesAndAdopts(t *testing.T) {
	t.Parallel()
	r := newBareRelease(t).create("")
	r.await(fluxInstalled + "v1:1.0.0:deployed")
	uid := r.configMap().UID
	r.patch(r.hr, "spec: {suspend: true}")
	r.delete(r.hr)

	r.create("").await(fluxUpgraded + "v2:1.0.0:deployed")
	r.delete(r.account)
	r.delete(r.hr)
	r.equal("UID", string(r.configMap().UID), string(uid))
}

func TestHelmControllerUnlocksAfterCrash(t *testing.T) {
	r := newBareRelease(t).create(fluxNeverReady)
	// Helm stores the pending revision before it applies anything.
	r.env.Await(t, &corev1.Service{ObjectMeta: r.meta}, func() error { return nil })
	r.env.KillComponent(t, cluster.HelmController)
	r.patch(r.hr, "spec: {values: null}")
	r.env.StartComponent(t, cluster.HelmController)
	r.await(fluxUpgraded + "v2:1.0.0:deployed")
}
