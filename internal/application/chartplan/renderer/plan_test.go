package renderer

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

const marker = "m4rk3rXq7"

func TestVolatileFields(t *testing.T) {
	w := newWorld(t, files{
		"templates/a.yaml": configMap("a", `{"random": "{{ randAlpha 9 }}", "day": "{{ now | date "2006-01-02" }}",
			"order": "{{ keys (dict "a" 1 "b" 2) }}", "steady": "{{ .Release.Revision }} {{ .Release.IsUpgrade }}"}`),
		"templates/b.yaml": configMap("b-{{ randAlpha 9 | lower }}", "null"),
	}).deploy(configMap("a", `{"order": "[a b]"}`))
	result := w.plan("")
	for _, key := range []string{"random", "day", "order"} {
		if field := w.field(result, "a", "data."+key); !field.Volatile || field.From+field.To != "" {
			t.Errorf("want a volatile field, have %+v", field)
		}
	}
	if field := w.field(result, "a", "data.steady"); field.Volatile || field.To != `"2 true"` {
		t.Errorf("want the second revision, as an upgrade, have %+v", field)
	}
	w.want(result.Plan.Objects[1], `"action":"Add","fields":[{"path":"metadata.name","volatile":true}]`)
}

func TestSecretsDataIsNeverInThePlan(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(marker))
	deployed := []string{secret("login", `{"password": "`+marker+`", "user": "steady"}`),
		configMap("a", `{"url": "db://`+marker+`@db"}`)}
	const held = `{{ $p := (lookup "v1" "Secret" "team" "login").stringData.password }}`
	for name, tc := range map[string]struct{ template, values, want string }{
		"changed":   {secret("login", `{"password": "{{ .Values.a }}"}`), `{"a": "2` + marker + `"}`, `password","hidden":true`},
		"added":     {secret("new", `{"pin": "{{ .Values.a }}"}`), `{"a": "` + marker + `"}`, `"stringData.pin","hidden":true`},
		"repeated":  {configMap("a", `{"url": "other", "user": "steady"}`), "", `"data.url","hidden":true},{"path":"data.user","to"`},
		"encoded":   {held + configMap("a", `{"url": "{{ b64enc $p }}"}`), "", `"data.url","hidden":true`},
		"in a name": {held + configMap("a", `{"{{ $p }}": "x"}`), "", `data.(hidden)`},
		"in errors": {held + `{{ fail $p }}`, "", `(hidden)`},
		"refused":   {secret("refused", `{"pin": "{{ .Values.a }}"}`), `{"a": "` + marker + `"}`, "its words are left out"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, only(tc.template)).deploy(deployed...)
			w.refused["refused"] = metav1.Status{Code: http.StatusBadRequest, Message: "bad data: " + marker}
			result := w.plan(tc.values)
			w.want(result.Plan, tc.want)
			if text := asJSON(result); strings.Contains(strings.ToLower(text), strings.ToLower(marker)) || strings.Contains(text, encoded) {
				t.Errorf("the marker is in %s", text)
			}
		})
	}
}

func TestUsesLookup(t *testing.T) {
	const call = `{{ if false }}{{ lookup "v1" "Secret" "team" "a" }}{{ end }}`
	const composed = `# {{ tpl (print "{{ look" "up \"v1\" \"Secret\" \"team\" \"a\" }}") . }}`
	subchart := files{"charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 1.0.0", "charts/sub/templates/a.yaml": call}
	for name, tc := range map[string]struct {
		old, chart files
		values     string
		want       bool
	}{
		"only the word":         {chart: files{"templates/a.yaml": "# {{ 1 }} lookup {{ `nslookup` }}"}},
		"template":              {chart: only(call), want: true},
		"values":                {values: asJSON(map[string]string{"a": call}), want: true},
		"put together":          {chart: only(composed), want: true},
		"deployed subchart":     {old: subchart, want: true},
		"deployed version gone": {old: files{"Chart.yaml": "broken"}, want: true},
	} {
		w := newWorld(t, tc.chart).deploy()
		w.publish("1.0.0", tc.old)
		if result := w.plan(tc.values); result.UsesLookup != tc.want || result.Summary != "" {
			t.Errorf("%s: %s", name, asJSON(result))
		}
	}
}

func TestWordsLeaveOutWhatWasGiven(t *testing.T) {
	words := newWorld(t, only(configMap("web-{{ .Values.a }}", "null"))).plan(`{"a": "given"}`).Words
	if !slices.Contains(words, "web") || slices.Contains(words, "given") {
		t.Errorf("the words are %q", words)
	}
}

