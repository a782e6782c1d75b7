// Package stepstest runs an engine that is built on package steps in a cluster in memory,
// and crashes, fails and cancels it at every step.
package stepstest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxTurns ends a test of a procedure that never does.
const maxTurns = 200

var errKilled = errors.New("the controller was killed")

// World is one admitted Operation in a cluster that holds its target.
type World struct {
	Engine    engines.Engine
	Operation *opsv1alpha1.Operation
	Client    client.WithWatch
	// Exec stands for the containers, if the work runs commands in them.
	Exec engines.Exec
	// Tick lets everything but the engine act a little, and reports whether a watch would tell of a change.
	Tick func() bool
	// Breaks has, for each step's name, a function that makes the step fail when it is reached, or nil if it can't fail.
	Breaks map[string]func()
	// Verify checks that the cluster is as an ending says: the work all done, or all undone.
	Verify func(ending engines.Result)
}

// Driver does the Operation reconciler's part.
type Driver struct {
	World
	Clock *clocktesting.FakePassiveClock
	// Result is the last report that was stored.
	Result engines.Result
	// MayPause answers engines.Run.MayPause.
	MayPause func(context.Context) (bool, error)

	t *testing.T
	// isDue says that the reconciler would call the engine now.
	isDue bool
}

// NewDriver returns a Driver for an Operation that has either not begun, or has a checkpoint to resume from.
func NewDriver(t *testing.T, world World) *Driver {
	t.Helper()
	d := &Driver{World: world, t: t, isDue: true, Clock: clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	d.Operation.Status.Execution = &opsv1alpha1.Execution{}
	d.Result.Outcome = engines.Running
	if d.Operation.Status.Checkpoint == nil {
		d.store(d.Engine.Prepare(t.Context(), d.run(d.Client)))
	}
	return d
}

// Cancel sets spec.cancel.
func (d *Driver) Cancel() {
	d.Operation.Spec.Cancel = new(true)
	d.requestStop(opsv1alpha1.PhaseCancelled)
}

// TimeOut lets spec.timeout pass, which means nothing to work that is being undone.
func (d *Driver) TimeOut() {
	if !d.Result.Undoing {
		d.requestStop(opsv1alpha1.PhaseFailed)
	}
}

func (d *Driver) requestStop(phase opsv1alpha1.OperationPhase) {
	if execution := d.Operation.Status.Execution; execution.Stop == nil {
		execution.Stop, d.isDue = &opsv1alpha1.StopRequest{Phase: phase}, true
	}
}

// Wake has the next turn come at once, as after a change that the test has made itself.
func (d *Driver) Wake() {
	d.isDue = true
}

// Call calls the engine once, and stores its answer.
func (d *Driver) Call() {
	d.t.Helper()
	d.store(d.call(d.Client))
}

// Crash calls the engine in a controller that dies after its first write, or else before it stores the answer.
func (d *Driver) Crash() {
	d.t.Helper()
	hasWritten := false
	write := func(do func() error) error {
		if hasWritten {
			return errKilled
		}
		hasWritten = true
		return do()
	}
	_, err := d.call(interceptor.NewClient(d.Client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.CreateOption) error {
			if isDryRun := len((&client.CreateOptions{}).ApplyOptions(options).DryRun) > 0; isDryRun {
				return c.Create(ctx, o, options...)
			}
			return write(func() error { return c.Create(ctx, o, options...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.UpdateOption) error {
			return write(func() error { return c.Update(ctx, o, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
			if isDryRun := len((&client.PatchOptions{}).ApplyOptions(options).DryRun) > 0; isDryRun {
				return c.Patch(ctx, o, patch, options...)
			}
			return write(func() error { return c.Patch(ctx, o, patch, options...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.DeleteOption) error {
			return write(func() error { return c.Delete(ctx, o, options...) })
		},
	}))
	if err != nil && !errors.Is(err, errKilled) {
		d.t.Fatal(err)
	}
	d.isDue = true
	d.Tick()
}

// HasEnded reports whether the engine has reported an ending.
func (d *Driver) HasEnded() bool {
	return d.Result.Outcome != engines.Running
}

// Turn calls the engine when the reconciler would next, and then lets the world act. It fails the test if nothing would bring that call.
func (d *Driver) Turn() {
	d.t.Helper()
	wait := time.Second
	if !d.isDue {
		if wait = d.Result.RecheckAfter; wait <= 0 {
			d.t.Fatalf("nothing would end this wait: %s", d.Result.Message)
		}
	}
	d.Clock.SetTime(d.Clock.Now().Add(wait))
	d.Call()
	if d.HasEnded() {
		return
	}
	hasChanged := d.Tick()
	d.isDue = d.isDue || hasChanged
}

// Finish takes turns until the Operation has ended, verifies the ending, and returns the number of turns.
func (d *Driver) Finish() (turns int) {
	d.t.Helper()
	for ; !d.HasEnded(); turns++ {
		if turns == maxTurns {
			d.t.Fatalf("the procedure never ends: %s", d.Result.Message)
		}
		d.Turn()
	}
	for _, step := range d.Operation.Status.Steps {
		isAtWork := step.State == opsv1alpha1.StepRunning || step.State == opsv1alpha1.StepUndoing
		if isAtWork || d.Result.Outcome == engines.Succeeded && step.State != opsv1alpha1.StepSucceeded {
			d.t.Errorf("the Operation has %s, and step %s is %s", d.Result.Outcome, step.Name, step.State)
		}
	}
	d.Verify(d.Result)
	return turns
}

func (d *Driver) call(c client.Client) (engines.Result, error) {
	if d.Operation.Status.Execution.Stop != nil {
		return d.Engine.Stop(d.t.Context(), d.run(c))
	}
	return d.Engine.Observe(d.t.Context(), d.run(c))
}

func (d *Driver) run(c client.Client) engines.Run {
	d.t.Helper()
	target := &appsv1alpha1.ApplicationInstance{}
	key := client.ObjectKey{Namespace: d.Operation.Namespace, Name: d.Operation.Spec.TargetRef.Name}
	if err := d.Client.Get(d.t.Context(), key, target); err != nil {
		d.t.Fatal(err)
	}
	return engines.Run{
		Operation: d.Operation.DeepCopy(), Target: policy.Released(target), ControllerNamespace: engines.DefaultKeptLogsNamespace,
		Client: c, Deployer: func() (client.Client, error) { return c, nil }, Clock: d.Clock, Exec: d.Exec, MayPause: d.MayPause,
	}
}

func (d *Driver) store(result engines.Result, err error) {
	d.t.Helper()
	checkpoint, encodeErr := engines.EncodeCheckpoint(result.Checkpoint)
	if err := errors.Join(err, encodeErr); err != nil {
		d.t.Fatal(err)
	}
	if result.Reason == "" || result.Message == "" {
		d.t.Errorf("a report needs a reason and a message, got %+v", result)
	}
	status := &d.Operation.Status
	d.Result, status.Steps, d.isDue = result, result.Steps, false
	if checkpoint != nil {
		d.isDue = status.Checkpoint == nil || !bytes.Equal(status.Checkpoint.Raw, checkpoint.Raw)
		status.Checkpoint = checkpoint
	}
	if status.Outputs == nil {
		status.Outputs = map[string]string{}
	}
	maps.Copy(status.Outputs, result.Outputs)
	if result.Undoing && status.Execution.UndoingSince == nil {
		status.Execution.UndoingSince = new(metav1.NewTime(d.Clock.Now()))
	}
}
