package velero

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type restore struct {
	velero
}

func (r restore) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	timeout := run.Operation.Status.Admitted.Timeout.Value()
	wait := min(timeout, max(maxWait, appsv1alpha1.Duration(run.Operation.Status.Admitted.Facts[factTemplateTimeout]).Value()))
	object := &restoreObject{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.namespace, Name: run.ObjectName(), Labels: run.Labels(),
			Annotations: map[string]string{podVolumeTimeoutAnnotation: wait.String()},
		},
		Spec: restoreSpec{
			BackupName:             work.Backup,
			IncludedNamespaces:     []string{work.Source},
			IncludedResources:      p.Included,
			ExcludedResources:      slices.Concat(p.Excluded, unrestorable),
			OrLabelSelectors:       work.Selectors,
			RestorePVs:             new(p.wantsVolumes()),
			ExistingResourcePolicy: p.ExistingResourcePolicy,
			ItemOperationTimeout:   &metav1.Duration{Duration: timeout},
		},
	}
	if work.Source != run.Operation.Namespace {
		object.Spec.NamespaceMapping = map[string]string{work.Source: run.Operation.Namespace}
	}
	if !p.wantsVolumes() {
		// Whatever restorePVs says, Velero writes a restored Pod's files over the claim that it mounts.
		object.Spec.ExcludedResources = append(object.Spec.ExcludedResources, "pods")
	}
	if p.InPlace {
		if err := r.confine(ctx, run, work, &object.Spec); err != nil {
			return engines.Result{}, err
		}
	}
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, restoreKind, object), restoreKind, object); err != nil {
		return claims.Refused("Velero Restore", object.Name, err)
	}
	return object.Status.result(restoreKind, object.Name), nil
}

func (r restore) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, err := find[restoreObject](ctx, r.velero, run.Client, restoreKind, run.ObjectName())
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || !run.Owns(object) {
		return engines.Vanished("Velero Restore", run.ObjectName()), nil
	}
	result := object.Status.resultAt(restoreKind, object.ObjectMeta, run.Clock.Now())
	if object.Status.waiting() {
		return result, nil
	}
	transfers, err := r.transfers(ctx, run.Client, restoreKind, object.Name)
	if err != nil {
		return engines.Result{}, err
	}
	orphaned, err := orphans(ctx, run, transfers)
	if err != nil {
		return engines.Result{}, err
	}
	switch result.Outcome {
	case engines.Running:
		result.WakeOn = append(run.WatchAll(engines.PodKind), r.watchTransfers(restoreKind, object.Name)...)
		// Until such a copy ends, Velero starts no Restore of any tenant.
		return result, cancel(ctx, run.Client, orphaned)
	case engines.Failed:
		if len(orphaned) > 0 {
			result.Message += fmt.Sprintf("; Pod %s was deleted before its volume was filled", orphaned[0].Spec.Pod.Name)
		}
		// A copy that Velero has given up on would otherwise go on writing.
		return explain(result, transfers), cancel(ctx, run.Client, transfers)
	}
	if object.Status.Progress.TotalItems == 0 {
		return engines.Report(engines.Failed, "NothingRestored",
			"Velero Backup %s holds no object that this Restore selects; check scope, namespaceMapping and includedResources", object.Spec.BackupName), nil
	}
	if isFalse(object.Spec.RestorePVs) {
		result.Message += "; no volume's data was asked for"
		return result, nil
	}
	return verify(ctx, run, result, transfers)
}

// orphans returns the file-system copies that can never complete, because their Pod is gone.
func orphans(ctx context.Context, run engines.Run, transfers []transfer) ([]transfer, error) {
	var pods corev1.PodList
	if err := run.Client.List(ctx, &pods, client.InNamespace(run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(transfers), func(t transfer) bool {
		return t.completed() || t.Spec.Pod.UID == "" || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.UID == t.Spec.Pod.UID })
	}), nil
}

func (r restore) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return r.stop(ctx, run, restoreKind, r.Observe)
}
