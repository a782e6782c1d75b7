package helm

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestGoldenCheckpoints(t *testing.T) {
	stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v3", func(t *testing.T) stepstest.World { return newCluster(t, guarded).world() })
	stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v3-edit", func(t *testing.T) stepstest.World { return guardedEdit(t).world() })
}

func TestGoesOnFromCheckpointsOfVersion2(t *testing.T) {
	const restored = "Failed/HelmUpgradeFailed: back at version 1.0.0, and Restore"
	const succeeded = "Succeeded/HelmUpgradeSucceeded: Ready at version 2.0.0"
	for name, endings := range map[string]map[bool]string{
		"BackingUp-Running":        {false: succeeded, true: restored},
		"ChangingInstance-Running": {false: succeeded, true: restored},
		"AwaitingRelease-Running":  {false: succeeded, true: restored},
		"ChangingInstance-Undoing": {true: restored},
		"BackingUp-Undoing":        {true: restored},
	} {
		for hookFails, want := range endings {
			t.Run(fmt.Sprint(name, " ", hookFails), func(t *testing.T) {
				stored, err := os.ReadFile(filepath.Join("testdata/checkpoints/v2", name+".json"))
				if err != nil {
					t.Fatal(err)
				}
				c := newCluster(t, guarded)
				c.hookFails = hookFails
				d := stepstest.NewDriver(t, c.world())
				for !slices.ContainsFunc(c.op.Status.Steps, func(s opsv1alpha1.StepStatus) bool { return s.Name+"-"+string(s.State) == name }) {
					d.Turn()
				}
				c.op.Status.Checkpoint = &runtime.RawExtension{Raw: stored}
				d.Finish()
				wantEnding(t, d, want)
			})
		}
	}
}

func TestFormerValuesAreBounded(t *testing.T) {
	below := freeform.Object{}
	for i := range 1000 {
		below[strconv.Itoa(i)] = nil
	}
	key := strings.Repeat("k", 10<<10)
	before := freeform.Object{key: below}
	undo, err := encodeUndo(before, freeform.Object{key: freeform.Object{}})
	if err != nil || len(undo) > freeform.MaxValuesBytes {
		t.Fatalf("the way back has %d bytes: %v", len(undo), err)
	}
	got, err := undone(freeform.Object{key: freeform.Object{}}, undo)
	if want, _ := freeform.Encode(before); err != nil || !bytes.Equal(got.Raw, want.Raw) {
		t.Errorf("the values are not put back: %v", err)
	}
}

// leftRunning is an Upgrade as the first release left it, with the instance and the children at that moment.
type leftRunning struct {
	Parameters, Checkpoint runtime.RawExtension
	Outputs                map[string]string
	Children               map[opsv1alpha1.OperationType]opsv1alpha1.OperationPhase
	Instance               struct {
		Generation      int64
		Version, Values string
		Ready           bool
	}
}

func resumeFrom(t *testing.T, name string) *cluster {
	content, err := os.ReadFile(filepath.Join("testdata/checkpoints/v1", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var left leftRunning
	if err := yaml.UnmarshalStrict(content, &left); err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, string(left.Parameters.Raw))
	c.op.Status.Checkpoint, c.op.Status.Outputs = &left.Checkpoint, left.Outputs
	c.op.Status.Admitted.Facts = map[string]string{engines.FactChildEngine: string(opsv1alpha1.EngineSnapshot)}
	stored := c.instance()
	stored.Generation, stored.Spec.Chart.Version, stored.Spec.Values.Inline.Raw = left.Instance.Generation, left.Instance.Version, []byte(left.Instance.Values)
	c.must(c.client.Update(t.Context(), stored))
	if left.Instance.Ready {
		c.report(appsv1alpha1.ReasonHelmReleaseReady)
	}
	for kind, phase := range left.Children {
		c.must(steps.CreateChild(t.Context(), engines.Run{Operation: c.op, Client: c.client}, c.childName(kind), opsv1alpha1.OperationSpec{Type: kind}))
		c.setPhase(c.child(kind), phase)
	}
	return c
}

func TestFinishesWhatTheFirstReleaseLeftRunning(t *testing.T) {
	const (
		succeeded  = "Succeeded/HelmUpgradeSucceeded"
		restored   = "Failed/HelmUpgradeFailed: has put its data back"
		rolledBack = "Failed/HelmUpgradeFailed: back at version 1.0.0 and Ready"
	)
	// An empty ending means that the upgrade had failed already.
	tests := map[string]struct{ ifHelmSucceeds, ifHelmFails string }{
		"01-prepared":                    {succeeded, restored},
		"02-backing-up":                  {succeeded, restored},
		"03-backed-up":                   {succeeded, restored},
		"04-changed-unreported":          {succeeded, restored},
		"05-upgrading":                   {succeeded, restored},
		"06-about-to-roll-back":          {"", restored},
		"07-rolling-back":                {"", restored},
		"08-rolled-back":                 {"", restored},
		"09-restore-unreported":          {"", restored},
		"10-restoring":                   {"", restored},
		"11-unguarded-prepared":          {succeeded, rolledBack},
		"12-unguarded-chart-unreachable": {succeeded, rolledBack},
		"13-unguarded-stopping":          {succeeded, rolledBack},
	}
	if files, err := os.ReadDir("testdata/checkpoints/v1"); err != nil || len(files) != len(tests) {
		t.Errorf("%d fixtures for %d tests: %v", len(files), len(tests), err)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			for hookFails, want := range map[bool]string{false: test.ifHelmSucceeds, true: test.ifHelmFails} {
				if want == "" {
					continue
				}
				for _, cancels := range []bool{false, true} {
					c := resumeFrom(t, name)
					c.hookFails, c.isDataDamaged = hookFails, test.ifHelmSucceeds == ""
					d := stepstest.NewDriver(t, c.world())
					if cancels {
						d.Cancel()
					}
					if d.Finish(); !cancels {
						wantEnding(t, d, want)
					}
				}
			}
		})
	}
}

func TestFingerprintsIgnoreWhatIsNoPartOfTheRelease(t *testing.T) {
	edited := instance()
	edits["stop"](edited)
	edits["protect"](edited)
	for _, c := range []checkpoint{{}, {SetsAllInputs: true}} {
		if c.beginLeg(instance()); !c.matches(edited, c.Before) {
			t.Error("stopping or protecting an instance passes for a change of its release")
		}
	}
}
