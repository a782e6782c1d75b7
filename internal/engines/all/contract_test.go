package all

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var camelCase = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)

// TestContract holds every template of every engine to what the reconciler relies on.
func TestContract(t *testing.T) {
	clauses := []struct {
		name  string
		check func(*testing.T, *world)
	}{
		{"the template is complete", templateIsComplete},
		{"Admit and Prepare change nothing", prepareChangesNothing},
		{"Start finds its own work", startFindsItsOwnWork},
		{"Observe never starts the work", observeNeverStarts},
		{"vanished work is not started again", vanishedWorkStaysGone},
		{"the checkpoint of the first release is read", firstCheckpointIsRead},
		{"only commands are given up after a crash", onlyCommandsAreNotRepeated},
		{"an outage ends nothing", outageEndsNothing},
		{"work that never began can be stopped and cleaned up", unstartedWorkEnds},
	}
	seen := map[string]bool{}
	for _, engine := range Engines(engines.Options{VeleroNamespace: "velero"}) {
		for _, template := range engine.Templates() {
			if seen[template.Name] {
				t.Errorf("template %s is listed twice", template.Name)
			}
			seen[template.Name] = true
			for _, clause := range clauses {
				t.Run(template.Name+"/"+clause.name, func(t *testing.T) { clause.check(t, newWorld(t, engine, template)) })
			}
		}
	}
}

func templateIsComplete(t *testing.T, w *world) {
	template, kind := w.template, string(w.template.Type)
	if want := strings.ToLower(kind[:1]) + kind[1:] + "." + string(w.engine.Name()); template.Name != want {
		t.Errorf("name = %s, want %s", template.Name, want)
	}
	if template.Description == "" || template.Timeout.Value() <= 0 || len(w.engine.APIs()) == 0 {
		t.Error("a description, a timeout and the engine's APIs are all needed")
	}
	var schema struct {
		Properties map[string]struct{ Type, Description string }
	}
	if err := yaml.Unmarshal([]byte(template.Schema), &schema); err != nil {
		t.Fatal(err)
	}
	for key, property := range schema.Properties {
		if property.Type == "" || property.Description == "" {
			t.Errorf("parameter %s needs a type and a description", key)
		}
	}
	for alias, key := range template.Aliases {
		_, shadows := schema.Properties[alias]
		if _, exists := schema.Properties[key]; !exists || shadows {
			t.Errorf("alias %s must be no parameter itself, and %s must be one", alias, key)
		}
	}
	if spec := w.run.Operation.Spec; template.Validate != nil {
		if errs := template.Validate(&spec, spec.Parameters); len(errs) > 0 {
			t.Errorf("the fixture is refused: %v", errs)
		}
	}
}

func prepareChangesNothing(t *testing.T, w *world) {
	first := w.prepare()
	if second := w.call(w.engine.Prepare); first.EngineRef == nil || !cmp.Equal(first.EngineRef, second.EngineRef) {
		t.Errorf("Prepare must name the same object each time, got %v and %v", first.EngineRef, second.EngineRef)
	}
	if w.writes > 0 {
		t.Errorf("%d writes, want none", w.writes)
	}
}

func startFindsItsOwnWork(t *testing.T, w *world) {
	w.prepare()
	prepared := w.run.Operation.DeepCopy()
	w.start()
	for _, object := range w.created {
		marks := w.run.Labels()
		if object.GetNamespace() == w.run.ControllerNamespace {
			// A Shelf outlives its Operation, and is found by labels of its own.
			marks = map[string]string{bundle.PartLabel: string(w.run.Operation.UID), bundle.PurposeLabel: string(bundle.OfBackup)}
		}
		for key, want := range marks {
			if got := object.GetLabels()[key]; got != want {
				t.Errorf("%s: label %s = %q, want %q", object.GetName(), key, got, want)
			}
		}
	}
	// As after a crash, or a response that was lost. The first call's objects may have filled a quota.
	for _, w.isQuotaFull = range []bool{false, true} {
		w.run.Operation, w.writes = prepared.DeepCopy(), 0
		if result := w.call(w.engine.Start); result.Outcome != engines.Running || w.writes > 0 {
			t.Errorf("another Start made %d writes and reported %+v", w.writes, result)
		}
	}
}

func observeNeverStarts(_ *testing.T, w *world) {
	// A procedure takes its stored step in either method, and package stepstest holds it to that.
	if isProcedure := len(w.prepare().Steps) > 0; !isProcedure {
		w.wantVanished(opsv1alpha1.ReasonExternalDeletion)
	}
}

func onlyCommandsAreNotRepeated(t *testing.T, w *world) {
	mustSurvive := slices.Contains([]opsv1alpha1.OperationType{opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore, opsv1alpha1.TypeUpgrade}, w.template.Type)
	if got := w.engine.SafeToRepeat(); got != mustSurvive {
		t.Errorf("SafeToRepeat = %t for a %s", got, w.template.Type)
	}
}

