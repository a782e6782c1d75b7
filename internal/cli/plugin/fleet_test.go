package plugin

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	upgradeAll = "fleet upgrade --catalog-id blog --to 2.0.0 --name fix --timeout 1m "
	storedFix  = "fleetoperations//fix"
	halted     = `{phase: Halted, stage: canary, counts: {total: 9, waiting: 8, failed: 1},
		failures: [{namespace: a, name: app, reason: SoakFailed, message: ` + hostile + `, operation: up}]}`
)

func TestFleetUpgradePreviewsAndAsks(t *testing.T) {
	w := newFleetWorld(t)
	for i := range 20 {
		w.tenant(fmt.Sprintf("t%02d", i), `{}`)
	}
	w.tenant("ahead", `{spec: {chart: {version: 3.0.0}}}`)
	w.tenant("wiki", `{spec: {appRef: {catalogId: wiki}}}`)
	const sums = "Touches 20 instances (canary 1, batch-1 2, batch-2 6, rest 11). Skips 1 instance (UpToDate 1)."
	touched := regexp.MustCompile(`(?m)^t\d\d +app +(canary|batch-\d|rest) +1.0.0 +2.0.0$`)

	for _, mode := range []string{"client", "server"} {
		output := w.run(upgradeAll+"--dry-run="+mode, 0, sums, "ahead app skipped 3.0.0 - UpToDate: its version", "dry run)")
		if lines := touched.FindAllString(output, -1); len(lines) != 20 || strings.Contains(output, "wiki") {
			t.Errorf("want each of 20 tenants on a line:\n%s", output)
		}
		w.wantWrites()
	}
	w.run(upgradeAll, 1, sums, "... 6 more rest", "Start the Upgrade of 20 instances?", "pass --yes")
	w.wantWrites()
	w.answer(strings.NewReader("y\n"), "fleet upgrade --catalog-id blog --to 2.0.0 --name fix --wait=false --require-approval", 0,
		"approve fleetop/fix", "fleet status fix --wait")
	w.wantWrites(storedFix)
	w.run(upgradeAll+"--yes", 1, "already exists", "--name")
}

func TestFleetRefusesWhatLooksLikeAMistake(t *testing.T) {
	w := newFleetWorld(t)
	w.run("fleet backup --yes", 1, "there are no instances")
	w.tenant("a", `{}`)
	w.tenant("still", `{spec: {appRef: {catalogId: forum}, stopped: true}}`)
	w.tenant("ungated", `{spec: {appRef: {catalogId: shop}}}`)
	w.objects["namespaces//ungated"].SetLabels(nil)
	w.put("catalogentries", lay(t, &appsv1alpha1.CatalogEntry{}, `{metadata: {name: wiki}}`))
	w.put("catalogentries", lay(t, &appsv1alpha1.CatalogEntry{}, `{metadata: {name: blog},
		status: {versions: [{version: 2.0.0}, {version: 1.0.0}]}}`))
	for _, test := range []struct {
		flags  string
		status int
		want   string
	}{
		{"--catalog-id froum", 1, "Did you mean forum?"},
		{"--catalog-id unheard-of", 1, "Choose from: blog, forum, shop, wiki"},
		{"--catalog-id wiki", 1, "there is no instance of wiki"},
		{"--catalog-id shop", 1, "none is in a namespace with the label"},
		{"--namespace-selector name=b", 1, "the selectors match none of the 1 instance of blog"},
		{"--to 2.0.1", 1, "the catalog lists no version 2.0.1 of blog, only 2.0.0, 1.0.0"},
		{"--canary-namespace-selector name=b", 1, "the canary's selectors match none"},
		{"--catalog-id forum", 1, "every selected instance is skipped"},
		{"--to 1.0.0", 0, "nothing to upgrade"},
		{"--catalog-id blgo --schedule @daily --timeout 0", 1, "Did you mean blog?"},
	} {
		w.run(upgradeAll+"--yes "+test.flags, test.status, test.want)
		w.wantWrites()
	}
	w.run(upgradeAll+"--to 2.0.1 --despite-warnings --dry-run=server", 0, "Warning: the catalog lists no version", "created")
	// A schedule may be made before its instances.
	w.run("fleet backup --catalog-id wiki --schedule @daily --keep-daily 7 --yes", 0,
		"each run selects anew", "7 daily", "Its first run is at")
	w.wantWrites("fleetoperations//wiki-backup")
}

