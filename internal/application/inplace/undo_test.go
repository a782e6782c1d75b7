package inplace_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// newUndo returns an application that Restore back has restored, and that is to get its replaced volumes again.
func newUndo(t *testing.T, parameters string) *restore {
	r := newRestore(t, byMover)
	r.parameters += parameters
	r.begin().ends(restored)
	r.op.Operation.Status.Phase = opsv1alpha1.PhaseSucceeded
	r.update(r.op.Operation)
	r.parameters, r.content, r.hasBeenDown = "undoOperation: back", current, false
	return r
}

func TestUndoPutsTheReplacedVolumesBack(t *testing.T) {
	r := newUndo(t, ", retainFor: 1h")
	restoredVolume := r.claim(webClaim).Spec.VolumeName
	r.driver = stepstest.NewDriver(t, r.world("undo"))
	r.ends(restored + ": the replaced data is on pvc-")
	if until := r.volume(webClaim).Annotations[inplace.RetainUntilAnnotation]; until != "" || !slices.Contains(r.retained(), restoredVolume) {
		t.Errorf("the volume that is back expires at %q; retained: %v", until, r.retained())
	}
	r.wantRefused("Failed/NothingToUndo: no longer retained by Restore back")
}

func TestCancelledUndoCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"RetainingVolumes", "SwappingVolumes", "StartingWorkloads"} {
		for turns := range 4 {
			r := newUndo(t, "")
			r.driver = stepstest.NewDriver(t, r.world("undo"))
			if r.reach(step).linger(turns); r.step() != step {
				break
			}
			r.driver.Cancel()
			r.ends(undone)
			if isSaid := strings.Contains(r.driver.Result.Message, "may have written"); isSaid != (step == "StartingWorkloads") {
				t.Errorf("cancelled at %s: %s", step, r.driver.Result.Message)
			}
			r.driver = stepstest.NewDriver(t, r.world("again"))
			r.ends(restored)
		}
	}
}

func TestUndoIsRefused(t *testing.T) {
	r := newUndo(t, "")
	r.setVersion("2.0.0", "2.0.0")
	r.wantRefused("Failed/ChartVersionMismatch: the replaced data was written at chart version 1.0.0")

	r = newUndo(t, "")
	r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {persistentVolumeReclaimPolicy: Delete}}`)
	r.wantRefused("Failed/NothingToUndo: volume files of claim files is no longer retained")

	r.Operation("running", opsv1alpha1.TypeRestore, "fromOperation: nightly")
	r.Operation("backup", opsv1alpha1.TypeBackup, "")
	for i, test := range []struct{ parameters, want string }{
		{"undoOperation: gone", "no such Operation"},
		{"undoOperation: backup", "is a Backup"},
		{"undoOperation: running", "has not succeeded"},
		{"undoOperation: back, fromOperation: nightly", "spec.parameters.fromOperation: Forbidden"},
		{"undoOperation: back, inPlace: false", "spec.parameters.inPlace: Forbidden"},
	} {
		err := r.Operation(fmt.Sprint("invalid-", i), opsv1alpha1.TypeRestore, test.parameters).Admit().Errors.ToAggregate()
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s", test.parameters, err, test.want)
		}
	}
}

func TestReplacedVolumesExpire(t *testing.T) {
	for _, test := range []struct {
		parameters     string
		ofPolicy, want time.Duration
	}{{"", 0, 0}, {", retainFor: 2d", 0, 48 * time.Hour}, {"", time.Hour, time.Hour}, {", retainFor: 3h", time.Hour, 3 * time.Hour}} {
		r := newRestore(t, byMover)
		r.parameters += test.parameters
		world := r.world("back")
		admission, err := world.Engine.Admit(t.Context(), engines.Request{
			Operation: r.op.Operation, Target: r.op.Target, Supplied: r.op.Supplied, Reader: r.Client, RetainVolumesFor: test.ofPolicy,
		})
		r.Must(err)
		r.op.Operation.Status.Admitted.Facts = admission.Facts
		r.driver = stepstest.NewDriver(t, world)
		if r.reach("ResumingRelease"); r.volume(webClaim).Annotations[inplace.RetainUntilAnnotation] != "" {
			t.Error("a volume could expire while the way back needs it")
		}
		want := ""
		if test.want > 0 {
			want = r.driver.Clock.Now().Add(time.Second + test.want).Format(time.RFC3339)
		}
		r.ends(restored + ": " + want)
		if got := r.volume(webClaim).Annotations[inplace.RetainUntilAnnotation]; got != want {
			t.Errorf("%+v: it expires at %q, want %q", test, got, want)
		}
	}
}

func TestRetainForIsValidated(t *testing.T) {
	for parameters, want := range map[string]string{
		"fromOperation: a, inPlace: true, retainFor: 30d":  "",
		"undoOperation: a, retainFor: 90m":                 "",
		"fromOperation: a, retainFor: 30d":                 "needs inPlace",
		"fromOperation: a, inPlace: true, retainFor: soon": "from 1s to 3650d",
		"fromOperation: a, inPlace: true, retainFor: 0s":   "from 1s to 3650d",
	} {
		ct.WantInvalid(t, snapshot.New(), opsv1alpha1.TypeRestore, parameters, want)
	}
}
