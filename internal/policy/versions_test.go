package policy

import (
	"fmt"
	"strings"
	"testing"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const pinnedApp = `chart: {url: "oci://good.example/charts", name: app}`

func catalogOf(t *testing.T, entries ...string) Instances {
	t.Helper()
	var rules Instances
	for _, entry := range entries {
		rules.Entries = append(rules.Entries, fromYAML[appsv1alpha1.CatalogEntry](t, entry))
	}
	return rules
}

func appAt(t *testing.T, catalogID, version, status string) *appsv1alpha1.ApplicationInstance {
	t.Helper()
	return fromYAML[appsv1alpha1.ApplicationInstance](t, fmt.Sprintf(
		`{spec: {appRef: {catalogId: %s}, chart: {url: "oci://GOOD.example/charts/", name: app, version: %s}}, status: {%s}}`,
		catalogID, version, status))
}

func TestTheAvailableVersionIsTheNewestThatEveryRuleAllows(t *testing.T) {
	rules := catalogOf(t,
		`{metadata: {name: app}, spec: {`+pinnedApp+`, versions: {forbidden: [3.x]}}, status: {versions: [{version: 3.0.0},
			{version: 2.11.0-rc.1}, {version: v2.10.0}, {version: 2.9.0}, {version: 1.5.0}, {version: 1.0.0}]}}`,
		`{metadata: {name: cautious}, spec: {versions: {allowed: [1.x]}}}`,
		`{metadata: {name: other}, spec: {chart: {url: "oci://else.example", name: app}}, status: {versions: [{version: 9.0.0}]}}`)
	const held = `heldEdit: {revision: 2, released: {catalogId: app, chart: {url: "oci://good.example/charts", name: app, version: 1.0.0}}}`
	for _, c := range []struct{ catalogID, version, status, want string }{
		{"app", "1.0.0", "", "v2.10.0"},
		{"alias", "1.0.0", "", "v2.10.0"},
		{"cautious", "1.0.0", "", "1.5.0"},
		{"app", "2.10.0+build", "", ""},
		{"app", "2.10.0-rc.1", "", "2.11.0-rc.1"},
		{"app", "4.0.0", "", ""},
		{"app", "2.10.0", held, "v2.10.0"},
	} {
		if got := rules.AvailableVersion(appAt(t, c.catalogID, c.version, c.status)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if got := rules.AvailableVersion(&appsv1alpha1.ApplicationInstance{}); got != "" {
		t.Errorf("a placeholder is offered %s", got)
	}
}

func TestStopsOfEveryEntryBindAChart(t *testing.T) {
	rules := catalogOf(t,
		`{metadata: {name: b}, spec: {`+pinnedApp+`, versions: {stops: [10.0.0, 2.0.0, 3.0.0]}}, status: {versions: [{version: v3.0.0}]}}`,
		`{metadata: {name: a}, spec: {`+pinnedApp+`, versions: {stops: [2.0.0, 4.0.0]}}}`,
		`{metadata: {name: own}, spec: {versions: {stops: [5.0.0]}}}`)
	for _, c := range []struct{ catalogID, from, to, want string }{
		{"alias", "1.0.0", "11.0.0", "2.0.0 v3.0.0 4.0.0 10.0.0"},
		{"own", "4.0.0", "11.0.0", "5.0.0 10.0.0"},
		{"alias", "v2.0.0", "3.0.0+build", ""},
		{"alias", "2.0.0-rc.1", "3.0.0-rc.1", "2.0.0"},
		{"alias", "11.0.0", "1.0.0", ""},
		{"alias", "", "11.0.0", ""},
	} {
		if got := strings.Join(rules.Stops(appAt(t, c.catalogID, "1.0.0", ""), c.from, c.to), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestHasFailedGoesByTheLastAttempt(t *testing.T) {
	instance := appAt(t, "app", "1.0.0", `revisions: [{version: 2.0.0, outcome: Failed}, {version: 2.0.0, outcome: Deployed},
		{version: v3.0.0, outcome: Failed}, {version: 3.0.0, outcome: Superseded}, {version: 4.0.0, outcome: Pending}]`)
	for version, want := range map[string]bool{"2.0.0": false, "3.0.0": true, "4.0.0": false, "5.0.0": false} {
		if HasFailed(instance, version) != want {
			t.Errorf("%s: want %t", version, want)
		}
	}
}

func TestEnforcedValuesAreTheSameUnderEveryCatalogID(t *testing.T) {
	rules := catalogOf(t,
		`{metadata: {name: b}, spec: {`+pinnedApp+`, values: {defaults: {size: 1}, enforced: {both: b, in: {b: 1}}}}}`,
		`{metadata: {name: a}, spec: {`+pinnedApp+`, values: {defaults: {}, enforced: {both: a, in: {a: null}}}}}`,
		`{metadata: {name: other}, spec: {chart: {url: "oci://else.example", name: app}, values: {enforced: {other: 1}}}}`)
	for _, catalogID := range []string{"a", "b", "alias"} {
		instance := appAt(t, catalogID, "1.0.0", "")
		if got := string(rules.EnforcedValues(instance).Raw); got != `{"both":"a","in":{"a":null,"b":1}}` {
			t.Errorf("%s: enforced %s", catalogID, got)
		}
		if got := rules.DefaultValues(instance); (got != nil) != (catalogID == "b") || got != nil && string(got.Raw) != `{"size":1}` {
			t.Errorf("%s: defaults %v", catalogID, got)
		}
	}
	if got := rules.EnforcedValues(&appsv1alpha1.ApplicationInstance{}); got != nil {
		t.Errorf("a placeholder gets %s", got.Raw)
	}
}
