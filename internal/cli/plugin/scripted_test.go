package plugin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

// script is a server that gives set answers.
type script struct {
	// answer is the object that a write returns, and later the states that a watch of it shows.
	answer string
	later  []string
	// warnings go with a dry run.
	warnings []string
	log      string

	mu      sync.Mutex
	creates int
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	asJSON := func(text string) []byte {
		converted, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
		if err != nil {
			panic(err)
		}
		return converted
	}
	switch query := r.URL.Query(); {
	case strings.HasSuffix(r.URL.Path, "/log"):
		_, _ = fmt.Fprint(w, s.log)
		return
	case query.Has("watch"):
		for _, state := range s.later {
			_, _ = fmt.Fprintf(w, `{"type": "MODIFIED", "object": %s}`, asJSON(state))
		}
		return
	case query.Has("dryRun"):
		for _, warning := range s.warnings {
			w.Header().Add("Warning", "299 - "+strconv.Quote(warning))
		}
	case r.Method == http.MethodPost:
		s.creates++
	}
	_, _ = w.Write(asJSON(s.answer))
}

// run runs a command line against the script. It wants an exit status, and each text in standard output or standard error.
func (s *script) run(t *testing.T, line string, status int, texts ...string) (stdout string) {
	t.Helper()
	return runAgainst(t, s, line, status, texts...)
}

func runAgainst(t *testing.T, handler http.Handler, line string, status int, texts ...string) (stdout string) {
	t.Helper()
	return runWithInput(t, handler, strings.NewReader(""), line, status, texts...)
}

func runWithInput(t *testing.T, handler http.Handler, stdin io.Reader, line string, status int, texts ...string) (stdout string) {
	t.Helper()
	stdout, _ = runForBoth(t, handler, stdin, line, status, texts...)
	return stdout
}

