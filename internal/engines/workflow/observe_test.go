package workflow

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
)

// The recording is a watch of three Workflows under Argo's own controller.
func TestRecordedWorkflows(t *testing.T) {
	recording, err := os.ReadFile("testdata/argo-4.0.5.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string][]string{}
	for line := range strings.Lines(string(recording)) {
		var seen workflow
		if err := json.Unmarshal([]byte(line), &seen); err != nil {
			t.Fatal(err)
		}
		result := seen.report()
		state := fmt.Sprint(result.Outcome, " ", result.Reason, " ", result.Progress)
		if result.Outcome == engines.Failed {
			state += " " + result.Message
		}
		got[seen.Name] = slices.Compact(append(got[seen.Name], state))
	}
	pending, running := "Running WorkflowPending nil", "Running WorkflowRunning &Progress{Completed:0,Total:1,}"
	want := map[string][]string{
		"ok":         {pending, running, "Succeeded WorkflowSucceeded &Progress{Completed:1,Total:1,}"},
		"fail":       {pending, running, "Failed WorkflowFailed &Progress{Completed:0,Total:1,} Workflow fail failed: main: Error (exit code 3)"},
		"notemplate": {pending, `Failed WorkflowFailed nil Workflow notemplate failed: workflowtemplates.argoproj.io "nope" not found`},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

type started struct {
	*podruntest.Fixture
	t *testing.T
}

func start(t *testing.T, change string) started {
	s := started{withTemplate(t, "", ""), t}
	s.Want(Engine{}.Start, engines.Running, "WorkflowPending", "")
	s.change(change)
	return s
}

func (s started) object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(workflowKind)
	s.Must(s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: podruntest.Namespace, Name: s.ObjectName()}, object))
	return object
}

func (s started) change(patch string) {
	s.Must(s.Client.Patch(s.t.Context(), s.object(), client.RawPatch(types.MergePatchType, podruntest.Raw(s.t, patch).Raw)))
}

func (s started) wantStopping(strategy string) {
	s.t.Helper()
	s.Want(Engine{}.Stop, engines.Running, "WorkflowStopping", "")
	found, err := get(s.t.Context(), s.Run)
	s.Must(err)
	if found.Spec.Shutdown != strategy || found.Spec.Suspend {
		s.t.Fatalf("got shutdown %q and suspend %t, want %q and false", found.Spec.Shutdown, found.Spec.Suspend, strategy)
	}
}

func TestObserve(t *testing.T) {
	tests := []struct {
		state           string
		outcome         engines.Outcome
		reason, message string
	}{
		{`status: {phase: Pending, message: too many workflows}`, engines.Running, "WorkflowPending", "too many workflows"},
		{`{spec: {suspend: true}, status: {phase: Running}}`, engines.Running, "WorkflowSuspended", ""},
		{`status: {phase: Running, nodes: {a: {type: Suspend, phase: Running}}}`, engines.Running, "WorkflowSuspended", ""},
		{`status: {phase: Running, nodes: {a: {type: Pod, phase: Pending, displayName: copy, message: ErrImagePull}}}`, engines.Running, "WorkflowRunning", "step copy: ErrImagePull"},
		{`status: {phase: Failed, message: child failed, nodes: {a: {type: Pod, phase: Failed, displayName: copy, message: exit code 3}}}`, engines.Failed, "WorkflowFailed", "step copy: exit code 3"},
		{`{spec: {shutdown: Stop}, status: {phase: Succeeded, progress: 1/2}}`, engines.Failed, "WorkflowFailed", "shut down before"},
	}
	for _, test := range tests {
		t.Run(test.state, func(t *testing.T) {
			start(t, test.state).Want(Engine{}.Observe, test.outcome, test.reason, test.message)
		})
	}
}

func TestStopLetsExitHandlersRunForAWhile(t *testing.T) {
	s := start(t, `{spec: {suspend: true}, status: {phase: Running}}`)
	s.wantStopping("Stop")
	s.Pass(exitHandlerGrace)
	s.wantStopping("Terminate")
	s.change(`status: {phase: Failed}`)
	s.Want(Engine{}.Stop, engines.Stopped, "WorkflowStopped", "")
}

func TestStopKeepsTheLogsOfTheStepsThatRun(t *testing.T) {
	s := start(t, `status: {phase: Running}`)
	s.AddPod(workflowLabel, "step", `status: {phase: Running}`)
	kept := s.RecordKeptLogs()
	s.wantStopping("Stop")
	if s.wantStopping("Stop"); len(*kept) != 1 {
		t.Errorf("kept %q, want the step once", *kept)
	}
}

func TestAnEndedWorkflowWaitsForItsPods(t *testing.T) {
	s := start(t, `{spec: {shutdown: Stop}, status: {phase: Failed}}`)
	s.AddPod(workflowLabel, "step", `status: {phase: Running}`)
	s.Want(Engine{}.Observe, engines.Running, "WaitingForPods", "step")
	for range 2 {
		s.Want(Engine{}.Stop, engines.Running, "WaitingForPods", "step")
		s.Pass(exitHandlerGrace)
	}
	s.Want(Engine{}.Stop, engines.Stopped, "WorkflowStopped", "")
}

func TestStopWithoutArgosController(t *testing.T) {
	s := start(t, `{}`)
	s.wantStopping("Terminate")
	s.wantStopping("Terminate")
	s.Pass(pickUpGrace)
	s.Want(Engine{}.Stop, engines.Stopped, "WorkflowStopped", "")
}

func TestStopBelievesAWorkflowThatEndedFirst(t *testing.T) {
	start(t, `status: {phase: Failed}`).Want(Engine{}.Stop, engines.Failed, "WorkflowFailed", "")
	start(t, `{spec: {shutdown: Stop}, status: {phase: Succeeded, progress: 2/2}}`).Want(Engine{}.Stop, engines.Succeeded, "WorkflowSucceeded", "")
}

func TestOrphanedPodsAreEndedFirst(t *testing.T) {
	s := start(t, `status: {phase: Running}`)
	s.AddPod(workflowLabel, "step", `status: {phase: Running}`)
	s.Must(s.Client.Delete(t.Context(), s.object()))
	s.Want(Engine{}.Observe, engines.Running, "WaitingForPods", "")
	s.Want(Engine{}.Observe, engines.Failed, "ExternalDeletion", "")
}
