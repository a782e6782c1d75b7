package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// The Flux objects of the instance "app", as the controller and helm-controller would make them.
const (
	ownLabel   = "labels: {app.vworkspace.io/application-instance: app}"
	ownRelease = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, ` + ownLabel + `},
		spec: {interval: 10m, chart: {spec: {chart: sample, sourceRef: {kind: HelmRepository, name: app-source}}}}}`
	ownRepository = `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: app-source, ` + ownLabel + `},
		spec: {url: "http://127.0.0.1:1"}}`
	ownRegistry = `{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app-source, ` + ownLabel + `},
		spec: {interval: 10m, url: "oci://127.0.0.1:1/sample"}}`
	originLabels = "labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: NAMESPACE}"
	ownChart     = `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: NAMESPACE-app, ` + originLabels + `},
		spec: {interval: 10m, chart: sample, sourceRef: {kind: HelmRepository, name: app-source}}}`
)

// parse returns a manifest's object in the tenant's namespace, whose name replaces the word NAMESPACE.
func (n *tenant) parse(text string) *unstructured.Unstructured {
	n.t.Helper()
	object := n.objectsOf("---\n" + strings.NewReplacer("NAMESPACE", n.namespace, "\t", " ").Replace(text))[0]
	object.SetNamespace(n.namespace)
	return object
}

func (n *tenant) createAll(manifests ...string) []*unstructured.Unstructured {
	n.t.Helper()
	var objects []*unstructured.Unstructured
	for _, text := range manifests {
		objects = append(objects, n.parse(text))
		n.Create(n.t, objects[len(objects)-1])
	}
	return objects
}

func notReady(reason, message string) string {
	return fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"False","reason":%q,"message":%q,"lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`,
		reason, message)
}

// report returns the report on "app", and its JSON.
func (n *tenant) report(user *harness.User) (*appsv1alpha1.ApplicationInstanceReport, string) {
	n.t.Helper()
	report, err := user.Clientset.AppsV1alpha1().ApplicationInstances(n.namespace).GetReport(n.t.Context(), "app", metav1.GetOptions{})
	harness.Must(n.t, err)
	text, err := json.Marshal(report)
	harness.Must(n.t, err)
	return report, string(text)
}

func TestReportShowsOnlyTheInstancesOwn(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	viewer := n.UserWithRoles(t, n.namespace, "viewer", "vworkspace:view")
	reported := func() string {
		report, _ := n.report(viewer)
		rows := []string{string(report.Health)}
		for _, object := range report.FluxObjects {
			rows = append(rows, object.Kind)
		}
		for _, w := range report.Workloads {
			rows = append(rows, fmt.Sprintf("%s/%s=%d/%d", w.Kind, w.Name, w.AvailableReplicas, w.Replicas))
		}
		return strings.Join(rows, " ")
	}
	wantEqual(t, "before the install", reported(), "Unknown")

	objects := n.createAll(ownRelease, ownRepository, ownChart, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, `+originLabels+`},
		spec: {replicas: 2, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)
	harness.Must(t, n.patchStatus(n.app, `{"status":{"health":"Down"}}`))
	wantEqual(t, "its own", reported(), "Down HelmRelease HelmRepository HelmChart Deployment/web=0/2")

	const disown = `{"metadata":{"labels":{"app.vworkspace.io/application-instance":"other","helm.toolkit.fluxcd.io/namespace":"other"}}}`
	harness.Must(t, n.patch(n.User, objects[2], disown))
	wantEqual(t, "with another's HelmChart", reported(), "Down HelmRelease HelmRepository Deployment/web=0/2")
	harness.Must(t, n.patch(n.User, objects[0], disown))
	wantEqual(t, "with another's HelmRelease", reported(), "Down HelmRepository")
	harness.Must(t, n.patch(n.User, objects[1], disown))
	wantEqual(t, "with another's source", reported(), "Down")
}

func TestReportQuotesSecretsOnlyToTheirReaders(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.Grant(t, n.namespace, "lister", allow("", "secrets", "list"))
	n.Grant(t, n.namespace, "viewer", allow("", "secrets", "get", "values"))
	lister, viewer := n.UserWithRoles(t, n.namespace, "lister", "vworkspace:view"), n.UserWithRoles(t, n.namespace, "viewer", "vworkspace:view")
	objects := n.createAll(ownRelease, ownRegistry)
	release, source := objects[0], objects[1]
	want := func(user *harness.User, quoted, withheld bool) {
		t.Helper()
		report, text := n.report(user)
		if strings.Contains(text, "hunter2") != quoted || report.MessagesWithheld != withheld || strings.Contains(text, `\u001b`) {
			t.Errorf("%s got %s, want the message quoted: %t, withheld: %t", user.Name, text, quoted, withheld)
		}
	}

	harness.Must(t, n.patchStatus(source, notReady("AuthenticationFailed", "can't parse hunter2")))
	harness.Must(t, n.patchStatus(release, notReady("SourceNotReady", "not ready: can't parse hunter2")))
	want(viewer, false, false)
	want(lister, true, false)

	harness.Must(t, n.patchStatus(source, notReady("Progressing", "fetching")))
	harness.Must(t, n.patchStatus(release, strings.Replace(notReady("InstallFailed", "execution error at (a): ESC[2Jhunter2"), "ESC", `\u001b`, 1)))
	want(viewer, true, false)
	harness.Must(t, n.patch(n.User, release, `{"spec":{"valuesFrom":[{"kind":"Secret","name":"values"}]}}`))
	want(viewer, false, true)
	want(lister, true, false)
}

func TestHealthSelectsInstances(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.Create(t, n.instance("other"))
	client := n.Clientset.AppsV1alpha1().ApplicationInstances(n.namespace)
	down := metav1.ListOptions{FieldSelector: "status.health=Down"}
	watcher, err := client.Watch(t.Context(), down)
	harness.Must(t, err)
	defer watcher.Stop()

	harness.Must(t, n.patchStatus(n.app, `{"status":{"health":"Down"}}`))
	wantEqual(t, "the first event", (<-watcher.ResultChan()).Type, watch.Added)
	for selector, want := range map[string]string{"status.health=Down": "app", "status.health!=Down": "other", "status.health=Unknown": "other"} {
		got := n.Kubectl(t, "get", "appinst", "-n", n.namespace, "--field-selector", selector, "-o", "jsonpath={..metadata.name}")
		wantEqual(t, selector, got, want)
	}
	harness.WantText(t, n.Kubectl(t, "get", "appinst", "app", "-n", n.namespace), "HEALTH", " Down ")
	harness.Must(t, n.patchStatus(n.app, `{"status":{"health":"Healthy"}}`))
	wantEqual(t, "the event of its recovery", (<-watcher.ResultChan()).Type, watch.Deleted)
}