// runForBoth also returns standard error.
func runForBoth(t *testing.T, handler http.Handler, stdin io.Reader, line string, status int, texts ...string) (stdout, stderr string) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(strings.Replace(offline, "https://127.0.0.1:0", server.URL, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	streams.In = stdin
	got := Main(t.Context(), strings.Fields("kubectl-vworkspace "+line), streams)
	printed := out.String() + errOut.String()
	if got != status {
		t.Errorf("%s: exit status %d, want %d:\n%s", line, got, status, printed)
	}
	if strings.Contains(printed, "\x1b") {
		t.Errorf("%s: an escape reached the screen: %q", line, printed)
	}
	for _, text := range texts {
		if !strings.Contains(printed, text) && !strings.Contains(strings.Join(strings.Fields(printed), " "), text) {
			t.Errorf("%s: no %q in:\n%s", line, text, printed)
		}
	}
	return out.String(), errOut.String()
}

func operationWith(spec, status string) string {
	return fmt.Sprintf(`{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: work, generation: 2}, spec: {%s}, status: {%s}}`, spec, status)
}

func TestWhatWouldFailIsNotCreated(t *testing.T) {
	const (
		restore     = "restore blog --engine velero --from nightly --in-place --yes"
		certain     = "inPlace: as things stand, the Restore would fail: claim data is shared"
		conditional = "VolumeSnapshot a does not exist; the Restore fails unless it is ready by the start"
		window      = "this Operation would wait (OutsideMaintenanceWindow): the next opens at 2030-01-05T02:00:00Z"
	)
	for _, test := range []struct {
		line     string
		warnings []string
		creates  int
		want     string
	}{
		{restore, []string{"inPlace: claim data will be replaced"}, 1, "will be replaced"},
		{restore, []string{certain}, 0, "claim data is shared"},
		{restore, []string{certain, window}, 0, "--despite-warnings"},
		{restore + " --despite-warnings", []string{certain}, 1, "claim data is shared"},
		{restore, []string{conditional}, 0, "so it was not created"},
		{restore, []string{conditional, window}, 1, "does not exist"},
		{"upgrade blog --to 2.0.0", []string{window}, 1, "Waiting (OutsideMaintenanceWindow): the next opens at 2030-01-05T02:00:00Z"},
	} {
		server := &script{answer: operationWith("", ""), warnings: test.warnings}
		if server.run(t, test.line, 1-test.creates, test.want); server.creates != test.creates {
			t.Errorf("%+v: %d Operations were created", test, server.creates)
		}
	}
}

func TestApproveSaysWhatIsStillWaitedFor(t *testing.T) {
	const blocked = `phase: Pending, observedGeneration: 2,
		conditions: [{type: Blocked, status: "True", reason: OutsideMaintenanceWindow, message: the next opens on Saturday}]`
	server := &script{
		answer: operationWith("approvals: {required: true}", "phase: Pending, observedGeneration: 1, admitted: {}"),
		later:  []string{operationWith("approvals: {required: true, decision: Approved}", blocked)},
	}
	server.run(t, "approve work --yes", 0, "Waiting (OutsideMaintenanceWindow): the next opens on Saturday")
}

func TestWaitPrintsTheOutput(t *testing.T) {
	const run = "run blog --image tools --wait "
	command := func(phase string) *script {
		return &script{answer: operationWith("type: RunCommand", "phase: "+phase+", logsRef: {kind: Job}"), log: "one\n\x1b[2Jtwo"}
	}
	if got := command("Succeeded").run(t, run, 0); !strings.Contains(got, "\none\ntwo\n") {
		t.Errorf("standard output is %q", got)
	}
	command("Failed").run(t, run, 1, "\none\ntwo\n")
	if got := command("Succeeded").run(t, run+"-o jsonpath={.status.phase}", 0, "one\ntwo\n"); got != "Succeeded" {
		t.Errorf("with -o, standard output is %q", got)
	}
	upgrade := &script{answer: operationWith("type: Upgrade", `phase: Failed, startedAt: "2026-01-01T00:00:00Z"`), log: "no such table\n"}
	upgrade.run(t, "upgrade blog --to 2.0.0 --wait", 1, "no such table", "vworkspace logs work")
}

func TestWaitingForStopAndStart(t *testing.T) {
	const (
		ready   = `{type: Ready, status: "True", reason: HelmReleaseReady}`
		down    = ready + `, {type: Degraded, status: "True", reason: WorkloadUnavailable, message: web has no Pod}`
		failed  = `{type: Ready, status: "False", reason: RolledBack, message: bad values}, {type: Degraded, status: "True"}`
		blocked = ready + `, {type: Blocked, status: "True", reason: ReleaseConflict, message: not its release}`
	)
	instance := func(stopped bool, observed int, health, conditions string) string {
		return fmt.Sprintf(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: blog, generation: 2},
			spec: {stopped: %t}, status: {observedGeneration: %d, health: %s, conditions: [%s]}}`, stopped, observed, health, conditions)
	}
	for _, test := range []struct {
		command string
		later   []string
		status  int
		want    string
	}{
		{"stop", []string{instance(true, 2, "Progressing", ready), instance(true, 2, "Stopped", ready)}, 0, "Pods to end\nStopped"},
		{"stop", []string{instance(true, 2, "Healthy", blocked)}, 1, "not its release"},
		{"stop", []string{instance(false, 2, "Healthy", ready)}, 1, "started again"},
		{"start", []string{instance(false, 2, "Down", down), instance(false, 2, "Healthy", ready)}, 0, "web has no Pod\nReady"},
		{"start", []string{instance(false, 2, "Healthy", failed)}, 1, "bad values"},
		{"resume", []string{instance(false, 2, "Down", down)}, 1, "deployed, but down: web has no Pod"},
	} {
		// The answer to the patch still has the status of the generation before, which is what the command waits for.
		stale := map[string]string{"stop": "Stopped", "start": "Healthy", "resume": "Healthy"}[test.command]
		server := &script{answer: instance(test.command == "stop", 1, stale, ready), later: test.later}
		server.run(t, test.command+" blog --wait --timeout 1m", test.status, test.want)
	}
}

func TestARetryThatFailsAlikeEndsTheWait(t *testing.T) {
	const failed = `{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: blog, resourceVersion: "%d"},
		status: {conditions: [{type: Ready, status: "False", reason: HelmReleaseFailed, message: bad values}, {type: Degraded, status: "True"}]}}`
	server := &script{answer: fmt.Sprintf(failed, 1), later: []string{fmt.Sprintf(failed, 3)}}
	server.run(t, "retry blog --wait --timeout 1m", 1, "waiting for the next attempt", "blog is not ready: bad values")
}
