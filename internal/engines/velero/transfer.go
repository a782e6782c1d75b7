package velero

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// transferKinds returns the kinds of the volume copies of a Backup or a Restore, and the labels that select them.
func transferKinds(of schema.GroupVersionKind, name string) ([]schema.GroupVersionKind, map[string]string) {
	if of == restoreKind {
		return []schema.GroupVersionKind{podVolumeRestoreKind, dataDownloadKind}, map[string]string{restoreNameLabel: labelValue(name)}
	}
	return []schema.GroupVersionKind{podVolumeBackupKind, dataUploadKind}, map[string]string{backupNameLabel: labelValue(name)}
}

// watchTransfers names the volume copies of a Backup or a Restore, to wait on.
func (v velero) watchTransfers(of schema.GroupVersionKind, name string) []engines.Watch {
	kinds, labels := transferKinds(of, name)
	var watches []engines.Watch
	for _, kind := range kinds {
		watches = append(watches, engines.Watch{Kind: kind, Namespace: v.namespace, Labels: labels})
	}
	return watches
}

// transfers lists the volume copies of a Backup or a Restore.
func (v velero) transfers(ctx context.Context, reader client.Reader, of schema.GroupVersionKind, name string) ([]transfer, error) {
	kinds, labels := transferKinds(of, name)
	var all []transfer
	for _, kind := range kinds {
		some, err := engines.List[transfer](ctx, reader, kind, client.InNamespace(v.namespace), client.MatchingLabels(labels))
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
