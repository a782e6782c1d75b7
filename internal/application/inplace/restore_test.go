package inplace_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	restored = "Succeeded/RestoredInPlace"
	undone   = "Stopped/RestoreUndone: on the data that it had"
)

var errKilled = errors.New("the controller was killed")

// restore is a Restore in place, and the Operation reconciler's part in it.
type restore struct {
	*cluster
	backend
	op *ct.Operation
	// progress is how far the backend's program has come.
	progress int
	// With killed, the controller dies after each of its writes, and so never stores the answer of a call that wrote.
	doomed, killed, cancelled bool
	// targetGone has the engine called without its target, as after the instance's deletion.
	targetGone bool
	// refuse may answer a write in the cluster's place.
	refuse func(client.Object) error

	wrote  bool
	result engines.Result
}

// newRestore returns an application that has been backed up.
func newRestore(t *testing.T, b backend) *restore {
	t.Helper()
	r := &restore{cluster: newCluster(t, b.engine), backend: b}
	b.backUp(r.cluster)
	return r
}

func (r *restore) create() *ct.Operation {
	r.op = r.Operation("back", opsv1alpha1.TypeRestore, "inPlace: true, "+r.parameters)
	write := func(object client.Object, do func() error) error {
		if r.killed && r.wrote {
			return errKilled
		}
		if r.refuse != nil {
			if err := r.refuse(object); err != nil {
				return err
			}
		}
		err := do()
		r.wrote = r.wrote || err == nil
		return err
	}
	r.op.Client = interceptor.NewClient(r.Client.(client.WithWatch), interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			return write(object, func() error { return c.Create(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return write(object, func() error { return c.Patch(ctx, object, patch, options...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			if _, isVolume := object.(*corev1.PersistentVolume); isVolume {
				r.T.Fatalf("volume %s was deleted", object.GetName())
			}
			if claim, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim && r.used[claim.Spec.VolumeName] != "" && !slices.Contains(r.retained(), claim.Spec.VolumeName) {
				r.T.Fatalf("claim %s was deleted before its volume was on record", claim.Name)
			}
			return write(object, func() error { return c.Delete(ctx, object, options...) })
		},
	})
	return r.op
}

func (r *restore) begin() *restore {
	r.T.Helper()
	r.result = r.create().Begin()
	return r
}

func (r *restore) retained() []string {
	return strings.FieldsFunc(r.result.Outputs[inplace.Output], func(c rune) bool { return c == ',' })
}

// step is the stored one.
func (r *restore) step() string {
	var checkpoint struct{ Step string }
	r.Must(json.Unmarshal(r.op.Operation.Status.Checkpoint.Raw, &checkpoint))
	return checkpoint.Step
}

// turn calls the engine once, and then lets everything else act.
func (r *restore) turn() {
	r.T.Helper()
	call := r.engine.Observe
	if r.cancelled {
		call = r.engine.Stop
	}
	r.wrote, r.op.Target = false, r.Instance("app")
	if r.targetGone {
		r.op.Target = nil
	}
	result, err := call(r.T.Context(), r.op.Run)
	if !r.killed || !r.wrote {
		r.Must(err)
		checkpoint, err := engines.EncodeCheckpoint(result.Checkpoint)
		r.Must(err)
		r.result, r.op.Operation.Status.Checkpoint = result, checkpoint
	}
	r.act(r)
	r.tick()
}

// until takes turns until a condition holds or the Restore has ended, and counts them.
func (r *restore) until(condition func() bool) (turns int) {
	r.T.Helper()
	for ; r.result.Outcome == engines.Running && !condition(); turns++ {
		if turns == 200 {
			r.T.Fatalf("stuck at %s: %s", r.result.Reason, r.result.Message)
		}
		r.turn()
	}
	return turns
}

func (r *restore) reach(step string) {
	r.T.Helper()
	if r.until(func() bool { return r.step() == step }); r.result.Outcome != engines.Running {
		r.T.Fatalf("ended before step %s: %s", step, r.result.Message)
	}
}

func (r *restore) take(turns int) {
	r.T.Helper()
	r.until(func() bool { turns--; return turns < 0 })
}

// ends finishes the Restore, and checks all that an ending promises. It counts the turns.
func (r *restore) ends(want string) int {
	r.T.Helper()
	turns := r.until(func() bool { return false })
	r.Want(r.result, want)
	if r.result.Outcome == engines.Succeeded {
		r.wantRunning(backedUp, r.claims...)
	} else {
		r.wantRunning(current)
	}
	// Just those volumes are left over that the application has used, and the Operation names them.
	for name := range r.data {
		volume := r.volume(name)
		inUse := r.claim(volume.Spec.ClaimRef.Name).Spec.VolumeName == name
		marked := volume.Labels["ops.vworkspace.io/retained-from"] == ct.Namespace
		if named := slices.Contains(r.retained(), name); named == inUse || marked != named {
			r.T.Errorf("volume %s with %q: in use %t, named %t, labelled %t", name, r.data[name], inUse, named, marked)
		}
	}
	return turns
}

// nightly returns the name of an object of Backup nightly.
func (r *restore) nightly(parts ...string) string {
	return engines.Run{Operation: get[opsv1alpha1.Operation](r.cluster, ct.Namespace, "nightly")}.ObjectName(parts...)
}