// firstCheckpointIsRead takes the checkpoint that the first release had stored after these same calls.
func firstCheckpointIsRead(t *testing.T, w *world) {
	if isProcedure := len(w.prepare().Steps) > 0; isProcedure {
		// Its engine has a fixture for each step.
		return
	}
	w.start()
	w.call(w.engine.Observe)
	w.call(w.engine.Stop)
	current := w.run.Operation.Status.Checkpoint
	recorded, err := os.ReadFile(filepath.Join("testdata/checkpoints/v1", w.template.Name+".json"))
	if current == nil && os.IsNotExist(err) {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	first := &runtime.RawExtension{Raw: recorded}
	got, gotErr := freeform.Decode(current)
	want, wantErr := freeform.Decode(first)
	if err := errors.Join(gotErr, wantErr); err != nil {
		t.Fatal(err)
	}
	want["kind"], want["version"] = got["kind"], int64(1)
	if version := got["version"]; version != int64(1) {
		stepstest.CompareGolden(t, fmt.Sprintf("testdata/checkpoints/v%d/%s.json", version, w.template.Name), current.Raw)
	} else if diff := cmp.Diff(want, got); diff != "" || got["kind"] == "" {
		t.Errorf("the checkpoint needs a kind, and a changed format a new version:\n%s", diff)
	}
	w.run.Operation.Status.Checkpoint = first
	w.call(w.engine.Stop)
}

func vanishedWorkStaysGone(t *testing.T, w *world) {
	w.prepare()
	w.start()
	w.call(w.engine.Observe)
	for _, object := range w.created {
		if err := w.store.Delete(t.Context(), object); err != nil {
			t.Fatal(err)
		}
	}
	reason := opsv1alpha1.ReasonExternalDeletion
	if len(w.created) == 0 {
		reason = "HelmUpgradeSuperseded"
		// The work was an edit of the target.
		original := w.run.Target.DeepCopy()
		original.ResourceVersion = ""
		if err := w.store.Delete(t.Context(), original); err != nil {
			t.Fatal(err)
		}
		if err := w.store.Create(t.Context(), original); err != nil {
			t.Fatal(err)
		}
	}
	w.wantVanished(reason)
}

func outageEndsNothing(t *testing.T, w *world) {
	w.prepare()
	w.down = true
	if result, err := w.engine.Start(t.Context(), w.run); err == nil {
		t.Errorf("Start reported %+v, want an error", result)
	}
	w.down = false
	w.start()
	if err := w.store.Get(t.Context(), client.ObjectKeyFromObject(w.run.Target), w.run.Target); err != nil {
		t.Fatal(err)
	}
	w.down = true
	for name, do := range map[string]method{"Observe": w.engine.Observe, "Stop": w.engine.Stop} {
		if result, err := do(t.Context(), w.run); err == nil && result.Outcome != engines.Running {
			t.Errorf("%s reported %+v without being able to look", name, result)
		}
	}
}

func unstartedWorkEnds(t *testing.T, w *world) {
	w.prepare()
	w.run.Target = nil
	if result := w.settle(w.engine.Stop); result.Outcome == engines.Succeeded {
		t.Errorf("Stop reported %+v", result)
	}
	if result := w.settle(w.engine.Cleanup); result.Outcome == engines.Failed {
		t.Errorf("Cleanup reported %+v", result)
	}
	if len(w.created) > 0 {
		t.Errorf("created %s", w.created[0].GetName())
	}
}

// checked calls the engine and checks what is asked of every answer.
func (w *world) checked(do method, run engines.Run) engines.Result {
	w.t.Helper()
	operation, target := run.Operation.DeepCopy(), run.Target.DeepCopy()
	result, err := do(w.t.Context(), run)
	if err != nil {
		w.t.Fatal(err)
	}
	if diff := cmp.Diff(operation, run.Operation) + cmp.Diff(target, run.Target); diff != "" {
		w.t.Errorf("the engine changed its input:\n%s", diff)
	}
	if result.Outcome == "" || !camelCase.MatchString(result.Reason) || result.Message == "" {
		w.t.Errorf("an outcome, a CamelCase reason and a message are needed, got %+v", result)
	}
	for key := range result.Outputs {
		if w.template.Outputs[key] == "" {
			w.t.Errorf("output %s isn't described by the template", key)
		}
	}
	return result
}

func (w *world) prepare() engines.Result {
	w.t.Helper()
	operation := w.run.Operation
	admission, err := w.engine.Admit(w.t.Context(), engines.Request{Operation: operation, Target: w.run.Target, Supplied: operation.Spec.Parameters, Reader: w.run.Client})
	if err != nil || len(admission.Errors) > 0 {
		w.t.Fatalf("Admit refused the fixture: %v %v", err, admission.Errors)
	}
	operation.Status.Admitted.Facts, operation.Status.Admitted.WholeNamespace = admission.Facts, admission.WholeNamespace
	result := w.call(w.engine.Prepare)
	if result.Outcome != engines.Running {
		w.t.Fatalf("Prepare reported %+v", result)
	}
	return result
}

func (w *world) start() {
	w.t.Helper()
	if result := w.call(w.engine.Start); result.Outcome != engines.Running || w.writes == 0 {
		w.t.Fatalf("Start made %d writes and reported %+v", w.writes, result)
	}
}

func (w *world) wantVanished(reason string) {
	w.t.Helper()
	w.writes = 0
	if result := w.settle(w.engine.Observe); result.Outcome != engines.Failed || result.Reason != reason || w.writes > 0 {
		w.t.Errorf("Observe made %d writes and reported %+v, want none and %s", w.writes, result, reason)
	}
}
