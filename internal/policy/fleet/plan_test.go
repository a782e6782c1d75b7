package fleet

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	toTwo    = "{spec: {operation: {type: Upgrade, parameters: {targetVersion: 2.0.0}}}}"
	toLatest = "{spec: {operation: {type: Upgrade, parameters: {toLatest: true}}}}"
	backUp   = "{spec: {operation: {type: Backup}}}"
)

// layered decodes YAML documents over one another.
func layered[T any](t *testing.T, layers ...string) *T {
	t.Helper()
	object := new(T)
	for _, layer := range layers {
		if err := yaml.UnmarshalStrict([]byte(layer), object); err != nil {
			t.Fatal(err)
		}
	}
	return object
}

// planWorld has a tenant for each layer, named a, b and so on, with a Healthy instance at 1.0.0 that the layer changes.
func planWorld(t *testing.T, layers ...string) World {
	const chart = "url: 'oci://127.0.0.1/charts', name: blog"
	world := World{Entries: []*appsv1alpha1.CatalogEntry{layered[appsv1alpha1.CatalogEntry](t, `{metadata: {name: blog},
		spec: {chart: {`+chart+`}, versions: {stops: [1.5.0]}}, status: {versions: [{version: 2.0.0}, {version: 3.0.0-rc.1}]}}`)}}
	for i, layer := range layers {
		name := string(rune('a' + i))
		labels := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue, "tenant": name}
		world.Namespaces = append(world.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
		world.Instances = append(world.Instances, layered[appsv1alpha1.ApplicationInstance](t, fmt.Sprintf(`{
			metadata: {namespace: "%s", name: app, annotations: {ops.vworkspace.io/upgrade: helm}},
			spec: {appRef: {catalogId: blog}, chart: {%s, version: 1.0.0}}, status: {health: Healthy}}`, name, chart), layer))
	}
	return world
}

func describePlan(items []Item) string {
	var parts []string
	for _, item := range items {
		if item.Skip != nil {
			item.Stage = item.Skip.Reason
		}
		parts = append(parts, item.Namespace+":"+item.Stage)
	}
	return strings.Join(parts, " ")
}

func TestPlanSkips(t *testing.T) {
	const (
		owns       = `{metadata: {managedFields: [{manager: %s, fieldsV1: {"f:spec": %s}}]}}`
		theVersion = `{"f:chart": {"f:version": {}}}`
		theValues  = `{"f:values": {"f:inline": {"f:message": {}}}}`
		patch      = "{spec: {operation: {type: Upgrade, parameters: {valuesPatch: {message: hi}}}}}"
		banned     = "{spec: {operation: {type: Upgrade, parameters: {toLatest: true}}}, status: {failedVersions: [%s]}}"
	)
	for _, test := range []struct{ fleet, instance, want string }{
		{toTwo, "", "rest"},
		{toTwo, "spec: {chart: {version: v2.0.0}}", SkipUpToDate},
		{toTwo, "spec: {chart: {version: 10.0.0}}", SkipUpToDate},
		{toTwo, "status: {deployedVersion: 2.1.0}", SkipUpToDate},
		{toTwo, "spec: {chart: {version: 2.0.0-rc.1}}", "rest"},
		{toLatest, "spec: {chart: {version: 2.0.0}}", SkipUpToDate},
		{toLatest, "spec: {appRef: {catalogId: wiki}}", SkipNoCatalogEntry},
		{"spec: {operation: {type: Upgrade, template: to-one}}", "", SkipUpToDate},
		{toTwo, fmt.Sprintf(owns, "argocd-controller", theVersion), SkipGitOpsOwned},
		{toTwo, fmt.Sprintf(owns, "argocd-controller", theValues), "rest"},
		{toTwo, fmt.Sprintf(owns, "kubectl", theVersion), "rest"},
		{patch, fmt.Sprintf(owns, "argocd-controller", theVersion), "rest"},
		{patch, fmt.Sprintf(owns, "argocd-controller", theValues), SkipGitOpsOwned},
		{toTwo, "status: {revisions: [{version: 2.0.0, outcome: Failed}]}", SkipVersionHasFailed},
		{toTwo, "{spec: {chart: {version: 2.0.0}}, status: {revisions: [{version: 2.0.0, outcome: Failed}]}}", SkipVersionHasFailed},
		{toLatest, "status: {deployedVersion: 1.0.0, revisions: [{version: 1.5.0, outcome: Failed}]}", SkipVersionHasFailed},
		{fmt.Sprintf(banned, "{catalogId: blog, version: 2.0.0}"), "", SkipVersionHasFailed},
		{fmt.Sprintf(banned, "{catalogId: wiki, version: 2.0.0}"), "", "rest"},
		{toTwo, "spec: {chart: null}", SkipPlaceholder},
		{toTwo, "spec: {suspend: true}", SkipSuspended},
		{toTwo, "spec: {stopped: true}", SkipStopped},
		{toTwo, "status: {heldEdit: {released: {chart: {version: 1.0.0}}}}", SkipEditHeld},
		{toTwo, "status: {conditions: [{type: Degraded, reason: VolumeAtRisk}]}", SkipNotReady},
		{toTwo, "metadata: {annotations: null}", "CapabilityMissing"},
		{backUp, "{metadata: {annotations: null}, spec: {suspend: true, stopped: true}}", "rest"},
		{backUp, "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", SkipBeingDeleted},
	} {
		world := planWorld(t, test.instance)
		world.Templates = []*opsv1alpha1.OperationTemplate{
			layered[opsv1alpha1.OperationTemplate](t, "{metadata: {name: to-one}, spec: {parameters: {targetVersion: 1.0.0}}}"),
		}
		if got := describePlan(Plan(layered[opsv1alpha1.FleetOperation](t, test.fleet), world)); got != "a:"+test.want {
			t.Errorf("%s on %s: got %s, want %s", test.fleet, test.instance, got, test.want)
		}
	}
}

