package inplace_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

// Each fixture holds the checkpoint that the first release stored on entering each step of this same story.
func TestFinishesWhatTheFirstReleaseLeftRunning(t *testing.T) {
	wayBack := []string{"StoppingRestore", "RemovingNewClaims", "RebindingVolumes", "RestartingWorkloads"}
	for _, b := range allBackends {
		content, err := os.ReadFile(filepath.Join("testdata/checkpoints/v1", b.name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		var checkpoints map[string]runtime.RawExtension
		if err := json.Unmarshal(content, &checkpoints); err != nil || len(checkpoints) != 13 {
			t.Fatalf("%d checkpoints, want one for each of 13 steps: %v", len(checkpoints), err)
		}
		for step, checkpoint := range checkpoints {
			t.Run(b.name+"/"+step, func(t *testing.T) {
				t.Parallel()
				r := newRestore(t, b).begin()
				r.doomed = slices.Contains(wayBack, step)
				r.reach(step)
				r.op.Operation.Status.Checkpoint = &checkpoint
				if r.turn(); r.result.Undoing != r.doomed {
					t.Errorf("Undoing = %t", r.result.Undoing)
				}
				if r.doomed {
					r.ends(r.failure + ": on the data that it had")
				} else {
					r.ends(restored)
				}
			})
		}
	}
}
