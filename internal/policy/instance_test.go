package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func fromYAML[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestVersionRules(t *testing.T) {
	rules := Instances{Entries: []*appsv1alpha1.CatalogEntry{fromYAML[appsv1alpha1.CatalogEntry](t, `
metadata: {name: app}
spec:
  chart: {url: "oci://good.example/charts", name: app}
  versions: {minimum: v1.1.0, allowed: ["1.x", "2.0.0-rc.1"], forbidden: ["1.3.0", "1.5.x"], deprecated: ["<1.2.0"]}`)}}
	for _, c := range []struct{ catalogID, url, version, want string }{
		{"app", "oci://good.example/charts", "1.2.0", ""},
		{"app", "oci://good.example/charts", "2.0.0-rc.1", ""},
		{"app", "oci://good.example/charts", "1.1.0", "deprecated"},
		{"app", "oci://good.example/charts", "1.0.9", "minimum"},
		{"app", "oci://good.example/charts", "v1.3.0+build", "forbidden"},
		{"app", "oci://good.example/charts", "1.5.1-rc.1", "forbidden"},
		{"app", "oci://good.example/charts", "2.0.0", "allowed"},
		{"app", "oci://else.example/charts", "1.2.0", "pins"},
		{"alias", "oci://GOOD.example:443/charts/", "1.3.0", "forbidden"},
		{"alias", "oci://else.example/charts", "1.3.0", ""},
	} {
		instance := &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef: appsv1alpha1.AppReference{CatalogID: c.catalogID}, Chart: &appsv1alpha1.ChartSpec{URL: c.url, Name: "app", Version: c.version},
		}}
		got := append(rules.Violations(instance), rules.Warnings(instance)...)
		if (len(got) == 0) != (c.want == "") || c.want != "" && !strings.Contains(got[0].Message, c.want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestPlainHTTPNeedsAnInsecurePrefix(t *testing.T) {
	cluster := fromYAML[opsv1alpha1.Cluster](t, `{spec: {chartSources: {insecure: ["http://lab.example/charts"]}}}`)
	for _, c := range []struct {
		cluster *opsv1alpha1.Cluster
		url     string
		allowed bool
	}{{cluster, "http://lab.example/charts", true}, {cluster, "http://lab.example/other", false}, {nil, "http://lab.example/charts", false}} {
		instance := &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{Chart: &appsv1alpha1.ChartSpec{URL: c.url, Name: "app"}}}
		if got := (Instances{Cluster: c.cluster}).Violations(instance); (len(got) == 0) != c.allowed {
			t.Errorf("%s: got %v", c.url, got)
		}
	}
}

func TestInlineSecrets(t *testing.T) {
	for values, want := range map[string]string{
		`{db: {rootPassword: x}}`:                            "v.db.rootPassword",
		`{ADMIN_TOKEN: x}`:                                   "v.ADMIN_TOKEN",
		`{s3: [{secret-access-key: x}]}`:                     "v.s3[0].secret-access-key",
		`{s3: {secretKey: x}}`:                               "v.s3.secretKey",
		`{env: [{name: DB_PASSWORD, value: x}]}`:             "v.env[0].value",
		`{tls: "-----BEGIN EC PRIVATE KEY-----\nx"}`:         "v.tls",
		`{password: "", token: true, passwordKey: x}`:        "",
		`{existingSecret: db, tokenSecretKey: k}`:            "",
		`{existingSecretPassword: k}`:                        "",
		`{secretKeys: {password: k}, secretRef: {token: k}}`: "",
		`{tls: "-----BEGIN CERTIFICATE-----"}`:               "",
	} {
		var got string
		for _, finding := range inlineSecrets(*fromYAML[freeform.Object](t, values), field.NewPath("v")) {
			got += finding.Field
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", values, got, want)
		}
	}
}

func TestIntegrate(t *testing.T) {
	instance := fromYAML[appsv1alpha1.ApplicationInstance](t, `
metadata: {namespace: team}
spec:
  release: {name: blog, namespace: team}
  integrations: {ingress: {enabled: true, host: a.example}, certManager: {enabled: true}, externalSecrets: {enabled: false}}`)
	entry := fromYAML[appsv1alpha1.CatalogEntry](t, `
spec:
  integrations:
    ingress: {deprecated: use a route, values: {web: {hosts: ["${host}"], tls: "${release}.${namespace}", other: "${else}"}}}`)
	got, findings := Integrate(instance, entry, *fromYAML[freeform.Object](t, `{web: {tls: own, port: 1}}`))
	want := fromYAML[freeform.Object](t, `{web: {hosts: [a.example], tls: blog.team, other: "${else}"}, certManager: {enabled: true}}`)
	if diff := cmp.Diff(*want, got); diff != "" {
		t.Errorf("values (-want +got):\n%s", diff)
	}
	var reasons []string
	for _, finding := range findings {
		reasons = append(reasons, finding.Reason)
	}
	if got := strings.Join(reasons, " "); got != "IntegrationDeprecated IntegrationOverridden IntegrationNotMapped" || !strings.HasPrefix(findings[1].Message, "web.tls ") {
		t.Errorf("findings: %v", findings)
	}
}

func TestOnlyTheOldOperatorsKeysBecomeACondition(t *testing.T) {
	instance := fromYAML[appsv1alpha1.ApplicationInstance](t,
		`{metadata: {annotations: {apps.vworkspace.io/reconcile: disabled, apps.vworkspace.io/colour: red}}}`)
	got := Instances{}.Warnings(instance)
	if len(got) != 1 || got[0].Reason != appsv1alpha1.ReasonIgnoredAnnotation || !strings.Contains(got[0].Message, "spec.suspend") {
		t.Errorf("got %v", got)
	}
}
