package plans

import (
	"encoding/json"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const marker = "zebra4711"

// telltale has the marker wherever a chart can put it, beside one object that has it only in its values.
func telltale() chartplan.Result {
	findings := []opsv1alpha1.PlanFinding{{Subject: "auth." + marker, Message: "refuses " + marker}}
	fields := []opsv1alpha1.PlannedField{{Path: "data.title", From: marker, To: marker}, {Path: "data." + marker}}
	return chartplan.Result{
		Summary: "a template refused the values", Words: []string{"v1", "configmap", "data", "title", "auth", "web"},
		Plan: opsv1alpha1.OperationPlan{
			Failure: "fail: " + marker, DroppedClaims: []string{marker}, Refusals: findings, SchemaErrors: findings, UnknownValues: findings,
			Objects: []opsv1alpha1.PlannedObject{
				{APIVersion: "v1", Kind: "ConfigMap", Name: "app-web", Fields: fields},
				{
					APIVersion: marker, Kind: marker, Namespace: marker, Name: "app-" + marker,
					Images: []opsv1alpha1.PlannedImage{{Container: marker, From: marker, To: marker}},
				},
			},
		},
	}
}

func TestNothingOfASecretIsInTheViewForOthers(t *testing.T) {
	fromConfigMap := &appsv1alpha1.ValuesSpec{
		Source: appsv1alpha1.ValuesSourceConfigMap, ConfigMapRef: &appsv1alpha1.KeyReference{Name: "values", Key: "values.yaml"},
	}
	const listSecrets = "list this namespace's Secrets"
	for name, test := range map[string]struct {
		prepare func(*rig)
		needs   string
	}{
		"values from a Secret": {func(r *rig) { r.editInstance(takePin) }, listSecrets},
		"only after":           {func(r *rig) { r.change = takePin }, listSecrets},
		"lookup":               {func(r *rig) { r.result.UsesLookup = true }, listSecrets},
		"a release of unknown origin": {func(r *rig) {
			release := &helmv2.HelmRelease{}
			r.edit("app", release, func() { release.Labels = nil })
		}, listSecrets},
		"values from a ConfigMap": {func(r *rig) {
			r.editInstance(func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values = fromConfigMap })
		}, "get ConfigMap values"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, passwords(), &corev1.ConfigMap{ObjectMeta: named("values"), Data: map[string]string{"values.yaml": marker + ": 1"}})
			r.result = telltale()
			test.prepare(r)
			plan := r.planned()
			shown, err := json.Marshal([]any{plan.Summary, plan.Withheld})
			r.must(err)
			if plan.Needs.String() != test.needs || strings.Contains(string(shown), marker) || plan.Whole.Objects[0].Fields[0].To != marker {
				t.Fatalf("needs %q, and shows %s", plan.Needs, shown)
			}
			for _, want := range []string{`"name":"app-web"`, `"path":"data.title"`, `"data.(withheld)"`, "refused the values", "valuesWithheld"} {
				if !strings.Contains(string(shown), want) {
					t.Errorf("%s is missing from %s", want, shown)
				}
			}
		})
	}
}

func TestAPathIsShownAsFarAsItIsKnown(t *testing.T) {
	known := vocabulary{sets.New("spec", "env", "name", "web", "value", "example", "com", "service")}
	for path, want := range map[string]string{
		"spec.env[name=web].value":      "spec.env[name=web].value",
		"spec.env[12].value":            "spec.env[12].value",
		`spec["example.com/web"]`:       `spec["example.com/web"]`,
		`spec["example.com/other"].env`: "spec.(withheld)",
		"spec.env[name=other].value":    "spec.env.(withheld)",
		"spec.env[123456]":              "spec.env.(withheld)",
		"spec.web-4711":                 "spec.(withheld)",
		"spec.!?#":                      "spec.(withheld)",
		"spec.пароль":                   "spec.(withheld)",
		"Service other":                 "Service (withheld)",
		"other.spec":                    "(withheld)",
		"":                              "",
	} {
		if got := known.path(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestAChangeThatCouldAskAboutASecretIsAProbe(t *testing.T) {
	values := func(values string) func(*appsv1alpha1.ApplicationInstance) {
		return func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values = inline(values) }
	}
	const code, guess = "template code", "a Secret has"
	for name, test := range map[string]struct {
		change func(*appsv1alpha1.ApplicationInstance)
		want   string
	}{
		"a plain value":     {values(`{"title":"new","auth":{"user":"ann"}}`), ""},
		"a plain action":    {values(`{"title":"{{ .Release.Name }} {{- include \"blog.name\" . }} {{ $labels.pod }}"}`), ""},
		"a lookup":          {values(`{"extra":[{"name":"{{ lookup \"v1\" \"Secret\" \"\" \"\" }}"}]}`), code},
		"code in a key":     {values(`{"{{ .Values.auth.pin | b32enc }}":1}`), code},
		"code around plain": {values(`{"title":"{{ fail {{ .A }} }}"}`), code},
		"the Secret's path": {values(`{"auth":{"pin":"guess"}}`), guess},
		"a password":        {values(`{"db":{"password":"guess"}}`), guess},
		"another source":    {func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.SecretValues = nil }, "other sources"},
		"another chart":     {func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Chart.Name = "mine" }, "another chart"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, passwords())
			r.editInstance(takePin)
			r.change = test.change
			plan := r.planned()
			if !strings.Contains(plan.Probe, test.want) || test.want == "" && plan.Probe != "" {
				t.Errorf("the probe is %q, want %q", plan.Probe, test.want)
			}
			if hasCounts := strings.Contains(plan.Summary, "objects"); hasCounts != (test.want == "") {
				t.Errorf("the summary is %q", plan.Summary)
			}
		})
	}
}

func TestOnlyOneWhoMayListSecretsHasTheirOwnCodePlanned(t *testing.T) {
	for fact, isRendered := range map[string]bool{policy.FactPlanOnly: false, policy.FactListsSecrets: true} {
		r := newRig(t)
		r.change = func(instance *appsv1alpha1.ApplicationInstance) {
			instance.Spec.Values = inline(`{"title":"{{ now }}"}`)
		}
		if plan := r.planned(fact); len(r.renders) == 1 != isRendered || plan.Failed == isRendered || plan.Needs.Secrets != isRendered {
			t.Errorf("with %s: %d renders, and %+v", fact, len(r.renders), plan)
		}
	}
}