func TestFleetUpgradeFollowsTheRun(t *testing.T) {
	w := newFleetWorld(t)
	w.tenant("a", `{}`)
	w.later = []string{
		`{phase: Running, stage: canary, counts: {total: 9, running: 1, waiting: 7, skipped: 1}}`,
		`{phase: Running, stage: canary, counts: {total: 9, succeeded: 1, waiting: 7, skipped: 1},
			run: {soakingSince: ` + ago(time.Second) + `}}`,
		`{phase: Running, stage: rest, counts: {total: 9, succeeded: 1, waiting: 7, skipped: 1},
			conditions: [{type: Blocked, status: "True", message: the window opens on Saturday}]}`,
		`{phase: Succeeded, counts: {total: 9, succeeded: 8, skipped: 1}}`,
	}
	w.run(upgradeAll+"--yes --soak 10h", 0, "Running (canary) (0/8 succeeded, 1 running, 7 waiting, 1 skipped)\nSoaking (canary) (9h5",
		" left; 1/8 succeeded", "Running (rest): the window opens on Saturday", "fix ended as Succeeded: 8/8 succeeded, 1 skipped")
	wantLines(t, w.run("fleet status fix --wait -o jsonpath={.status.phase}", 0), "Succeeded")

	for _, ending := range []string{"Failed", "Cancelled"} {
		w.later = []string{`{phase: ` + ending + `}`}
		w.run("fleet status fix --wait --timeout 1m", 1, "fix ended as "+ending)
	}
	w.later = []string{`{phase: Failed, conditions: [{type: Failed, status: "True", message: the store was restored}]}`}
	w.run("fleet status fix --wait --timeout 1m", 1, "fix ended as Failed: the store was restored")
	w.later = nil
	w.run("fleet status fix --wait --timeout 100ms", 1, "gave up waiting", "FleetOperation fix goes on")
}

func TestAHaltWaitsForWhatRunsAndForTheRollback(t *testing.T) {
	w := newFleetWorld(t)
	fleetOp := w.fleet(`{}`)
	upgrade := w.operation(`{metadata: {namespace: a, name: up, uid: u, annotations: {ops.vworkspace.io/soak-failed: Down}}}`)
	back := lay(t, fleet.RollbackFor(fleetOp, upgrade, 1), `status: {phase: Running, admitted: {facts: {toVersion: 1.0.0}}}`)
	w.put("operations", back)
	w.later = []string{strings.Replace(halted, "waiting: 8", "waiting: 7, running: 1", 1), halted}
	reads := 0
	w.intercept = func(r *http.Request) *apierrors.StatusError {
		if path.Base(r.URL.Path) != back.Name {
			return nil
		}
		// The first read after the halt has come to rest meets an outage.
		if reads++; reads == 3 {
			back.Status.Phase = opsv1alpha1.PhaseSucceeded
			return apierrors.NewServiceUnavailable("restarting")
		}
		return nil
	}
	output := w.run("fleet status fix --wait --timeout 1m", 1, "a/app failed: SoakFailed: bad forged", "Lost contact",
		"a/app was rolled back to 1.0.0", "fix has halted in stage canary: 0/9 succeeded, 8 waiting, 1 failed",
		"vworkspace status app -n a\n", "fleet cancel fix\n", "fleet resume fix --max-failures 1\n")
	if strings.Count(output, "SoakFailed") != 1 {
		t.Errorf("want the failure once:\n%s", output)
	}

	delete(w.objects, "operations/a/"+back.Name)
	w.run("fleet status fix --wait --timeout 1m", 1, "fix has halted")
}

