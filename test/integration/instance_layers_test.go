package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// layerOf returns values that give each of some keys the layer's name.
func layerOf(name, keys, more string) string {
	var pairs []string
	for _, key := range keys {
		pairs = append(pairs, fmt.Sprintf("%q:%q", string(key), name))
	}
	return "{" + strings.Join(pairs, ",") + more + "}"
}

// rendered returns the values that the chart's templates saw.
func (a *app) rendered() map[string]any {
	a.t.Helper()
	var shown corev1.ConfigMap
	a.get("rendered", &shown)
	var values map[string]any
	harness.Must(a.t, json.Unmarshal([]byte(shown.Data["values"]), &values))
	return values
}

func (a *app) storeSecretValues(data map[string]string) {
	a.t.Helper()
	manifest, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": a.named("secret"), "stringData": data})
	harness.Must(a.t, err)
	harness.Must(a.t, a.env.TryKubectl(a.t, string(manifest), "apply", "-f-").Err)
}

func (a *app) awaitComposedSecrets(count int) {
	a.t.Helper()
	a.env.Eventually(a.t, func() error {
		if names := a.kubectl("get", "secrets", "-oname"); strings.Count(names, "-secret-values-") != count {
			return fmt.Errorf("want %d composed Secrets among %s", count, names)
		}
		return nil
	})
}

func TestInstanceValuesComeInLayers(t *testing.T) {
	t.Parallel()
	literals := map[string]string{"syntax": "a,b={c}", "quotes": `"q'`, "lines": "one\ntwo\n", "digits": "007", "flag": "true"}
	raw := func(text string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(text)} }
	for _, source := range append([]appsv1alpha1.ValuesSource{appsv1alpha1.ValuesSourceInline}, referenceSources...) {
		t.Run(string(source), func(t *testing.T) {
			t.Parallel()
			own := layerOf("own", "ef", `,"removed":null`)
			a := newApp(t).inline(own)
			if source != appsv1alpha1.ValuesSourceInline {
				a.refer(source).store("values.yaml", own)
			}
			// Enforced values bind every instance of a chart, so each case has its own.
			a.Spec.Chart.Name = "layers-" + strings.ToLower(string(source))
			a.Spec.Chart.URL = a.env.Registry().Push(t, a.env.ChartFromFiles(t, a.Spec.Chart.Name, a.Spec.Chart.Version, map[string]string{
				"values.yaml":             layerOf("chart", "abcdef", `,"removed":1,"banned":1`),
				"templates/rendered.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: rendered}, data: {values: {{ toJson .Values | quote }} }}",
			})).URL
			a.catalog(appsv1alpha1.CatalogEntrySpec{
				Chart:        &appsv1alpha1.CatalogChart{URL: a.Spec.Chart.URL, Name: a.Spec.Chart.Name},
				Integrations: &appsv1alpha1.CatalogIntegrations{Ingress: &appsv1alpha1.IntegrationFragment{Values: raw(layerOf("fragment", "cdef", ""))}},
				Values: &appsv1alpha1.CatalogValues{
					Defaults: raw(layerOf("defaults", "bcdef", "")), Enforced: raw(layerOf("enforced", "f", `,"banned":null`)),
				},
			})
			a.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: "a.example.com"}}
			a.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "secret", Key: "document"}, {Name: "secret", Key: "flag", TargetPath: "e"}}
			data := map[string]string{"document": layerOf("secret", "def", `,"password":"m4rk3r"`)}
			want := map[string]any{"a": "chart", "b": "defaults", "c": "fragment", "d": "secret", "e": "own", "f": "enforced", "password": "m4rk3r"}
			for key, literal := range literals {
				a.Spec.SecretValues = append(a.Spec.SecretValues, appsv1alpha1.SecretValue{Name: "secret", Key: key, TargetPath: key})
				data[key], want[key] = literal, literal
			}
			a.create().expect("Ready=False/WaitingForSecret", "Secret secret, which spec.secretValues[0] names")
			a.storeSecretValues(data)
			a.expect("Ready=True/HelmReleaseReadyWithWarnings").expect("Warning=True/ValueEnforced", "precedence at f")
			a.equal("values", a.rendered(), want)
			a.equal("revision", a.revision(), 1)
			checkEditsOfSecretValues(a, data)
		})
	}
}

func checkEditsOfSecretValues(a *app, data map[string]string) {
	document := data["document"]
	data["document"] = "password: *m4rk3r"
	a.storeSecretValues(data)
	a.expect("Ready=False/WaitingForSecret", "not valid YAML").awaitEvents("WaitingForSecret")
	shown := a.kubectl("get", "applicationinstances,helmreleases,events", "-oyaml")
	a.equal("the Secret's content is shown", strings.Contains(shown, "m4rk3r"), false)

	data["document"], data["syntax"] = document, "edited"
	a.storeSecretValues(data)
	a.env.Eventually(a.t, func() error {
		if got := a.rendered()["syntax"]; got != "edited" {
			return fmt.Errorf("the chart still has %v", got)
		}
		return nil
	})
	a.expect("Ready=True/HelmReleaseReadyWithWarnings").awaitComposedSecrets(1)
	a.kubectl("delete", "secrets", "-lapps.vworkspace.io/composed")
	a.awaitComposedSecrets(1)
	a.equal("revision", a.revision(), 2)
	a.remove()
	a.awaitComposedSecrets(0)
}
