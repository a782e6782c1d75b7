package manual

import (
	"fmt"
	"testing"

	"github.com/google/cel-go/cel"
	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestHealthChecks runs the manual's expressions for Flux, and its scripts for Argo CD.
func TestHealthChecks(t *testing.T) {
	pages, err := Pages()
	must(t, err)
	blocks := Blocks(pages["docs/gitops.md"], "yaml")
	var flux struct {
		HealthCheckExprs []struct{ Kind, Current, Failed string }
	}
	var argo map[string]string
	must(t, yaml.Unmarshal([]byte(blocks[1]), &flux))
	must(t, yaml.Unmarshal([]byte(blocks[2]), &argo))

	ready := func(status, reason string, generation int) string {
		return fmt.Sprintf(`{conditions: [{type: Ready, status: %q, reason: %s, observedGeneration: %d}]}`, status, reason, generation)
	}
	withHealth := func(health, status string) string { return "{health: " + health + ", " + status[1:] }
	deployed := ready("True", "HelmReleaseReady", 2)
	const instance, operation = 0, 1
	groups := []string{"apps", "ops"}
	for _, c := range []struct {
		kind           int
		status, health string
	}{
		{instance, ready("True", "HelmReleaseReady", 2), "Healthy"},
		{instance, ready("True", "HelmReleaseReady", 1), "Progressing"},
		{instance, ready("Unknown", "Upgrading", 2), "Progressing"},
		{instance, ready("False", "WaitingForSecret", 2), "Progressing"},
		{instance, ready("False", "HelmReleaseFailed", 2), "Degraded"},
		{instance, ready("False", "RolledBack", 2), "Degraded"},
		{instance, ready("False", "RolledBack", 1), "Progressing"},
		{instance, withHealth("Progressing", ready("Unknown", "Restoring", 2)), "Progressing"},
		{instance, withHealth("Unknown", ready("False", "RestoreFailed", 2)), "Degraded"},
		{instance, withHealth("Healthy", ready("Unknown", "AwaitingUpgrade", 2)), "Progressing"},
		{instance, withHealth("Healthy", ready("False", "EditFailed", 2)), "Degraded"},
		{instance, withHealth("Healthy", deployed), "Healthy"},
		{instance, withHealth("Progressing", deployed), "Progressing"},
		{instance, withHealth("Degraded", deployed), "Degraded"},
		{instance, withHealth("Down", deployed), "Degraded"},
		{instance, withHealth("Down", ready("True", "HelmReleaseReady", 1)), "Progressing"},
		{instance, withHealth("Healthy", ready("False", "RolledBack", 2)), "Degraded"},
		{instance, withHealth("Healthy", ready("Unknown", "ChartSourceSyncing", 2)), "Progressing"},
		{instance, withHealth("Stopped", deployed), "Suspended"},
		{instance, withHealth("Stopped", ready("False", "RolledBack", 2)), "Suspended"},
		{instance, withHealth("Stopped", ready("True", "HelmReleaseReady", 1)), "Progressing"},
		{instance, withHealth("Unknown", ready("True", "Placeholder", 2)), "Healthy"},
		{instance, withHealth("Unknown", ready("Unknown", "Reconciling", 2)), "Progressing"},
		{operation, "{phase: Pending}", "Progressing"},
		{operation, "{phase: Running}", "Progressing"},
		{operation, "{phase: Succeeded}", "Healthy"},
		{operation, "{phase: Failed}", "Degraded"},
		{operation, "{phase: Cancelled}", "Degraded"},
	} {
		var object freeform.Object
		must(t, yaml.Unmarshal([]byte("{metadata: {generation: 2}, spec: {}, status: "+c.status+"}"), &object))
		check := flux.HealthCheckExprs[c.kind]
		current, failed := holds(t, check.Current, object), holds(t, check.Failed, object)
		if current != (c.health == "Healthy" || c.health == "Suspended") || failed != (c.health == "Degraded") {
			t.Errorf("Flux reads %s as current: %t, failed: %t; want %s", c.status, current, failed, c.health)
		}
		if got := health(t, argo["resource.customizations.health."+groups[c.kind]+".vworkspace.io_"+check.Kind], object); got != c.health {
			t.Errorf("Argo CD reads %s as %s, want %s", c.status, got, c.health)
		}
	}
}

func holds(t *testing.T, expression string, object freeform.Object) bool {
	t.Helper()
	env, err := cel.NewEnv()
	must(t, err)
	parsed, issues := env.Parse(expression)
	must(t, issues.Err())
	program, err := env.Program(parsed)
	must(t, err)
	result, _, err := program.Eval(object)
	must(t, err)
	return result.Value().(bool)
}

func health(t *testing.T, script string, object freeform.Object) string {
	t.Helper()
	state := lua.NewState()
	defer state.Close()
	state.SetGlobal("obj", toLua(state, object))
	must(t, state.DoString(script))
	return state.GetField(state.Get(-1), "status").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case freeform.Object:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	}
	return table
}
