package plugin

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func ago(length time.Duration) string {
	return time.Now().Add(-length).UTC().Format(`"` + time.RFC3339 + `"`)
}

func TestListSaysWhy(t *testing.T) {
	w := newFleetWorld(t)
	backedUp := "lastRestorePoint: {name: p, takenAt: " + ago(10*time.Hour) + "}"
	w.tenant("a", `status: {`+backedUp+`}`)
	w.tenant("b", `status: {`+backedUp+`, health: Down, availableVersion: 2.0.0, conditions: [{type: Ready, status: "True"},
		{type: Degraded, status: "True", reason: WorkloadUnavailable, message: `+hostile+`}]}`)
	w.tenant("c", `status: {`+backedUp+`, conditions: [{type: Ready, status: "False", reason: RolledBack, message: bad values},
		{type: Protected, status: "False", reason: TooOld, message: older than 1h}]}`)
	w.tenant("team", `status: {availableVersion: 2.0.0}`)
	const header = "NAMESPACE NAME CATALOG VERSION STATE LAST BACKUP WHY"

	wantLines(t, w.run("list -A --unhealthy", 0), header,
		"b app blog 1.0.0 Down 10h Down (WorkloadUnavailable): bad forged",
		"c app blog 1.0.0 RolledBack 10h Not ready (RolledBack): bad values")
	if want := []string{"GET applicationinstances unhealthy=true"}; !slices.Equal(w.requests, want) {
		t.Errorf("it sent %q, want %q", w.requests, want)
	}
	wantLines(t, w.run("list -A --unprotected", 0), header,
		"c app blog 1.0.0 RolledBack 10h Unprotected (TooOld): older than 1h",
		"team app blog 1.0.0 Ready - Unprotected: it has no backup that can be restored")
	wantLines(t, w.run("list -n a", 0), "NAME CATALOG VERSION STATE LAST BACKUP ATTENTION", "app blog 1.0.0 Ready 10h -")
	wantLines(t, w.run("list -A --outdated -o jsonpath={..namespace}", 0), "b team")
	wantLines(t, w.run("list --unhealthy", 0, "No unhealthy instances in namespace team."))
	w.put("catalogentries", lay(t, &appsv1alpha1.CatalogEntry{}, `metadata: {name: blog}`))
	w.run("list -A --unhealthy --catalog-id blgo", 0, "Did you mean blog?")
	w.run("status app -n c", 0, "Protected: ✗ No (TooOld): older than 1h")

	// An earlier server knows none of the three fields.
	w.intercept = func(r *http.Request) *apierrors.StatusError {
		if strings.Contains(r.URL.RawQuery, "outdated") {
			return apierrors.NewBadRequest("field label not supported")
		}
		return nil
	}
	wantLines(t, w.run("list -A --outdated --unprotected", 0), header,
		"team app blog 1.0.0 Ready - Unprotected: it has no backup that can be restored; Outdated: 2.0.0 is available")
}

func TestAllNamespacesAreThoseThatMayBeRead(t *testing.T) {
	w := newFleetWorld(t)
	for _, namespace := range []string{"named", "other", "secret", "team"} {
		w.tenant(namespace, `{}`)
		w.operation(fmt.Sprintf(`{metadata: {name: work, namespace: %s}, spec: {approvals: {required: true}}}`, namespace))
	}
	refuse := func(places ...string) {
		w.refused = []string{"GET fleetoperations//"}
		for _, place := range places {
			w.refused = append(w.refused, "GET applicationinstances/"+place+"/", "GET operations/"+place+"/")
		}
	}
	for _, command := range []string{"list", "history", "approvals"} {
		line := command + " -A -o jsonpath={.items[*].metadata.namespace}"
		refuse("", "secret")
		wantLines(t, w.run(line, 0, "that you may read: 3 of 4"), "named other team")
		w.refused = append(w.refused, "GET namespaces//")
		wantLines(t, w.run(line, 0, "your kubeconfig or roles name: named, team."), "named team")
		refuse("", "named", "team")
		w.refused = append(w.refused, "GET namespaces//")
		w.run(line, 1, "forbidden", "name yours with -n")
	}

	// A namespace that can't be read for another reason must not pass for one with nothing to show.
	refuse("")
	w.intercept = func(r *http.Request) *apierrors.StatusError {
		if strings.Contains(r.URL.Path, "/other/") {
			return apierrors.NewInternalError(io.EOF)
		}
		return nil
	}
	w.run("list -A", 1, "Internal error")
}

