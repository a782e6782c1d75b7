package velero

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// stop ends a Backup or a Restore as far as Velero allows. One that has not begun is
// deleted. One that has can only have its volume copies cancelled, and is waited for.
// Once it has ended, observe says how.
func (v velero) stop(ctx context.Context, run engines.Run, kind schema.GroupVersionKind, observe func(context.Context, engines.Run) (engines.Result, error)) (engines.Result, error) {
	name := run.ObjectName()
	object, err := find[struct {
		metav1.ObjectMeta `json:"metadata"`
		Status            status `json:"status"`
	}](ctx, v, run.Client, kind, name)
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || !run.Owns(object) {
		return engines.Report(engines.Stopped, reason(kind, "Stopped"), "Velero %s %s is gone", kind.Kind, name), nil
	}
	if object.Status.waiting() {
		// The deletion fails if Velero has begun since we looked.
		result := engines.Report(engines.Running, reason(kind, "Stopping"), "deleting Velero %s %s, which has not begun", kind.Kind, name)
		return result, engines.Delete(ctx, run.Client, engines.Partial(kind, object.ObjectMeta))
	}
	transfers, err := v.transfers(ctx, run.Client, kind, name)
	if err != nil {
		return engines.Result{}, err
	}
	if err := cancel(ctx, run.Client, transfers); err != nil {
		return engines.Result{}, err
	}
	if !object.Status.finished() {
		result := engines.Report(engines.Running, reason(kind, "Stopping"),
			"Velero can't stop a %s that has begun; its volume copies are cancelled, and it is waited for", kind.Kind)
		result.WakeOn = v.watchTransfers(kind, name)
		return result, nil
	}
	result, err := observe(ctx, run)
	interrupted := slices.ContainsFunc(transfers, func(t transfer) bool { return t.Spec.Cancel })
	if result.Outcome == engines.Running || result.Outcome == engines.Failed && interrupted {
		result.Outcome, result.Reason = engines.Stopped, reason(kind, "Stopped")
	}
	return result, err
}