func TestLongValuesShowWhereTheyDiffer(t *testing.T) {
	padding := strings.Repeat("é", 500)
	from, to := shown(padding+"old"+padding, padding+"new"+padding)
	context := strings.Repeat("é", contextBytes/2)
	if from != `"...`+context+"old"+context+`..."` || to != `"...`+context+"new"+context+`..."` {
		t.Errorf("from %s to %s", from, to)
	}
}

func TestDeployedVersionThatIsNoLongerServed(t *testing.T) {
	const deployment = `{"apiVersion":"apps/%s","kind":"Deployment","metadata":{"name":"web"} }`
	w := newWorld(t, only(fmt.Sprintf(deployment, "v1"))).deploy(fmt.Sprintf(deployment, "v1beta1"))
	w.want(w.plan("").Plan.Refusals, `"subject":"Deployment/web"`, "no longer serves")
}

func TestOutageIsNoFailureOfTheChart(t *testing.T) {
	w := newWorld(t, only(configMap("a", "null")))
	w.plan("")
	w.refused["a"] = metav1.Status{Code: http.StatusServiceUnavailable}
	if result, err := chartplan.Compute(t.Context(), w.request); err == nil {
		t.Errorf("want an error, have %s", asJSON(result))
	}
}

func TestQuotaIsSummed(t *testing.T) {
	deployment := func(replicas int, strategy, image string) string {
		return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","namespace":"team"},`+
			`"spec":{"replicas":%d,"strategy":%s,`+
			`"template":{"spec":{"containers":[{"name":"main","image":%q}]} } } }`, replicas, strategy, image)
	}
	const (
		recreate = `{"type":"Recreate"}`
		rolling  = `{"rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"} }`
		set      = `{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db"},"spec":{"replicas":3,` +
			`"volumeClaimTemplates":[{"metadata":{"name":"data"},"spec":{"resources":{"requests":{"storage":"2Gi"} } } }]} }`
	)
	amounts := func(cpu, storage, configMaps string) corev1.ResourceList {
		return corev1.ResourceList{
			"requests.cpu": resource.MustParse(cpu), "requests.storage": resource.MustParse(storage),
			"configmaps": resource.MustParse(configMaps),
		}
	}
	for template, want := range map[string]string{
		deployment(2, recreate, "new"): "",
		deployment(2, rolling, "old"):  "",
		deployment(2, rolling, "new"):  "allows 1 of requests.cpu, 1 is in use, and the upgrade needs 500m more while",
		deployment(4, recreate, "old"): "allows 1 of requests.cpu, 1 is in use, and the upgrade needs 1 more",
		set:                            "allows 5Gi of requests.storage, 0 is in use, and the upgrade needs 6Gi more",
		configMap("a", "null") + "---\n" + configMap("b", "null"): "allows 1 of configmaps, 0 is in use, and the upgrade needs 2 more",
	} {
		w := newWorld(t, only(template)).deploy(deployment(2, rolling, "old"))
		w.limits = []client.Object{
			&corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "all"},
				Spec:       corev1.ResourceQuotaSpec{Hard: amounts("1", "5Gi", "1")},
				Status:     corev1.ResourceQuotaStatus{Used: amounts("1", "0", "0")},
			},
			&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "all"}, Spec: corev1.LimitRangeSpec{
				Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: amounts("500m", "0", "0")}},
			}},
		}
		result := w.plan("")
		if w.want(result.Plan.Refusals, want); len(result.Plan.Refusals) != min(len(want), 1) || result.Summary != "" {
			t.Errorf("%s: %s", template, asJSON(result))
		}
	}
}

// BenchmarkPlan plans an install of a chart like Nextcloud's with its subcharts: 250 templates, 1 MB of text and 30 objects.
func BenchmarkPlan(b *testing.B) {
	chart := files{}
	for sub := range 5 {
		folder := fmt.Sprintf("charts/sub%d/", sub)
		chart[folder+"Chart.yaml"] = fmt.Sprintf("apiVersion: v2\nname: sub%d\nversion: 1.0.0", sub)
		for i := range 50 {
			name := fmt.Sprintf("part%d-%d", sub, i)
			chart[folder+"values.yaml"] += strings.Repeat("# About it.\n", 100) +
				fmt.Sprintf("part%d: {enabled: %t, text: '{{ .Release.Name }}'}\n", i, i < 6)
			template := fmt.Sprintf("{{ if .Values.part%d.enabled }}\n", i) +
				"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata:\n"
			for key := range 50 {
				template += fmt.Sprintf("  key%d: {{ tpl .Values.part%d.text . | trunc 63 | quote }}\n", key, i)
			}
			chart[folder+"templates/"+name+".yaml"] = template + "{{ end }}"
		}
	}
	w := newWorld(b, chart)
	for b.Loop() {
		if result := w.plan(""); len(result.Plan.Objects) != 30 {
			b.Fatal(asJSON(result))
		}
	}
}
