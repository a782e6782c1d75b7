package layers_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func resolve(t *testing.T, manifest string, data map[string]string) (layers.Values, error) {
	t.Helper()
	instance := &appsv1alpha1.ApplicationInstance{}
	if err := yaml.UnmarshalStrict([]byte(manifest), instance); err != nil {
		t.Fatal(err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: map[string][]byte{}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	cluster := fake.NewClientBuilder().WithObjects(secret, &corev1.ConfigMap{ObjectMeta: secret.ObjectMeta, Data: data}).Build()
	return layers.Resolve(t.Context(), cluster, instance, nil)
}

func text(values freeform.Object) string {
	encoded, _ := freeform.Encode(values)
	return string(encoded.Raw)
}

func TestPublicValuesHoldNothingOfASecret(t *testing.T) {
	const catalog = "status: {catalogValues: {defaults: {a: default}, enforced: {d: enforced}}}"
	for spec, want := range map[string]string{
		"values: {inline: {b: inline}}":             `{"a":"default","b":"inline","d":"enforced"}`,
		"values: {configMapRef: {name: s, key: v}}": `{"a":"default","c":"read","d":"enforced"}`,
		"values: {secretRef: {name: s, key: v}}":    `{"a":"default","d":"enforced"}`,
		"secretValues: [{name: s, key: v}]":         `{"a":"default","d":"enforced"}`,
	} {
		values, err := resolve(t, "{spec: {"+spec+"}, "+catalog+"}", map[string]string{"v": "c: read"})
		if got := text(values.Public); err != nil || got != want || values.FromSecret != strings.Contains(spec, "secret") {
			t.Errorf("%s: %s, from a Secret: %t (%v), want %s", spec, got, values.FromSecret, err, want)
		}
	}
}

func TestProblemsNameTheFixAndQuoteNothing(t *testing.T) {
	data := map[string]string{"password": "hunter2", "binary": "hunter2\xff", "broken": "a: *hunter2", "large": strings.Repeat("hunter2", 80<<10)}
	for items, want := range map[string]string{
		"{name: other, key: a}":                 "Secret other, which spec.secretValues[0] names, does not exist",
		"{name: s, key: other}":                 `no key "other" in its data, which spec.secretValues[0] names`,
		"{name: s, key: password}":              "set spec.secretValues[0].targetPath",
		"{name: s, key: broken}":                "is not valid YAML",
		"{name: s, key: binary, targetPath: a}": "not UTF-8",
		"{name: s, key: large, targetPath: a}, {name: s, key: large, targetPath: b}": "With spec.secretValues[1], ",
	} {
		_, err := resolve(t, "spec: {secretValues: ["+items+"]}", data)
		problem, isProblem := errors.AsType[*layers.Problem](err)
		if !isProblem || !strings.Contains(problem.Message, want) || strings.Contains(problem.Message, "hunter2") {
			t.Errorf("%s: %.200v, want a problem with %q", items, err, want)
		}
	}
}
