package velero

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// recorded.jsonl is a watch of Velero 1.18.3, one state of an object a line.
func TestRecordedPhases(t *testing.T) {
	content, err := os.ReadFile("testdata/recorded.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	got, last := map[string][]string{}, map[string]engines.Result{}
	for line := range bytes.Lines(content) {
		var object struct {
			Kind string `json:"kind"`
			backupObject
		}
		if err := json.Unmarshal(line, &object); err != nil {
			t.Fatal(err)
		}
		if before, seen := last[object.Name]; seen && before.Outcome != engines.Running {
			t.Errorf("%s was reported as ended, and then went on to %s", object.Name, object.Status.Phase)
		}
		result := object.Status.result(v1.WithKind(object.Kind), object.Name)
		last[object.Name] = result
		got[object.Name] = slices.Compact(append(got[object.Name], string(result.Outcome)+"/"+result.Reason))
	}
	want := map[string][]string{
		"b1-2":         {"Running/VeleroBackupQueued", "Running/VeleroBackupInProgress", "Succeeded/VeleroBackupSucceeded"},
		"b-badloc-2":   {"Running/VeleroBackupQueued", "Failed/VeleroBackupFailedValidation"},
		"b-nons-2":     {"Running/VeleroBackupQueued", "Running/VeleroBackupInProgress", "Failed/VeleroBackupPartiallyFailed"},
		"r1-2":         {"Running/VeleroRestoreQueued", "Running/VeleroRestoreInProgress", "Succeeded/VeleroRestoreSucceeded"},
		"r1":           {"Running/VeleroRestoreQueued", "Running/VeleroRestoreInProgress", "Failed/VeleroRestorePartiallyFailed"},
		"r-nobackup-2": {"Running/VeleroRestoreQueued", "Failed/VeleroRestoreFailedValidation"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if backup, restore := last["b1-2"].Progress, last["r1-2"].Progress; backup.Completed != 5 || backup.Total != 5 || restore.Completed != 4 {
		t.Errorf("progress = %+v and %+v", backup, restore)
	}
	if message := last["b-badloc-2"].Message; !strings.Contains(message, `"nope" not found`) {
		t.Errorf("the message lacks Velero's reason: %s", message)
	}
}

func TestPhasesThatWereNotRecorded(t *testing.T) {
	for phase, want := range map[string]string{
		"New":                        "Running/VeleroBackupQueued",
		"WaitingForPluginOperations": "Running/VeleroBackupInProgress",
		"WaitingForPluginOperationsPartiallyFailed": "Running/VeleroBackupInProgress",
		"OfALaterVelero": "Running/VeleroBackupInProgress",
		"Failed":         "Failed/VeleroBackupFailed",
		"Deleting":       "Failed/ExternalDeletion",
	} {
		state := status{Phase: phase}
		result := state.result(backupKind, "b")
		if got := string(result.Outcome) + "/" + result.Reason; got != want || state.finished() == (result.Outcome == engines.Running) {
			t.Errorf("%s: got %s, finished %t; want %s", phase, got, state.finished(), want)
		}
	}
}

func TestVeleroIsDoubtedOnlyWhenItIsLate(t *testing.T) {
	object := metav1.ObjectMeta{Name: "b", CreationTimestamp: metav1.Unix(100, 0)}
	early := status{}.resultAt(backupKind, object, object.CreationTimestamp.Time)
	if early.Message != "Velero Backup b is about to begin" || early.RecheckAfter != pickUpPatience {
		t.Errorf("at once: %+v", early)
	}
	later := object.CreationTimestamp.Add(early.RecheckAfter)
	for state, want := range map[*status]string{
		{}:                                  "or is not running",
		{Phase: "Queued", QueuePosition: 2}: "is number 2 in Velero's queue",
		{Phase: "InProgress"}:               "is in progress",
		{Phase: "Completed"}:                "b completed",
	} {
		if got := state.resultAt(backupKind, object, later).Message; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}
