package plugin

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// planServer is a script whose Operation has a plan, after a first answer that it isn't ready. Without a plan it has none.
type planServer struct {
	script
	plan *opsv1alpha1.OperationPlan

	planMu           sync.Mutex
	looks, deletions int
}

func (p *planServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.planMu.Lock()
	defer p.planMu.Unlock()
	refuse := func(code int32, cause metav1.CauseType) {
		w.WriteHeader(int(code))
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: string(cause),
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}},
		})
	}
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodDelete {
		p.deletions++
	}
	if !strings.HasSuffix(r.URL.Path, "/plan") {
		p.script.ServeHTTP(w, r)
		return
	}
	switch p.looks++; {
	case p.plan == nil:
		refuse(http.StatusNotFound, opsv1alpha1.CauseNoPlan)
	case p.looks == 1:
		refuse(http.StatusConflict, opsv1alpha1.CausePlanNotReady)
	default:
		_ = json.NewEncoder(w).Encode(p.plan)
	}
}

func samplePlan() *opsv1alpha1.OperationPlan {
	return &opsv1alpha1.OperationPlan{
		FromVersion: "1.0.0", ToVersion: "3.0.0", Stops: []string{"2.0.0"}, DroppedClaims: []string{"cache"},
		UnknownValues: []opsv1alpha1.PlanFinding{{Subject: "replcas", Message: "did you mean replicas?"}},
		Objects: []opsv1alpha1.PlannedObject{
			{Kind: "ConfigMap", Name: "new\x1b[2J\n- Forged", Action: opsv1alpha1.PlanAdd},
			{Kind: "Job", Name: "migrate", Action: opsv1alpha1.PlanRunHook},
			{
				Kind: "Deployment", Name: "web", Action: opsv1alpha1.PlanChange,
				Images: []opsv1alpha1.PlannedImage{{Container: "web", From: "web:1", To: "web:3"}},
				Fields: []opsv1alpha1.PlannedField{
					{Path: "spec.replicas", To: "2"}, {Path: "checksum", Volatile: true}, {Path: "env", Hidden: true},
				},
			},
		},
	}
}

func TestDiff(t *testing.T) {
	const diff = "upgrade blog --to 3.0.0 --diff"
	planned := func(phase string, plan *opsv1alpha1.OperationPlan) *planServer {
		status := `admitted: {facts: {planOnly: "true"}}, phase: ` + phase +
			`, conditions: [{type: Failed, status: "True", message: it is stale}]`
		return &planServer{script: script{answer: operationWith("type: Upgrade", status)}, plan: plan}
	}
	refused := samplePlan()
	refused.Refusals = []opsv1alpha1.PlanFinding{{Subject: "StatefulSet/db", Message: "field is immutable"}}
	for _, test := range []struct {
		server *planServer
		flags  string
		status int
		want   []string
	}{
		{planned("Succeeded", samplePlan()), "", 0, []string{
			"1.0.0 -> 3.0.0, by way of 2.0.0", `+ ConfigMap/new\u001b[2J\u000a- Forged`, "Job/migrate runs as a hook",
			"image of web: web:1 -> web:3", "spec.replicas: (none) -> 2", "checksum: differs at every render", "env: changes (not shown)",
			"no longer used: cache", "replcas: did you mean replicas?", "1 to add, 1 to change, 0 to remove.",
		}},
		{planned("Succeeded", samplePlan()), " -o jsonpath={.kind},{.stops}", 0, []string{`OperationPlan,["2.0.0"]`}},
		{planned("Succeeded", refused), "", 1, []string{"StatefulSet/db: field is immutable", "foresees a failure"}},
		{planned("Failed", &opsv1alpha1.OperationPlan{Failure: "the chart loops"}), "", 1, []string{"is unknown: the chart loops"}},
		{planned("Failed", nil), "", 1, []string{"there is no plan", "it is stale"}},
		{planned("Pending", nil), " --timeout 10ms", 1, []string{"gave up waiting", "Nothing was changed."}},
	} {
		runAgainst(t, test.server, diff+test.flags, test.status, test.want...)
		if test.server.creates != 1 || test.server.deletions != 1 {
			t.Errorf("%q: %d Operations were created and %d deleted, want one", test.want, test.server.creates, test.server.deletions)
		}
	}

	wouldRun := &script{answer: operationWith("type: Upgrade", "admitted: {}")}
	if wouldRun.run(t, diff+" --timeout 1s", 1, "not only plan it"); wouldRun.creates != 0 {
		t.Error("--diff created an Upgrade that would run")
	}
}

func TestApproveShowsThePlan(t *testing.T) {
	waiting := operationWith("type: Upgrade, approvals: {required: true}", "phase: Pending, observedGeneration: 2, admitted: {}")
	runAgainst(t, &planServer{script: script{answer: waiting}, plan: samplePlan()}, "approve work", 1, "web:1 -> web:3", "Approve work?")
	runAgainst(t, &planServer{script: script{answer: waiting}}, "approve work --yes", 0, "No plan can be shown", "work approved")
}
