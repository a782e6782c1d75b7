package validation

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestValidateCatalogChartValuesAndInstall(t *testing.T) {
	const pinned = `chart: {url: "oci://a.example", name: app}, `
	large := `{a: ` + strings.Repeat("b", 64<<10) + `}`
	for _, test := range []struct{ spec, want string }{
		{`chart: {url: "oci://a.example", name: app, sourceType: oci, secretRef: {name: a}, certSecretRef: {name: b}}`, ""},
		{`chart: {url: "oci://a.example", name: app, sourceType: helm}`, "chart.url"},
		{`chart: {url: "https://a.example", name: app, sourceType: git, secretRef: {}, certSecretRef: {name: a/b}}`,
			"chart.sourceType chart.secretRef.name chart.certSecretRef.name"},
		{`versions: {stops: [v1.0.0, 2.x, ""]}`, "versions.stops[1] versions.stops[2]"},
		{`values: {defaults: {a: 1}}`, ""},
		{`values: {enforced: {a: 1}}`, "chart"},
		{pinned + `values: {defaults: [1], enforced: ` + large + `}`, "values.defaults values.enforced"},
		{`install: {}`, "chart"},
		{pinned + `install: {version: 1.0.0, capabilities: {backup: velero}, deletionPolicy: KeepData, generatedValues: [a.b, a.bc]}`, ""},
		{pinned + `install: {version: latest, capabilities: ` + large + `, deletionPolicy: Keep}`,
			"install.version install.capabilities install.deletionPolicy"},
		{pinned + `install: {generatedValues: [a.b, "", a.b.c, a]}`,
			"install.generatedValues[1] install.generatedValues[2] install.generatedValues[3]"},
		{pinned + `install: {generatedValues: [` + strings.Repeat("a,", maxSecretValues+1) + `]}`, "install.generatedValues"},
	} {
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
		if err := yaml.UnmarshalStrict([]byte("{"+test.spec+"}"), &entry.Spec); err != nil {
			t.Fatal(err)
		}
		wantFields(t, test.spec[:min(len(test.spec), 200)], ValidateCatalogEntry(entry), test.want)
	}
}
