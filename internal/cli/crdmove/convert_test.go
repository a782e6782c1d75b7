package crdmove

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	into := new(T)
	if err := yaml.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func TestEveryOperationEndsInAFinalPhase(t *testing.T) {
	const succeeded = `finishedAt: "2026-01-01T00:00:00Z", conditions: [{type: Succeeded, status: "True", reason: Done, lastTransitionTime: "2026-01-01T00:00:00Z"}]`
	for status, want := range map[string]string{
		"":                               "Cancelled/InterruptedByMove",
		"phase: Pending":                 "Cancelled/InterruptedByMove",
		"phase: Running":                 "Failed/InterruptedByMove",
		"phase: Failed":                  "Failed/Imported",
		"phase: Succeeded, " + succeeded: "Succeeded/Done",
		"phase: Pending, " + succeeded:   "Succeeded/Done",
	} {
		object, err := convert(parse[unstructured.Unstructured](t, "{kind: Operation, status: {"+status+"}}"), false)
		if err != nil {
			t.Fatal(err)
		}
		got := object.(*opsv1alpha1.Operation).Status
		if end := meta.FindStatusCondition(got.Conditions, string(got.Phase)); end == nil || end.Type+"/"+end.Reason != want {
			t.Errorf("%s: got %+v, want %s", status, got, want)
		}
	}
}

func TestDroppedFields(t *testing.T) {
	for text, want := range map[string][]string{
		`{kind: Operation, metadata: {uid: u, ownerReferences: [{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation}, {apiVersion: v1, kind: Secret}]},
		  spec: {approvals: {required: true, claim: c, approvedBy: b, approvedAt: soon}}, status: {outputs: {count: 3}, logsRef: {url: u}}}`: {
			"metadata.ownerReferences (some)", "spec.approvals.approvedAt", "spec.approvals.claim", "status.logsRef.url"},
		`{kind: Cluster, spec: {clusterId: c, registrationToken: t, rotateCredentials: false}, status: {phase: Connected}}`:    {"spec.registrationToken", "status.phase"},
		`{kind: ApplicationInstance, spec: {novel: 1, values: {inline: {a: null, b: {}, c: [1]}}}, status: {endpoints: [{}]}}`: {"spec.novel", "status.endpoints"},
	} {
		old := parse[unstructured.Unstructured](t, strings.ReplaceAll(text, "\t", " "))
		object, err := convert(old, false)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := dropped(old, object); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s drops %q, %v; want %q", old.GetKind(), got, err, want)
		}
	}
}

func TestWouldChange(t *testing.T) {
	for _, tc := range []struct{ instance, values, release, version, want string }{
		{"", "a: 1", "values: {a: 1}", "1.0.0", ""},
		{"", "{}", "", "1.0.0+abc", ""},
		{"", "a: 2", "values: {a: 1}", "1.0.0", "values differ"},
		{"", "[", "", "1.0.0", "values differ"},
		{"", "", "valuesFrom: [{kind: Secret, name: s}]", "1.0.0", "values differ"},
		{"", "", "", "0.9.0", "spec.chart.version"},
		{"", "", "suspend: true", "1.0.0", "suspended"},
		{"", "", "postRenderers: [{}]", "1.0.0", "postRenderers"},
		{"", "", "chartRef: {name: s}", "1.0.0", "kind of source"},
		{"integrations: {certManager: {enabled: true}}", "", "", "1.0.0", "spec.integrations"},
	} {
		instance := parse[appsv1alpha1.ApplicationInstance](t, "spec: {chart: {sourceType: helm, version: 1.0.0}, "+tc.instance+"}")
		release := parse[helmv2.HelmRelease](t, "{spec: {"+tc.release+"}, status: {history: [{status: deployed, chartVersion: "+tc.version+"}]}}")
		if got := wouldChange(instance, []byte(tc.values), release); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%+v gives %q", tc, got)
		}
	}
}

func TestAPausedInstanceStaysPaused(t *testing.T) {
	instance := parse[appsv1alpha1.ApplicationInstance](t, "metadata: {annotations: {apps.vworkspace.io/reconcile: disabled}}")
	if got := wouldChange(instance, nil, &helmv2.HelmRelease{}); !strings.Contains(got, "paused") {
		t.Errorf("got %q", got)
	}
}

func TestSavedObjectsOutlastTheirCRD(t *testing.T) {
	const both, one = "definitions: [{kind: D, metadata: {uid: a}}, {kind: D, metadata: {uid: b}}]", "definitions: [{kind: D, metadata: {uid: b}}]"
	saved := parse[inventory](t, "{"+both+", objects: [{kind: K, metadata: {name: saved}}]}")
	for left, want := range map[string]int{both: 1, one: 2} {
		if got := parse[inventory](t, "{"+left+", objects: [{kind: K, metadata: {name: new}}]}").over(saved); len(got.Objects) != want {
			t.Errorf("with %s there is %v to load", left, got.Objects)
		}
	}
}

func TestAnAliasBombEqualsNoValues(t *testing.T) {
	badinput.Within(t, 8, func() {
		if sameValues(&appsv1alpha1.ApplicationInstance{}, []byte(badinput.WideAliases()), helmv2.HelmReleaseSpec{}) {
			t.Error("the values count as the same")
		}
	})
}
