package operation

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func swapping(engines.Run) engines.Result {
	steps := []opsv1alpha1.StepStatus{{Name: "SwappingVolumes", State: opsv1alpha1.StepRunning}}
	return engines.Result{Outcome: engines.Running, Reason: "Swapping", Steps: steps}
}

// A restore in place has stopped the application, and needs none of its engine's APIs to start it again.
func TestARestoreOutlastsItsEnginesAPI(t *testing.T) {
	for name, disturb := range map[string]func(*rig){
		"it turns back at once":        func(b *rig) { b.engine.answers["Stop"] = undoing },
		"it is past the point of that": func(b *rig) { b.engine.answers["Stop"] = swapping },
		"the cluster fails meanwhile":  func(b *rig) { b.engine.errs["Stop"] = errors.New("etcd is unavailable") },
		"an undo meets the missing API": func(b *rig) {
			b.engine.answers["Stop"] = undoing
			b.run("a")
			b.engine.errs["Stop"] = &meta.NoKindMatchError{}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeRestore)
			b.engine.answers["Observe"] = swapping
			b.run("a")
			b.served = false
			b.run("a")
			b.want("a", "Running/Swapping")

			b.edit("a", cancel)
			disturb(b)
			for _, process := range []string{"first", "second", "third"} {
				b.r = b.newProcess(process)
				b.sync(b.r)
				if _, err := b.once(b.r, "a"); !errors.Is(err, b.engine.errs["Stop"]) || b.get("a").Status.Phase.Terminal() {
					t.Fatalf("the %s controller left it %s: %v", process, b.get("a").Status.Phase, err)
				}
				b.pass(abandonAfter)
			}
			clear(b.engine.errs)
			b.engine.says("Stop", engines.Stopped, "Undone")
			b.run("a")
			b.want("a", "Cancelled/CancelRequested")
		})
	}
}

func TestARestoreThatOnlyItsEngineCouldStopIsAbandoned(t *testing.T) {
	for name, stopErr := range map[string]error{"it waits": nil, "it fails": &meta.NoKindMatchError{}} {
		t.Run(name, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeRestore)
			b.run("a")
			b.edit("a", cancel)
			b.run("a")
			b.served, b.engine.errs["Stop"] = false, stopErr
			b.pass(abandonAfter)
			b.run("a")
			b.want("a", "Cancelled/CancelRequested")
		})
	}
}
