package valuekeys

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var values map[string]any
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	return values
}

func TestUnknownValues(t *testing.T) {
	database := &Chart{Defaults: parse(t, `{auth: {password: ""}, replicas: 1}`)}
	database.Reads.AddTemplate([]byte(`{{ .Values.auth.password }} {{ .Values.auth.passwordFile }}`))
	chart := Chart{Subcharts: map[string]*Chart{"database": database, "cache": nil}, Defaults: parse(t, `
replicaCount: 1
image: {tag: "", pullPolicy: Always}
persistence: {enabled: false, size: 1Gi}
ingress: {hosts: [], secretName: ""}
podAnnotations: {scrape: "true"}
resources: {limits: {memory: 1Gi}, minReplicas: 1}
ports: {http: 80}
files: {first.conf: "", LEVEL: "", value1: ""}
probe: {period: 1}
extra: {}
global: {registry: ""}
cache: {password: "", architecture: standalone}
`)}
	chart.Reads.AddTemplate([]byte(`
{{- /* once .Values.ingress.host */}}
{{ .Values.replicaCount }} {{ $.Values.image.tags }} {{- if .Values.persistence }}{{ .Values.persistence.enabled }}{{ end }}
{{ range .Values.ingress.hosts }}{{ .host }} {{ .enable }}{{ end }} {{ .Values.database.replica }} {{ index .Values "image" "digest" }}
{{ toYaml .Values.resources }} {{ toYaml .Values.ports }} {{ toYaml .Values.files }} {{ with .Values.probe }}{{ .periods }}{{ end }}`))
	chart.Reads.AddPath("database.auths")
	for given, want := range map[string]string{
		`{replicaCount: 2, image: {tag: a}, somethingElse: 1}`: "",
		`{replicaCuont: 2}`:                         "replicaCuont>replicaCount",
		`{replicacount: 2, image: {pullpolicy: a}}`: "image.pullpolicy>image.pullPolicy replicacount>replicaCount",
		`{persistenze: {enabled: true}}`:            "persistenze>persistence",
		`{persistence: {enable: true}}`:             "persistence.enable>persistence.enabled",
		`{ingress: {host: a}}`:                      "ingress.host>ingress.hosts",
		`{resources: {limts: {}}}`:                  "resources.limts>resources.limits",
		`{databse: {}}`:                             "databse>database",
		`{database: {auth: {pasword: a}}}`:          "database.auth.pasword>database.auth.password",
		`{cache: {pasword: a}}`:                     "cache.pasword>cache.password",
		// Templates or conditions read these, although values.yaml omits them.
		`{image: {tags: a}, probe: {periods: 1}}`:                     "",
		`{database: {replica: 1, auths: 1, auth: {passwordFile: a}}}`: "",
		// These maps are the user's, or are passed on whole.
		`{podAnnotations: {scrapes: a}, extra: {any: 1}}`:                 "",
		`{global: {regitsry: a}, database: {global: {a: b}}}`:             "",
		`{resources: {maxReplicas: 2}, ports: {https: 443}}`:              "",
		`{files: {first.cnf: a, LEVELS: b, value2: c}, cache: {arch: a}}`: "",
	} {
		var found []string
		for _, unknown := range UnknownValues(chart, parse(t, given)) {
			found = append(found, unknown.Path+">"+unknown.Nearest)
		}
		if got := strings.Join(found, " "); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestUnknownValuesAreBounded(t *testing.T) {
	defaults, given := map[string]any{}, map[string]any{}
	for i := range 1000 {
		defaults[fmt.Sprintf("setting%dname", i)], given[fmt.Sprintf("seting%dname", i)] = 1, 1
	}
	if found := UnknownValues(Chart{Defaults: defaults}, given); len(found) != MaxUnknown {
		t.Errorf("found %d keys, want %d", len(found), MaxUnknown)
	}
}
