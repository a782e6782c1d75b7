package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func parseFleet(t *testing.T, document string) *opsv1alpha1.FleetOperation {
	t.Helper()
	fleet := &opsv1alpha1.FleetOperation{}
	for _, layer := range []string{`{metadata: {name: nightly}, spec: {operation: {type: Backup}}, status: {phase: Running}}`, document} {
		if err := yaml.UnmarshalStrict([]byte(layer), fleet); err != nil {
			t.Fatal(err)
		}
	}
	return fleet
}

func wantWrongFields(t *testing.T, document string, errs field.ErrorList, want string) {
	t.Helper()
	var got []string
	for _, err := range errs {
		got = append(got, err.Field)
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%.100s: got %v, want errors in %q", document, errs, want)
	}
}

func TestFleetOperationSpec(t *testing.T) {
	const stages = `stages: [{name: a, count: 1, soak: 5m}, {name: b, percent: 100, namespaceSelector: {matchLabels: {a: b}}}, {name: c}]`
	manyNames := `{matchExpressions: [{key: a, operator: In, values: [` + strings.Repeat("abcdefgh,", 7000) + `]}]}`
	for spec, want := range map[string]string{
		stages + `, schedule: "0 2 * * *", timeZone: Europe/Berlin, retention: {daily: 7}, maxParallel: 1, maxFailures: 0`: "",
		`operation: {deletionPolicy: Retain, approvals: {required: true}}, approvals: {required: true}`:                    "",

		`selector: {namespaceSelector: {matchLabels: {"a b": c}}}`: "spec.selector.namespaceSelector.matchLabels",
		`selector: {instanceSelector: {matchLabels: {a: "b c"}}}`:  "spec.selector.instanceSelector.matchLabels",
		`selector: {instanceSelector: ` + manyNames + `}`:          "spec.selector.instanceSelector",
		`selector: {catalogId: "a\e[2J"}`:                          "spec.selector.catalogId",

		`operation: {type: Reboot, timeout: soon}`:                          "spec.operation.type spec.operation.timeout",
		`operation: {deletionPolicy: Delete}`:                               "spec.operation.deletionPolicy",
		`operation: {approvals: {decision: Approved}}`:                      "spec.operation.approvals",
		`operation: {parameters: {a: ` + strings.Repeat("a", 32<<10) + `}}`: "spec.operation.parameters",
		`operation: {type: Upgrade}, retention: {daily: 7}`:                 "spec.retention",

		`stages: [{name: a}, {name: a}, {name: rest}, {name: A}]`: "spec.stages[1].name spec.stages[2].name spec.stages[3].name",
		`stages: [{name: a, count: 1, percent: 1}]`:               "spec.stages[0].percent",
		`stages: [{name: a, count: 0}, {name: b, percent: 101}]`:  "spec.stages[0].count spec.stages[1].percent",
		`stages: [{name: a, soak: "-1m"}]`:                        "spec.stages[0].soak",
		`stages: [` + strings.Repeat("{name: a},", 33) + `]`:      "spec.stages",
		`maxParallel: 0, maxFailures: -1`:                         "spec.maxParallel spec.maxFailures",
		`schedule: often, timeZone: Mars`:                         "spec.timeZone spec.schedule",
		`approvals: {decision: Perhaps, claim: vws1.a.b}`:         "spec.approvals.decision spec.approvals.claim",
	} {
		wantWrongFields(t, spec, ValidateFleetOperation(parseFleet(t, `{spec: {`+spec+`}}`)), want)
	}
	cancelled := parseFleet(t, `{spec: {cancel: true}}`)
	wantWrongFields(t, "uncancelling", ValidateFleetOperationUpdate(parseFleet(t, ""), cancelled), "spec.cancel")
}

func TestFleetOperationStatus(t *testing.T) {
	old := parseFleet(t, `{status: {run: {number: 2}}}`)
	for status, want := range map[string]string{
		`run: {number: 3}`:              "",
		`run: {number: 1}`:              "status.run.number",
		``:                              "status.run.number",
		`run: {number: 2}, phase: Done`: "status.phase",
		fmt.Sprintf(`run: {number: 2}, failures: [%s]`, strings.Repeat("{},", 51)): "status.failures",
	} {
		wantWrongFields(t, status, ValidateFleetOperationStatusUpdate(parseFleet(t, `{status: {`+status+`}}`), old), want)
	}
}
