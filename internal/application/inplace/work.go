package inplace

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Wrap adds inPlace and undoOperation to an engine's restore. An Operation without them goes to plain, which only creates claims.
func Wrap(plain claims.Work, source staging.Source) claims.Work {
	return work{plain: plain, source: source}
}

type work struct {
	plain  claims.Work
	source staging.Source
}

// method answers a call for a plain restore, and inPlaceMethod the same call for one in place.
type (
	method        = func(context.Context, engines.Run) (engines.Result, error)
	inPlaceMethod = func(*restore, context.Context) (engines.Result, error)
)

// restore is one call's view of a restore in place.
type restore struct {
	state
	work
	parameters Parameters
	run        engines.Run
	// namespace is the application's, as last read.
	namespace *claims.Namespace
}

func (w work) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.plain.Prepare, (*restore).prepare)
}

func (w work) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.plain.Start, (*restore).advance)
}

func (w work) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.plain.Observe, (*restore).advance)
}

func (w work) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.plain.Stop, (*restore).stop)
}

func (w work) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.plain.Cleanup, (*restore).cleanUp)
}

func (w work) call(ctx context.Context, run engines.Run, plain method, inPlace inPlaceMethod) (engines.Result, error) {
	r := &restore{work: w, run: run}
	if err := run.Parameters(&r.parameters); err != nil {
		return engines.Result{}, err
	}
	if !r.parameters.replacesVolumes() {
		return plain(ctx, run)
	}
	if err := r.load(); err != nil {
		return engines.Result{}, err
	}
	result, err := inPlace(r, ctx)
	if result.Checkpoint != nil {
		result.Outputs = labels.Merge(result.Outputs, labels.Set{Output: strings.Join(r.Retained, ",")})
	}
	return result, err
}

func (r *restore) advance(ctx context.Context) (engines.Result, error) {
	if r.startsAgain() {
		return r.takeOver(ctx)
	}
	return r.runner().Advance(ctx)
}

func (r *restore) stop(ctx context.Context) (engines.Result, error) {
	return r.runner().Stop(ctx)
}

// runWith returns the Run as the engine knows it, with a checkpoint of its own.
func (r *restore) runWith(checkpoint *runtime.RawExtension) engines.Run {
	run := r.run
	run.Operation = run.Operation.DeepCopy()
	run.Operation.Status.Checkpoint = checkpoint
	return run
}

// delegate calls the engine, and keeps its checkpoint inside ours.
func (r *restore) delegate(ctx context.Context, checkpoint **runtime.RawExtension, do method) (engines.Result, error) {
	result, err := do(ctx, r.runWith(*checkpoint))
	if err != nil || result.Checkpoint == nil {
		return result, err
	}
	*checkpoint, err = engines.EncodeCheckpoint(result.Checkpoint)
	result.Checkpoint = nil
	return result, err
}

func (r *restore) readNamespace(ctx context.Context) (err error) {
	r.namespace, err = claims.Read(ctx, r.run.Client, r.run.Operation.Namespace)
	return err
}

// isNamespaceGoing reports whether the application's namespace is being deleted, or is gone.
func (r *restore) isNamespaceGoing(ctx context.Context) (bool, error) {
	var namespace corev1.Namespace
	err := r.run.Client.Get(ctx, client.ObjectKey{Name: r.run.Operation.Namespace}, &namespace)
	return apierrors.IsNotFound(err) || namespace.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}
