package stepstest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// disturbance is something that happens to a running Operation between two turns.
type disturbance struct {
	name  string
	apply func(*Driver)
	// keepsEnding says that the Operation must end as it would have without.
	keepsEnding bool
}

var disturbances = []disturbance{
	{"crash", (*Driver).Crash, true},
	{"cancel", (*Driver).Cancel, false},
	{"timeout", (*Driver).TimeOut, false},
	{"crash, then cancel", func(d *Driver) { d.Crash(); d.Cancel() }, false},
	{"cancel, then crash", func(d *Driver) { d.Cancel(); d.Crash() }, false},
}

// EveryStep runs a procedure to its end, and with each of its steps failing. It repeats each of those
// runs with a crash, a cancellation and a timeout before each turn. World.Verify judges every ending.
func EveryStep(t *testing.T, newWorld func(*testing.T) World) {
	for _, broken := range append([]string{""}, failingSteps(t, newWorld)...) {
		t.Run(cmp.Or(broken, "nothing")+" fails", func(t *testing.T) {
			calm := begin(t, newWorld, broken)
			// Until the failing step is reached, the run is that in which nothing fails.
			first := 0
			for ; broken != "" && currentStep(calm).Name != broken; first++ {
				calm.Turn()
			}
			turns := first + calm.Finish()
			if succeeded := calm.Result.Outcome == engines.Succeeded; succeeded != (broken == "") {
				t.Fatalf("it has %s: %s", calm.Result.Outcome, calm.Result.Message)
			}
			for turn := first; turn < turns; turn++ {
				for _, disturbance := range disturbances {
					t.Run(fmt.Sprintf("%s before turn %d", disturbance.name, turn), func(t *testing.T) {
						d := begin(t, newWorld, broken)
						for range turn {
							d.Turn()
						}
						disturbance.apply(d)
						d.Finish()
						if got, want := d.Result, calm.Result; disturbance.keepsEnding && (got.Outcome != want.Outcome || got.Message != want.Message) {
							t.Errorf("it has %s: %s\nwant %s: %s", got.Outcome, got.Message, want.Outcome, want.Message)
						}
					})
				}
			}
		})
	}
}

// GoldenCheckpoints compares the checkpoint at the start of each step, and of each undoing, with its file in a
// folder. A later release must read those files, so none is ever changed: RECORD_CHECKPOINTS=1 only adds missing ones.
func GoldenCheckpoints(t *testing.T, dir string, newWorld func(*testing.T) World) {
	seen := map[string]bool{}
	for _, broken := range append([]string{""}, failingSteps(t, newWorld)...) {
		for d := begin(t, newWorld, broken); !d.HasEnded(); d.Turn() {
			step := currentStep(d)
			if path := filepath.Join(dir, fmt.Sprintf("%s-%s.json", step.Name, step.State)); !seen[path] {
				seen[path] = true
				CompareGolden(t, path, d.Operation.Status.Checkpoint.Raw)
			}
		}
	}
}

func currentStep(d *Driver) opsv1alpha1.StepStatus {
	steps := d.Operation.Status.Steps
	return steps[slices.IndexFunc(steps, func(step opsv1alpha1.StepStatus) bool {
		return step.State == opsv1alpha1.StepRunning || step.State == opsv1alpha1.StepUndoing
	})]
}

// CompareGolden compares one checkpoint with its file, as GoldenCheckpoints does.
func CompareGolden(t *testing.T, path string, checkpoint []byte) {
	t.Helper()
	var got bytes.Buffer
	if err := json.Indent(&got, append(slices.Clone(checkpoint), '\n'), "", "  "); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile(path)
	if os.IsNotExist(err) && os.Getenv("RECORD_CHECKPOINTS") == "1" {
		want, err = got.Bytes(), os.WriteFile(path, got.Bytes(), 0o644)
	}
	if err != nil {
		t.Fatalf("%v; RECORD_CHECKPOINTS=1 records a missing file", err)
	}
	if !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the checkpoint differs from %s; if its format has changed, raise its version and migrate the old one:\n%s", path, &got)
	}
}

// failingSteps names the steps that can fail.
func failingSteps(t *testing.T, newWorld func(*testing.T) World) []string {
	var names []string
	d := NewDriver(t, newWorld(t))
	for _, step := range d.Operation.Status.Steps {
		if breaks, isListed := d.Breaks[step.Name]; breaks != nil || !isListed {
			names = append(names, step.Name)
		}
	}
	return names
}

// begin prepares an Operation in which the named step, if any, will fail.
func begin(t *testing.T, newWorld func(*testing.T) World, broken string) *Driver {
	t.Helper()
	d := NewDriver(t, newWorld(t))
	if broken != "" {
		if d.Breaks[broken] == nil {
			t.Fatalf("World.Breaks has no way to make step %s fail", broken)
		}
		d.Breaks[broken]()
	}
	return d
}