func TestHistoryOfAllNamespaces(t *testing.T) {
	w := newFleetWorld(t)
	revision := func(number int, age time.Duration, operation string) string {
		return fmt.Sprintf(`{number: %d, version: 1.0.0, at: %s, operation: %q, outcome: Deployed}`, number, ago(age), operation)
	}
	operation := func(namespace, name string, age time.Duration, status string) {
		w.operation(fmt.Sprintf(`{metadata: {namespace: %s, name: %s, creationTimestamp: %s}, spec: {targetRef: {name: app}, template: t},
			status: {%s}}`, namespace, name, ago(age), status))
	}
	w.tenant("a", `status: {revisions: [`+revision(1, 30*day, "")+`,`+revision(2, 3*day, "up")+`]}`)
	w.tenant("b", `status: {revisions: [`+revision(2, 2*day, "up")+`]}`)
	operation("a", "old", 20*day, "phase: Succeeded, finishedAt: "+ago(20*day))
	operation("a", "up", 3*day, "phase: Succeeded, finishedAt: "+ago(3*day))
	operation("b", "stuck", 10*day, "phase: Pending, requestedBy: {username: "+hostile+"}")
	wantLines(t, w.run("history -A --since 7d", 0),
		"NAMESPACE INSTANCE NAME TEMPLATE REQUESTED BY APPROVED BY AGE TOOK OUTCOME REVISION",
		"b app stuck t bad forged - 10d - Pending -",
		"a app up t - - 3d - Succeeded 2 (1.0.0)",
		"b app (up) - - - 2d - Deployed 2 (1.0.0)")
	wantLines(t, w.run("history app -n a --since 1d12h", 0, "app has no Operations in the last 1d12h."))
}

func TestApprovalsListsWhatWaits(t *testing.T) {
	w := newFleetWorld(t)
	operation := func(name, spec, status string) {
		w.operation(fmt.Sprintf(`{metadata: {namespace: a, name: %s, creationTimestamp: %s,
			labels: {ops.vworkspace.io/fleet-operation: %[1]s}},
			spec: {type: Upgrade, targetRef: {name: app}, %[3]s}, status: {phase: Pending, requestedBy: {username: bob}, %s}}`,
			name, ago(10*time.Hour), spec, status))
	}
	operation("up", "", "admitted: {requiresApproval: true, parameters: {targetVersion: "+hostile+"}}")
	operation("free", "", "")
	operation("decided", "approvals: {required: true, decision: Approved}", "")
	operation("cancelled", "approvals: {required: true}, cancel: true", "")
	fleetOp := w.fleet(`{metadata: {creationTimestamp: ` + ago(2*day) + `}, spec: {ignoreWindows: true}}`)
	wantLines(t, w.run("approvals -A --context a", 0), "NAMESPACE REQUESTED BY AGE WORK TO APPROVE",
		"(fleet) ann 2d Upgrade of blog to 2.0.0, outside windows kubectl vworkspace approve fleetop/fix --context a",
		"a bob 10h Upgrade of app to bad forged kubectl vworkspace approve up -n a --context a")
	w.run("__complete approve fl", 0, "fleetop/fix\t")

	// One that asks for no approval is listed only while a namespace's policy holds one of its Operations.
	fleetOp.Spec.IgnoreWindows = false
	wantLines(t, w.run("approvals", 0, "Nothing waits for approval in namespace team."))
	fleetOp.UID = "up"
	w.run("approvals -A", 0, "approve fleetop/fix")

	w.intercept = func(r *http.Request) *apierrors.StatusError {
		if path.Base(r.URL.Path) == "fleetoperations" {
			return apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "", "", 0, true)
		}
		return nil
	}
	w.run("approvals -A", 0, "approve up -n a")
	w.run("fleet status", 1, "doesn't serve FleetOperations")
}

func TestBackupsNameTheirFleetOperation(t *testing.T) {
	w := newWorld(t)
	w.namespace("team", "u")
	w.point("own", "team/blog", "u", 2*day)
	if output := w.run("backups blog", 0); strings.Contains(output, "FLEET") {
		t.Errorf("a column with nothing to tell:\n%s", output)
	}
	w.point("platform", "team/blog", "u", day).Status.Source.FleetOperation = "nightly"
	w.run("backups blog", 0, "HOLDS FLEET platform", "Application nightly own", "Application -")
}