func TestPauseResumeAndCancel(t *testing.T) {
	w := newFleetWorld(t)
	w.run("fleet status", 0, "There are no FleetOperations")
	w.run("fleet pause fix", 1, `"fix" not found`+"\nTo list them")
	w.fleet(`status: {phase: Running, stage: canary}`)
	w.run("fleet pause fix --dry-run=client -o jsonpath={.spec.suspend}", 0, "true")
	w.wantWrites()
	w.run("fleet pause fleetop/fix", 0, "fix paused", "fleet resume fix")
	w.wantStored(storedFix, `"suspend":true`)
	w.run("__complete fleet resume f", 0, "fix\tUpgrade of blog to 2.0.0")
	w.run("fleet resume fix", 0, "fix resumed")
	w.wantStored(storedFix, `!"suspend"`, `!maxFailures`)

	w.fleet(`status: ` + halted).Status.Run = &opsv1alpha1.FleetRun{Number: 1}
	w.run("fleet status", 0, "Halted (canary) 0/9 succeeded, 8 waiting, 1 failed")
	w.run("fleet status fix", 0, "State: ✗ Halted (canary): 1 instance failed", "a/app SoakFailed: bad forged", "--max-failures 1")
	w.run("fleet resume fix", 1, "stays halted", "fleet resume fix --max-failures 1")
	w.wantWrites()
	// The answer to the patch is still Halted, which must not end the wait.
	w.later = []string{`{phase: Succeeded}`}
	w.run("fleet resume fix --max-failures 1 --wait --timeout 1m", 0, "fix ended as Succeeded")
	w.wantStored(storedFix, `"maxFailures":1`)

	w.later = []string{halted, `{phase: Cancelled}`}
	w.run("fleet cancel fix --wait --timeout 1m", 0, "Stopping", "fix ended as Cancelled")
	w.run("fleet resume fix", 1, "called off")
	w.fleet(`status: {phase: Succeeded}`)
	w.run("fleet cancel fix", 1, "already ended as Succeeded")
	w.fleet(`{spec: {schedule: "@daily"}, status: {phase: Succeeded}}`)
	w.run("fleet pause fix", 0, "paused")
}

// meanwhile is a person who answers yes, after something has happened while they were reading.
type meanwhile func()

func (happen meanwhile) Read(buffer []byte) (int, error) {
	happen()
	return copy(buffer, "y\n"), io.EOF
}

func TestADecisionIsForTheVersionShown(t *testing.T) {
	w := newFleetWorld(t)
	w.tenant("a", `{}`)
	const request = `spec: {ignoreWindows: true, approvals: {required: true}, operation: {parameters: {note: ` + hostile + `}}}`
	for _, command := range []string{"approve", "deny"} {
		for _, change := range []string{`metadata: {generation: 2}`, `metadata: {uid: another}`} {
			fleetOp := w.fleet(request)
			w.answer(meanwhile(func() { touch(lay(t, fleetOp, change)) }), command+" fleetop/fix", 1, "changed since it was shown")
			w.wantWrites()
		}
		w.fleet(request)
		w.run(command+" fleetop/fix", 1, "pass --yes")
		w.wantWrites()
	}

	fleetOp := w.fleet(request)
	w.answer(meanwhile(func() { touch(fleetOp) }), "approve fleetop/fix", 0,
		"Requested by: ann", "Windows: ignored", `note: "bad\u001b[2J\nforged"`, "a app canary", "fix approved")
	w.wantStored(storedFix, `"approvals":{"required":true,"decision":"Approved"}`)
	w.run("deny fleetop/fix --yes", 1, "already Approved")

	w.fleet(request)
	w.refused = []string{"GET namespaces//"}
	w.run("deny fleetoperation.ops.vworkspace.io/fix --yes", 0, "Whom it touches can't be shown", "fix denied")
	w.wantStored(storedFix, `"decision":"Denied"`)
}
