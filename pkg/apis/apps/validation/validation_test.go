package validation

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const validInstance = `{"metadata":{"name":"app","namespace":"team"},"spec":{
"appRef":{"catalogId":"app"},"chart":{"sourceType":"oci","url":"oci://a.example/charts/","name":"app","version":"1.0.0"},
"release":{"name":"app","namespace":"team"},"values":{"source":"inline","inline":{}}}}`

func patched(t *testing.T, patch string) *appsv1alpha1.ApplicationInstance {
	t.Helper()
	patchJSON, yamlErr := yaml.YAMLToJSON([]byte(patch))
	merged, mergeErr := jsonpatch.MergePatch([]byte(validInstance), patchJSON)
	instance := &appsv1alpha1.ApplicationInstance{}
	if err := errors.Join(yamlErr, mergeErr, json.Unmarshal(merged, instance)); err != nil {
		t.Fatal(err)
	}
	appsv1alpha1.SetObjectDefaults_ApplicationInstance(instance)
	return instance
}

func wantFields(t *testing.T, input string, errs field.ErrorList, want string) {
	t.Helper()
	var got []string
	for _, err := range errs {
		got = append(got, strings.TrimPrefix(err.Field, "spec."))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%.100s:\n got %v\nwant errors at %q", input, errs, want)
	}
}

func TestValidateApplicationInstance(t *testing.T) {
	for patch, want := range map[string]string{
		`{}`: "",
		`{metadata: {name: ` + strings.Repeat("a", 63) + `}}`:        "",
		`{metadata: {name: ` + strings.Repeat("a", 64) + `}}`:        "metadata.name",
		`{spec: {release: {name: ` + strings.Repeat("a", 53) + `}}}`: "",
		`{spec: {release: {name: ` + strings.Repeat("a", 54) + `}}}`: "release.name",
		`{spec: null}`: "appRef.catalogId chart release values",
		`{spec: {mode: other, deletionPolicy: Keep}}`:                                                                            "mode deletionPolicy",
		`{spec: {mode: placeholder}}`:                                                                                            "chart values",
		`{spec: {mode: placeholder, chart: null, values: null, release: null}}`:                                                  "",
		`{spec: {chart: {sourceType: git, name: "../x", version: "1.x"}}}`:                                                       "chart.sourceType chart.name chart.version",
		`{spec: {mode: placeholder, chart: null, values: null, stopped: true, release: {wait: false, skipCRDs: true}}}`:          "stopped release.wait release.skipCRDs",
		`{spec: {mode: placeholder, chart: null, values: null, deletionProtection: true}}`:                                       "",
		`{spec: {stopped: true, deletionPolicy: KeepData, chart: {trackDigest: false}, release: {wait: false, skipCRDs: true}}}`: "",
		`{spec: {chart: {sourceType: helm, url: "https://a.example", trackDigest: false}}}`:                                      "chart.trackDigest",
		`{spec: {chart: {sourceType: helm}}}`:                                                                                    "chart.url",
		`{spec: {chart: {url: "https://a.example"}}}`:                                                                            "chart.url",
		`{spec: {chart: {secretRef: {name: ""}, certSecretRef: {name: A}}}}`:                                                     "chart.secretRef.name chart.certSecretRef.name",
		`{spec: {release: {namespace: other, timeout: 61m, driftDetection: Often}}}`:                                             "release.namespace release.timeout release.driftDetection",
		`{spec: {release: {timeout: "-1m"}}}`:                                                                                    "release.timeout",
		`{spec: {values: {inline: null}}}`:                                                                                       "values.inline",
		`{spec: {values: {source: secretRef}}}`:                                                                                  "values.inline values.secretRef",
		`{spec: {values: {configMapRef: {name: a, key: b}}}}`:                                                                    "values.configMapRef",
		`{spec: {values: {source: secretRef, inline: null, secretRef: {name: a}}}}`:                                              "values.secretRef.key",
		`{spec: {values: {inline: {a: ` + strings.Repeat("a", 512<<10) + `}}}}`:                                                  "values.inline",
		`{spec: {integrations: {ingress: {enabled: true}}}}`:                                                                     "integrations.ingress.host",
		`{spec: {integrations: {ingress: {enabled: true, host: "{{ .Values }}"}}}}`:                                              "integrations.ingress.host",
		`{spec: {integrations: {ingress: {enabled: true, host: "*.team.example.com"}}}}`:                                         "",
	} {
		wantFields(t, patch, ValidateApplicationInstance(patched(t, patch)), want)
	}
}

