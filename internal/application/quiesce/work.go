package quiesce

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Wrap adds the parameter quiesce, and the catalog's hooks, to an engine's backup.
func Wrap(engine Engine) claims.Work {
	return work{engine}
}

type work struct {
	engine Engine
}

// method is one of an engine's, and pausedMethod the answer to the same call in a Backup that pauses.
type (
	method       = func(context.Context, engines.Run) (engines.Result, error)
	pausedMethod = func(*backup, context.Context) (engines.Result, error)
)

// backup is one call's view of a Backup that pauses.
type backup struct {
	state
	work
	parameters Parameters
	run        engines.Run
	// lacksPod says that the plan has found no ready Pod for a hook.
	lacksPod bool
}

// Prepare has the engine make its checks while the application runs, and decides whether to pause it.
func (w work) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	b := &backup{work: w, run: run}
	if err := run.Parameters(&b.parameters); err != nil {
		return engines.Result{}, err
	}
	prepared, err := w.engine.Prepare(ctx, run)
	if err != nil || prepared.Outcome != engines.Running {
		return prepared, err
	}
	if refused, err := b.planAhead(ctx); refused != nil || err != nil {
		return steps.OrError(refused, err)
	}
	if !b.pauses() {
		return withConsistency(prepared, b.Consistency), nil
	}
	if b.Engine, err = engines.EncodeCheckpoint(prepared.Checkpoint); err != nil {
		return engines.Result{}, err
	}
	begun := b.runner().Begin()
	begun.EngineRef, begun.LogsRef, begun.Outputs = prepared.EngineRef, prepared.LogsRef, prepared.Outputs
	return withConsistency(begun, b.Consistency), nil
}

func (w work) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.engine.Start, (*backup).advance)
}

func (w work) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.engine.Observe, (*backup).advance)
}

func (w work) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.engine.Stop, (*backup).stop)
}

func (w work) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	if !isOurs(run.Operation.Status.Checkpoint) {
		return w.engine.Cleanup(ctx, run)
	}
	return w.callPaused(ctx, run, (*backup).cleanUp)
}

func (w work) call(ctx context.Context, run engines.Run, plain method, paused pausedMethod) (engines.Result, error) {
	if isOurs(run.Operation.Status.Checkpoint) {
		return w.callPaused(ctx, run, paused)
	}
	run.Consistency = cmp.Or(opsv1alpha1.Consistency(run.Operation.Status.Outputs[Output]), opsv1alpha1.ConsistencyCrash)
	// Nothing keeps an instance that was found stopped from being started.
	if isStarted := run.Target == nil || !run.Target.Spec.Stopped; run.Consistency == opsv1alpha1.ConsistencyStopped && isStarted {
		if err := w.engine.Demote(ctx, run); err != nil {
			return engines.Result{}, err
		}
		run.Consistency = opsv1alpha1.ConsistencyCrash
		result, err := plain(ctx, run)
		return withConsistency(result, run.Consistency), err
	}
	return plain(ctx, run)
}

func (w work) callPaused(ctx context.Context, run engines.Run, do pausedMethod) (engines.Result, error) {
	b := &backup{work: w, run: run}
	if err := cmp.Or(run.Parameters(&b.parameters), run.Checkpoint(&b.state)); err != nil {
		return engines.Result{}, err
	}
	result, err := do(b, ctx)
	return withConsistency(b.showResumeFailure(result), b.Consistency), err
}

func withConsistency(result engines.Result, consistency opsv1alpha1.Consistency) engines.Result {
	result.Outputs = labels.Merge(result.Outputs, labels.Set{Output: string(consistency)})
	return result
}

// engineRun returns the Run as the engine knows it, with a checkpoint of its own.
func (b *backup) engineRun() engines.Run {
	run := b.run
	run.Operation = run.Operation.DeepCopy()
	run.Operation.Status.Checkpoint, run.Consistency = b.Engine, b.Consistency
	return run
}

// delegate calls the engine, and keeps its checkpoint inside ours.
func (b *backup) delegate(ctx context.Context, do method) (engines.Result, error) {
	result, err := do(ctx, b.engineRun())
	if err != nil || result.Checkpoint == nil {
		return result, err
	}
	b.Engine, err = engines.EncodeCheckpoint(result.Checkpoint)
	result.Checkpoint = nil
	return result, err
}
