// Package inplace turns an engine's restore, which only creates claims, into one that
// replaces an application's claims.
//
// It is one machine of steps. Each is stored before it is taken and can be taken twice,
// and whatever goes wrong before the last ones leads to the steps that undo the rest.
// So a Restore that has succeeded leaves the application on the backup's data, and any
// other leaves it on the data that it had.
package inplace

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Restore is an engine's restore. Under Parameters.InPlace, its Prepare checks the backup
// and overlooks the claims and Pods in the way, which are gone by the time of Start.
// Start may be called again after a crash.
type Restore interface {
	claims.Work
	// Contents describes the backup, from the restore's last checkpoint.
	Contents(run engines.Run) (Contents, error)
	// Made reports whether this restore created a claim or a Pod.
	Made(run engines.Run, object metav1.Object) bool
}

// Contents is what a restore brings back.
type Contents struct {
	Claims []string
	Origin
}

// Origin is the chart that wrote a backup's data. It is zero where that isn't known.
type Origin struct {
	Chart        string `json:"chart,omitempty"`
	ChartVersion string `json:"chartVersion,omitempty"`
}

// OriginOf returns the Origin in an instance's record, which may be nil.
func OriginOf(instance *claims.InstanceRecord) Origin {
	if instance == nil {
		return Origin{}
	}
	return Origin{Chart: instance.Chart, ChartVersion: instance.ChartVersion}
}

// Parameters is the part of a restore's parameters that Schema describes.
type Parameters struct {
	InPlace bool `json:"inPlace"`
}

// Schema continues the properties of a restore's schema.
const Schema = `
  inPlace:
    type: boolean
    description: Stops the application, replaces its volumes with the backup's and starts it again. The old volumes are retained.
    default: false`

// The key of status.outputs that a restore's template gains, and its meaning.
const (
	Output        = "retainedVolumes"
	OutputMeaning = "With inPlace, the PersistentVolumes that hold the replaced data, comma-separated."
)

// Wrap adds inPlace to a restore. An Operation without it goes straight through.
func Wrap(restore Restore) claims.Work {
	return work{restore}
}

type work struct {
	restore Restore
}

type method = func(context.Context, engines.Run) (engines.Result, error)

func (w work) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.restore.Prepare, (*machine).prepare)
}

func (w work) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.restore.Start, (*machine).advance)
}

func (w work) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.restore.Observe, (*machine).advance)
}

func (w work) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.restore.Stop, (*machine).abort)
}

func (w work) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	return w.call(ctx, run, w.restore.Cleanup, func(m *machine, ctx context.Context) (engines.Result, error) {
		// An Operation that was abandoned may still hold the release.
		if err := m.resumeRelease(ctx); err != nil {
			return engines.Result{}, err
		}
		result, err := m.delegate(ctx, m.restore.Cleanup)
		result.Checkpoint = m.state
		return result, err
	})
}

func (w work) call(ctx context.Context, run engines.Run, plain method, inPlace func(*machine, context.Context) (engines.Result, error)) (engines.Result, error) {
	var p Parameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	if !p.InPlace {
		return plain(ctx, run)
	}
	m := &machine{run: run, restore: w.restore}
	if err := run.Checkpoint(&m.state); err != nil {
		return engines.Result{}, err
	}
	return inPlace(m, ctx)
}

// inner returns the Run as the engine's restore knows it, with its own checkpoint.
func (m *machine) inner() engines.Run {
	run := m.run
	run.Operation = run.Operation.DeepCopy()
	run.Operation.Status.Checkpoint = m.Engine
	return run
}

// delegate calls the engine's restore, and keeps its checkpoint inside ours.
func (m *machine) delegate(ctx context.Context, do method) (engines.Result, error) {
	result, err := do(ctx, m.inner())
	if err != nil {
		return engines.Result{}, err
	}
	if result.Checkpoint != nil {
		if m.Engine, err = engines.EncodeCheckpoint(result.Checkpoint); err != nil {
			return engines.Result{}, err
		}
	}
	result.Checkpoint = nil
	return result, nil
}