func TestValidateApplicationInstanceUpdate(t *testing.T) {
	for patch, want := range map[string]string{
		`{spec: {chart: {sourceType: helm, url: "https://b.example", version: 2.0.0}}}`: "",
		`{spec: {chart: {name: other}, release: {name: other}}}`:                        "chart.name release.name",
		`{spec: {release: {namespace: other}}}`:                                         "release.namespace release.namespace",
		`{spec: {mode: placeholder, chart: null, values: null}}`:                        "mode",
	} {
		wantFields(t, patch, ValidateApplicationInstanceUpdate(patched(t, patch), patched(t, "{}")), want)
	}
}

func TestDeletionFieldsStayEditable(t *testing.T) {
	const stored = `{spec: {chart: {version: "1.x"}, deletionProtection: true}}`
	for patch, want := range map[string]string{
		`{spec: {chart: {version: "1.x"}, deletionPolicy: KeepData}}`: "",
		`{spec: {chart: {version: "1.x"}, deletionPolicy: Keep}}`:     "deletionPolicy",
		`{spec: {chart: {version: "1.x"}, suspend: true}}`:            "chart.version",
	} {
		wantFields(t, patch, ValidateApplicationInstanceUpdate(patched(t, patch), patched(t, stored)), want)
	}
}

func TestValidateCatalogEntry(t *testing.T) {
	for spec, want := range map[string]string{
		`{versions: {allowed: [">=1.0.0 <2", "v3.0.0"], minimum: 1.0.0}}`:    "",
		`{versions: {allowed: [""], forbidden: [latest], minimum: "1.x"}}`:   "versions.allowed[0] versions.forbidden[0] versions.minimum",
		`{chart: {url: a.example}}`:                                          "chart.url chart.name",
		`{integrations: {ingress: {values: [1], deprecated: "\e[31m red"}}}`: "integrations.ingress.values integrations.ingress.deprecated",
	} {
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
		if err := yaml.Unmarshal([]byte(spec), &entry.Spec); err != nil {
			t.Fatal(err)
		}
		wantFields(t, spec, ValidateCatalogEntry(entry), want)
	}
}

func TestValidateHooks(t *testing.T) {
	const pinned = `chart: {url: "oci://a.example", name: app}, hooks: `
	for _, test := range []struct{ spec, want string }{
		{`hooks: {}`, "chart"},
		{pinned + `{verify: [{name: a, command: [check, ""], timeout: 2h}], afterBackup: [{name: a, command: [b], container: c}]}`, ""},
		{pinned + `{beforeBackup: [{name: a, command: [b]}, {name: a}]}`, "hooks.beforeBackup[1].name hooks.beforeBackup[1].command"},
		{pinned + `{afterBackup: [{name: A, container: "-", command: ["\0"]}]}`,
			"hooks.afterBackup[0].name hooks.afterBackup[0].container hooks.afterBackup[0].command"},
		{pinned + `{afterRestore: [{name: a, command: [b], timeout: 3h}]}`, "hooks.afterRestore[0].timeout"},
		{pinned + `{verify: [{name: a, command: [` + strings.Repeat("b", 4097) + `]}]}`, "hooks.verify[0].command"},
		{pinned + `{verify: [` + strings.Repeat("{},", 9) + `]}`, "hooks.verify"},
		{pinned + `{verify: [{name: a, command: [b], podSelector: {matchExpressions: [{key: c, operator: In}]}}]}`,
			"hooks.verify[0].podSelector.matchExpressions[0].values"},
	} {
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
		if err := yaml.Unmarshal([]byte("{"+test.spec+"}"), &entry.Spec); err != nil {
			t.Fatal(err)
		}
		wantFields(t, test.spec, ValidateCatalogEntry(entry), test.want)
	}
}
