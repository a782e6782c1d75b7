package operation

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestPlanOnlyNeedsNoApprovalAndOpensNoWayRoundIt(t *testing.T) {
	const upgrade = `type: Upgrade, approvals: {required: true}, parameters: {targetVersion: 1.1.0, backupFirst: true, planOnly: `
	type admitted struct{ PlanOnly, ListsSecrets, Approval, Children bool }
	is := func(want admitted) func(*rig, Decision) {
		return func(r *rig, decision Decision) {
			facts := decision.Admitted.Facts
			wantEqual(r.t, "what was admitted", admitted{
				facts[policy.FactPlanOnly] != "", facts[policy.FactListsSecrets] != "", decision.Admitted.RequiresApproval,
				facts[engines.FactChildEngine] != "",
			}, want)
		}
	}
	fixed := func(r *rig) {
		r.Add(admissiontest.Parse[opsv1alpha1.OperationTemplate](r.t, `{metadata: {name: look}, spec: {type: Upgrade, engine: helm,
			requiresApproval: true, parameters: {planOnly: true}, inputSchema: {properties: {targetVersion: {type: string}}}}}`))
	}
	runCases(t, map[string]stageCase{
		"an Upgrade": {spec: upgrade + "false}", want: "admitted", check: is(admitted{Approval: true, Children: true})},
		"a plan":     {spec: upgrade + "true}", want: "admitted", check: is(admitted{PlanOnly: true, ListsSecrets: true})},
		"a plan by one who can't read Secrets or back up": {
			spec: upgrade + "true}", denied: []string{"ann list secrets", "ann create operations/backup"},
			want: "admitted", check: is(admitted{PlanOnly: true}),
		},
		"a template that fixes it": {
			spec: `type: Upgrade, template: look, parameters: {targetVersion: 1.1.0}`, arrange: fixed, want: "admitted",
			check: is(admitted{PlanOnly: true, ListsSecrets: true}),
		},
		"against that template": {
			spec: `type: Upgrade, template: look, parameters: {targetVersion: 1.1.0, planOnly: false}`, arrange: fixed, want: "422|planOnly",
		},
	})
}
