package claims

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Work is one type of an engine's Operations: the methods of engines.Engine that differ by type.
type Work interface {
	Admit(ctx context.Context, request engines.Request) (engines.Admission, error)
	Prepare(ctx context.Context, run engines.Run) (engines.Result, error)
	Start(ctx context.Context, run engines.Run) (engines.Result, error)
	Observe(ctx context.Context, run engines.Run) (engines.Result, error)
	Stop(ctx context.Context, run engines.Run) (engines.Result, error)
	Cleanup(ctx context.Context, run engines.Run) (engines.Result, error)
}

// ByType is the Work of an engine that backs up and restores. It hands each call to one or the other.
type ByType struct {
	Backup, Restore Work
}

func (b ByType) of(operation *opsv1alpha1.Operation) Work {
	if operation.Spec.Type == opsv1alpha1.TypeRestore {
		return b.Restore
	}
	return b.Backup
}

// SafeToRepeat implements engines.Engine. A second Start finds the objects of the first by their names.
func (ByType) SafeToRepeat() bool {
	return true
}

// Admit implements engines.Engine.
func (b ByType) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	return b.of(request.Operation).Admit(ctx, request)
}

// Prepare implements engines.Engine. Whatever the engine, a Backup's RestorePoint has the same name.
func (b ByType) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	result, err := b.of(run.Operation).Prepare(ctx, run)
	if run.Operation.Spec.Type == opsv1alpha1.TypeBackup && result.Outcome == engines.Running {
		result.Outputs = labels.Merge(result.Outputs, labels.Set{PointKey: run.ObjectName()})
	}
	return result, err
}

// Start implements engines.Engine.
func (b ByType) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.of(run.Operation).Start(ctx, run)
}

// Observe implements engines.Engine.
func (b ByType) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.of(run.Operation).Observe(ctx, run)
}

// Stop implements engines.Engine.
func (b ByType) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.of(run.Operation).Stop(ctx, run)
}

// Cleanup implements engines.Engine.
func (b ByType) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.of(run.Operation).Cleanup(ctx, run)
}
