package velero

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// transfers lists the volume copies of a Backup or a Restore.
func (v velero) transfers(ctx context.Context, reader client.Reader, of schema.GroupVersionKind, name string) ([]transfer, error) {
	label, kinds := backupNameLabel, []schema.GroupVersionKind{podVolumeBackupKind, dataUploadKind}
	if of == restoreKind {
		label, kinds = restoreNameLabel, []schema.GroupVersionKind{podVolumeRestoreKind, dataDownloadKind}
	}
	var all []transfer
	for _, kind := range kinds {
		some, err := engines.List[transfer](ctx, reader, kind, client.InNamespace(v.namespace), client.MatchingLabels{label: labelValue(name)})
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("listing Velero's %ss: %w", kind.Kind, err)
		}
		for _, one := range some {
			one.SetGroupVersionKind(kind)
			all = append(all, one)
		}
	}
	return all, nil
}

// labelValue shortens a name as Velero does for its labels.
func labelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	const digits = 6
	return name[:validation.LabelValueMaxLength-digits] + fmt.Sprintf("%x", sha256.Sum256([]byte(name)))[:digits]
}

func (t transfer) completed() bool {
	return t.Status.Phase == phaseCompleted
}

func (t transfer) finished() bool {
	return t.completed() || t.Status.Phase == phaseFailed || t.Status.Phase == "Canceled"
}

// source returns the claim that a PodVolumeBackup or a DataUpload reads. A Pod's other volumes have no name.
func (t transfer) source() types.NamespacedName {
	return types.NamespacedName{
		Namespace: cmp.Or(t.Spec.Pod.Namespace, t.Spec.SourceNamespace),
		Name:      cmp.Or(t.Annotations[claimNameAnnotation], t.Spec.SourcePVC),
	}
}

// cancel cancels those copies that have not ended.
func cancel(ctx context.Context, writer client.Writer, transfers []transfer) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))
	for _, t := range transfers {
		if t.finished() || t.Spec.Cancel {
			continue
		}
		if err := writer.Patch(ctx, engines.Partial(t.GroupVersionKind(), t.ObjectMeta), patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("cancelling %s %s: %w", t.Kind, t.Name, err)
		}
	}
	return nil
}

// explain adds to a failure the first volume that could not be copied.
func explain(result engines.Result, transfers []transfer) engines.Result {
	if i := slices.IndexFunc(transfers, func(t transfer) bool { return t.Status.Phase == phaseFailed }); i >= 0 {
		t := transfers[i]
		result.Message += fmt.Sprintf("; volume %s: %s", cmp.Or(t.source().Name, t.Spec.TargetVolume.PVC, t.Spec.Volume), t.Status.Message)
	}
	return result
}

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
		result.RecheckAfter = recheck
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
		result.RecheckAfter = recheck
		return result, nil
	}
	result, err := observe(ctx, run)
	interrupted := slices.ContainsFunc(transfers, func(t transfer) bool { return t.Spec.Cancel })
	if result.Outcome == engines.Running || result.Outcome == engines.Failed && interrupted {
		result.Outcome, result.Reason = engines.Stopped, reason(kind, "Stopped")
	}
	return result, err
}
