package operation

import (
	"slices"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestChildrenThatLeadToDataOutliveTheirParent(t *testing.T) {
	for kind, wantOwners := range map[opsv1alpha1.OperationType]int{opsv1alpha1.TypeBackup: 0, opsv1alpha1.TypeRestore: 0, opsv1alpha1.TypeRunCommand: 1} {
		for _, phase := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhasePending, opsv1alpha1.PhaseSucceeded} {
			// The child is either reconciled, or its parent is deleted first.
			for _, reconciled := range []string{"child", "parent"} {
				t.Run(string(kind)+"/"+string(phase)+"/"+reconciled, func(t *testing.T) {
					b := newRig(t)
					b.create("parent", opsv1alpha1.TypeUpgrade)
					b.run("parent")
					b.create("child", kind, childOf(b.get("parent")), func(op *operation) { op.Status.Phase, op.Status.ObservedGeneration = phase, 1 })
					if woken := b.r.forOperation(nil, b.get("child")); wantOwners == 0 && len(woken) == 0 {
						t.Error("a controller that starts would not look at the child")
					}
					if reconciled == "parent" {
						b.engine.says("Stop", engines.Stopped, "Halted")
						b.engine.says("Cleanup", engines.Succeeded, "Clean")
						b.must(b.store.Delete(t.Context(), b.get("parent")))
					}
					b.run(reconciled)
					if child := b.get("child"); len(child.OwnerReferences) != wantOwners || stopRequest(child) != nil {
						t.Errorf("the child has owners %v, and was told to stop by %v", child.OwnerReferences, stopRequest(child))
					}
				})
			}
		}
	}
}

func TestAChildWakesItsParent(t *testing.T) {
	b := newRig(t)
	b.create("parent", opsv1alpha1.TypeUpgrade)
	b.run("parent")
	b.create("child", opsv1alpha1.TypeBackup, childOf(b.get("parent")))
	b.run("child")
	running, parent := b.get("child"), requestFor(b.get("parent"))
	b.engine.says("Observe", engines.Running, "Halfway")
	b.run("child")
	if slices.Contains(b.r.forOperation(running, b.get("child")), parent) {
		t.Error("the child's progress wakes the parent")
	}
	b.engine.says("Observe", engines.Succeeded, "Done")
	b.run("child")
	if !slices.Contains(b.r.forOperation(running, b.get("child")), parent) || !slices.Contains(b.r.forOperation(running, nil), parent) {
		t.Error("the child's ending and its deletion must both wake the parent")
	}
}

// An Upgrade needs its Backup until it ends. A webhook may give every Operation a TTL, and a tenant may tidy up.
func TestAChildBackupStaysUntilItsParentHasFinished(t *testing.T) {
	for name, remove := range map[string]func(*rig){
		"TTL":      func(b *rig) { b.edit("child", func(op *operation) { op.Spec.TTLSecondsAfterFinished = new(int32(0)) }) },
		"deletion": func(b *rig) { b.must(b.store.Delete(b.Context(), b.get("child"))) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newRig(t)
			b.create("parent", opsv1alpha1.TypeUpgrade)
			b.run("parent")
			b.create("child", opsv1alpha1.TypeBackup, childOf(b.get("parent")))
			b.engine.says("Observe", engines.Succeeded, "Done")
			b.engine.says("Cleanup", engines.Succeeded, "Clean")
			b.run("child")
			remove(b)
			b.run("child")
			b.want("child", "Succeeded/Done")
			b.wantCalls("Cleanup", 0)
			running := b.get("parent")
			b.run("parent")
			if !slices.Contains(b.r.forOperation(running, b.get("parent")), requestFor(b.get("child"))) {
				t.Error("the parent's ending doesn't wake the child")
			}
			b.run("child")
			b.want("child", "gone")
		})
	}
}