func TestPlanStages(t *testing.T) {
	const lateTenants = "namespaceSelector: {matchExpressions: [{key: tenant, operator: In, values: [e, f]}]}"
	for _, test := range []struct{ spec, want string }{
		{"{}", "b:rest c:rest d:rest e:rest f:rest a:UpToDate"},
		{"{stages: [{name: one, count: 1}, {name: half, percent: 50}]}", "c:one d:half e:half f:half b:rest a:UpToDate"},
		{"{stages: [{name: one, percent: 1}, {name: all}]}", "c:one b:all d:all e:all f:all a:UpToDate"},
		{"{stages: [{name: one, count: 1, " + lateTenants + "}]}", "e:one b:rest c:rest d:rest f:rest a:UpToDate"},
		{"{stages: [{name: own, instanceSelector: {matchLabels: {ring: own}}}]}", "d:own b:rest c:rest e:rest f:rest a:UpToDate"},
		{"{selector: {" + lateTenants + "}}", "e:rest f:rest"},
		{"{selector: {catalogId: wiki}}", ""},
	} {
		world := planWorld(t, "spec: {chart: {version: 2.0.0}}", "status: {health: Down}", "", "metadata: {labels: {ring: own}}", "", "", "")
		world.Namespaces[6].Labels = nil
		if got := describePlan(Plan(layered[opsv1alpha1.FleetOperation](t, toTwo, "spec: "+test.spec), world)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.spec, got, test.want)
		}
	}
}

func TestTheCanaryRunsPods(t *testing.T) {
	world := planWorld(t, "status: {health: Down}", "status: {conditions: [{type: ScaledToZero, status: 'True'}]}", "")
	fleet := layered[opsv1alpha1.FleetOperation](t, toTwo, "spec: {stages: [{name: one, count: 1}, {name: two, count: 1}]}")
	if got, want := describePlan(Plan(fleet, world)), "c:one b:two a:rest"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlanKeepsTheStagesOfARunUnderWay(t *testing.T) {
	const own = "metadata: {labels: {ring: own}}"
	fleet := layered[opsv1alpha1.FleetOperation](t, toTwo, `{metadata: {name: fleet, uid: uid},
		spec: {stages: [{name: own, instanceSelector: {matchLabels: {ring: own}}}, {name: two, count: 2}]},
		status: {stage: two, run: {number: 1, startedAt: '2026-01-01T00:00:00Z'}}}`)
	// Since the run began, a has joined a stage that is over, d has been upgraded and fallen ill, and e has been created.
	world := planWorld(t, own, "", "", "{spec: {chart: {version: 2.0.0}}, status: {health: Down}}",
		"metadata: {creationTimestamp: '2026-01-01T00:00:01Z'}")
	op := OperationFor(fleet, world.Instances[3], "two")
	op.Status.Phase, world.Operations = opsv1alpha1.PhaseRunning, []*opsv1alpha1.Operation{op}
	if got, want := describePlan(Plan(fleet, world)), "a:two d:two b:rest c:rest"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
