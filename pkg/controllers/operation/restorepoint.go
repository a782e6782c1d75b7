package operation

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	reasonAwaitingPoint = "AwaitingRestorePoint"
	// pointPatience bounds the wait for a RestorePoint. The backup is good without one.
	pointPatience = 20 * time.Second
	pointPoll     = 250 * time.Millisecond
)

// heldSuccess is a Backup's success, while its RestorePoint is waited for.
type heldSuccess struct {
	result engines.Result
	since  time.Time
}

// awaitsPoint reports whether a success is to be held back, so that whoever sees it can restore from the backup at once.
func (r *reconciler) awaitsPoint(ctx context.Context, op *opsv1alpha1.Operation, result engines.Result) bool {
	name := cmp.Or(result.Outputs[claims.PointKey], op.Status.Outputs[claims.PointKey])
	if op.Spec.Type != opsv1alpha1.TypeBackup || result.Outcome != engines.Succeeded || name == "" || stopRequest(op) != nil {
		return false
	}
	memory := r.memory.of(op)
	if memory.success == nil {
		memory.success = &heldSuccess{result: result, since: r.clock.Now()}
	}
	// An error is as good as no point: the wait is short either way.
	point, _ := read[opsv1alpha1.RestorePoint](ctx, r.live, op.Namespace, name)
	return !isSettled(point) && r.clock.Since(memory.success.since) < pointPatience
}

// isSettled reports whether a point, which may be nil, has seen the end of its backup.
func isSettled(point *opsv1alpha1.RestorePoint) bool {
	if point == nil {
		return false
	}
	restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
	return restorable != nil && restorable.Reason != archive.ReasonInProgress
}

func (r *reconciler) isBackupPinned(ctx context.Context, run engines.Run) (bool, error) {
	if r.isPinned == nil {
		return archive.Set{}.IsPinned(ctx, run)
	}
	return r.isPinned(ctx, run.Client, run.Operation)
}
