package api

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (n *tenant) inline() string {
	n.t.Helper()
	// This client speaks protobuf, which carries the stored bytes as they are.
	stored, err := n.Clientset.AppsV1alpha1().ApplicationInstances(n.namespace).Get(n.t.Context(), n.app.Name, metav1.GetOptions{})
	harness.Must(n.t, err)
	n.app = stored
	return string(n.app.Spec.Values.Inline.Raw)
}

func (n *tenant) withValues(name, values string) string {
	return fmt.Sprintf(`
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  appRef: {catalogId: sample}
  chart: {sourceType: oci, url: %[3]q, name: sample, version: 1.0.0}
  release: {name: %[1]s, namespace: %[2]s}
  values: {source: inline, inline: %[4]s}
`, name, n.namespace, n.ChartRegistry(), values)
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	const values = `{"big":9223372036854775807,"empty":{},"html":"<a&b>","none":null}`
	n.app.Spec.Values.Inline = raw(values)
	harness.Must(t, n.Client.Update(t.Context(), n.app))
	generation := n.app.Generation

	n.Kubectl(t, "label", "appinst/app", "-n", n.namespace, "a=b")
	n.Kubectl(t, "patch", "appinst/app", "-n", n.namespace, "-p", `{"metadata":{"labels":{"c":"d"}}}`)
	wantEqual(t, "values", n.inline(), values)
	n.app.Spec.Values.Inline = raw(`{ "none": null, "html": "\u003ca&b>", "empty": {}, "big": 9223372036854775807 }`)
	harness.Must(t, n.Client.Update(t.Context(), n.app))
	wantEqual(t, "generation after another spelling", n.app.Generation, generation)
}

func TestTwoManagersOwnDifferentValues(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	apply := func(manager, values string) error {
		return n.TryKubectl(t, n.withValues("app", values), "apply", "--server-side", "--field-manager", manager, "-f", "-").Err
	}
	harness.Must(t, apply("one", `{image: {tag: a}, extra: 1}`))
	harness.Must(t, apply("two", `{image: {pull: Always}}`))
	harness.Must(t, apply("one", `{image: {tag: b}}`))
	wantEqual(t, "values", n.inline(), `{"image":{"pull":"Always","tag":"b"}}`)
	harness.WantText(t, fmt.Sprint(apply("two", `{image: {tag: c}}`)), "conflict", ".spec.values.inline.image.tag")
}

func TestClientSideApplyAndStrategicPatchInsideValues(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.app = n.instance("applied")
	for _, values := range []string{`{a: {b: 1, c: 2}, list: [1]}`, `{a: {b: 3}, list: [2]}`} {
		result := n.TryKubectl(t, "\ufeff---\r"+strings.ReplaceAll(n.withValues("applied", values), "\n", "\r\n"), "apply", "-f", "-")
		harness.Must(t, result.Err)
		wantEqual(t, "warnings", result.Stderr, "")
	}
	wantEqual(t, "values after apply", n.inline(), `{"a":{"b":3},"list":[2]}`)

	strategic := func(patch string) error {
		return n.Client.Patch(t.Context(), n.app, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	}
	harness.Must(t, strategic(`{"spec":{"values":{"inline":{"a":{"d":4},"list":null}}}}`))
	wantEqual(t, "values after a strategic patch", n.inline(), `{"a":{"b":3,"d":4}}`)
	wantRefusal(t, strategic(`{"spec":{"values":{"inline":{"$patch":"replace"}}}}`), 415, "--type=merge")
}

func TestInvalidInstanceGetsEveryErrorAndNoEcho(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	bad := n.instance("bad")
	bad.Spec.Chart.URL, bad.Spec.Chart.Version = "oci://user:hunter2@registry.example", "latest"
	bad.Spec.Release.Timeout, bad.Spec.Values.Inline = "soon", raw(`["hunter2"]`)
	err := n.try(n.User, bad)
	wantRefusal(t, err, 422, "spec.chart.url", "spec.chart.version", "spec.release.timeout", "spec.values.inline")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a credential is echoed: %v", err)
	}
	wantRefusal(t, n.patch(n.User, n.app, `{"spec":{"chart":{"name":"x"},"release":{"name":"x"}}}`), 422, "spec.chart.name", "spec.release.name", "immutable")
}

func TestNewInstanceIsNotReady(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	forged := n.instance("forged")
	forged.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "True", Reason: "Trust", LastTransitionTime: metav1.Now()}}
	n.Create(t, forged)
	wantEqual(t, "Ready", meta.FindStatusCondition(forged.Status.Conditions, "Ready").Status, metav1.ConditionUnknown)
	wantEqual(t, "defaults", fmt.Sprintln(forged.Spec.Mode, forged.Spec.DeletionPolicy, forged.Spec.Release.Timeout, forged.Spec.Release.DriftDetection), "managed Delete 5m Warn\n")
}
