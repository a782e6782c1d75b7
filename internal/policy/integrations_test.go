package policy

import (
	"regexp"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Placeholders are replaced once and as text: no host adds a key, changes a key or is expanded itself.
func FuzzPlaceholders(f *testing.F) {
	f.Add("https://${host}/${release}.${namespace}", "app.example.com")
	f.Add("${host}", `","admin":true,"a":"`)
	f.Add("$${host}{release} ${other} ${host", "${namespace}$")
	placeholder := regexp.MustCompile(`\$\{(host|release|namespace)\}`)
	f.Fuzz(func(t *testing.T, text, host string) {
		if !utf8.ValidString(text) {
			return
		}
		shaped := func(value string) freeform.Object {
			return freeform.Object{"key " + text: value, "list": []any{freeform.Object{"deep": value}, int64(1), nil}}
		}
		fragment, err := freeform.Encode(shaped(text))
		if err != nil {
			t.Fatal(err)
		}
		entry := &appsv1alpha1.CatalogEntry{}
		entry.Spec.Integrations = &appsv1alpha1.CatalogIntegrations{Ingress: &appsv1alpha1.IntegrationFragment{Values: fragment}}
		instance := &appsv1alpha1.ApplicationInstance{}
		instance.Namespace, instance.Spec.Release = "team", &appsv1alpha1.ReleaseSpec{Name: "blog"}
		instance.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: host}}

		meanings := map[string]string{"${host}": host, "${release}": "blog", "${namespace}": "team"}
		want := shaped(placeholder.ReplaceAllStringFunc(text, func(name string) string { return meanings[name] }))
		got, _ := Integrate(instance, entry, nil)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}
