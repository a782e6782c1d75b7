package velero

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const policyUpdate = "update"

// restore is a Restore that is not in place. It is one Velero Restore into the
// Operation's namespace, before which a stagedRestore fills the volumes that were copied as files.
type restore struct {
	velero
}

func (r restore) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	return r.call(ctx, run, steps.Runner.Advance, func(ctx context.Context, run engines.Run, work plan) (engines.Result, error) {
		return r.start(ctx, run, work, nil)
	})
}

func (r restore) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return r.call(ctx, run, steps.Runner.Advance, r.observe)
}

func (r restore) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return r.call(ctx, run, steps.Runner.Stop, r.stopRestore)
}

// call hands over to one of two actions, as the checkpoint is a stagedRestore or a plan.
func (r restore) call(ctx context.Context, run engines.Run,
	staged func(steps.Runner, context.Context) (engines.Result, error),
	direct func(context.Context, engines.Run, plan) (engines.Result, error),
) (engines.Result, error) {
	state, err := readStagedRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	if state != nil {
		return staged(r.runner(run, state), ctx)
	}
	var work plan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	return direct(ctx, run, work)
}

// newRestore returns a Restore of all that a backup holds of one namespace, into another.
func (v velero) newRestore(run engines.Run, name, backup, from, into string) *restoreObject {
	timeout := run.Operation.Status.Admitted.Timeout.Value()
	wait := min(timeout, max(maxWait, appsv1alpha1.Duration(run.Operation.Status.Admitted.Facts[factTemplateTimeout]).Value()))
	object := &restoreObject{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v.namespace, Name: name, Labels: run.Labels(),
			Annotations: map[string]string{podVolumeTimeoutAnnotation: wait.String()},
		},
		Spec: restoreSpec{
			BackupName:           backup,
			IncludedNamespaces:   []string{from},
			RestorePVs:           new(true),
			ItemOperationTimeout: &metav1.Duration{Duration: timeout},
			// Written out in full, a sparse file may not fit into the volume that it came from.
			UploaderConfig: &uploaderConfig{WriteSparseFiles: true},
		},
	}
	if from != into {
		object.Spec.NamespaceMapping = map[string]string{from: into}
	}
	return object
}

// announce reports a Restore that Velero has not begun.
func (v velero) announce(name string) engines.Result {
	result := status{}.result(restoreKind, name)
	result.EngineRef = v.ref(restoreKind, name)
	result.Outputs = map[string]string{"restoreName": name}
	return result
}

func (v velero) create(ctx context.Context, run engines.Run, object *restoreObject) (engines.Result, error) {
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, restoreKind, object), restoreKind, object); err != nil {
		return claims.Refused("Velero Restore", object.Name, err)
	}
	result := object.Status.result(restoreKind, object.Name)
	result.RecheckAfter = pickUpPatience
	return result, nil
}

func (r restore) start(ctx context.Context, run engines.Run, work plan, rules []rule) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	object := r.newRestore(run, run.ObjectName(), work.Backup, work.Source, run.Operation.Namespace)
	spec := &object.Spec
	spec.IncludedResources, spec.ExcludedResources = p.Included, slices.Concat(p.Excluded, unrestorable)
	spec.OrLabelSelectors = withoutParts(work.Selectors)
	spec.ExistingResourcePolicy, spec.RestorePVs = p.ExistingResourcePolicy, new(p.wantsVolumes())
	if !p.wantsVolumes() {
		// Whatever restorePVs says, Velero writes a restored Pod's files over the claim that it mounts.
		spec.ExcludedResources = append(spec.ExcludedResources, podsResource)
	}
	if len(rules) > 0 {
		if err := r.storeRules(ctx, run, object, rules); err != nil {
			return claims.Refused("ConfigMap", object.Name, err)
		}
	}
	return r.create(ctx, run, object)
}

func (r restore) observe(ctx context.Context, run engines.Run, work plan) (engines.Result, error) {
	object, err := find[restoreObject](ctx, r.velero, run.Client, restoreKind, run.ObjectName())
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || !run.Owns(object) {
		return engines.Vanished("Velero Restore", run.ObjectName()), nil
	}
	result, err := r.assess(ctx, run, work, object)
	if err != nil {
		return engines.Result{}, err
	}
	return r.judge(ctx, run, restoreKind, object.ObjectMeta, object.Status, result, run.Operation.Namespace)
}

// assess reports on a Restore by its phase, its copies and the claims that it has left.
func (r restore) assess(ctx context.Context, run engines.Run, work plan, object *restoreObject) (engines.Result, error) {
	result := object.Status.resultAt(restoreKind, object.ObjectMeta, run.Clock.Now())
	if object.Status.waiting() {
		return result, nil
	}
	transfers, err := r.transfers(ctx, run.Client, restoreKind, object.Name)
	if err != nil {
		return engines.Result{}, err
	}
	hindered, err := hindrances(ctx, run, transfers)
	if err != nil {
		return engines.Result{}, err
	}
	if hindered.cause != "" && result.Outcome != engines.Succeeded {
		result.Message += "; " + hindered.cause
	}
	switch result.Outcome {
	case engines.Running:
		result.WakeOn = append(run.WatchAll(engines.PodKind), r.watchTransfers(restoreKind, object.Name)...)
		if hindered.cause != "" {
			result.RecheckAfter = podInterval
		}
		// Until such a copy ends, Velero starts no Restore of any tenant.
		return result, cancel(ctx, run.Client, hindered.hopeless)
	case engines.Failed:
		// A copy that Velero has given up on would otherwise go on writing.
		return explain(result, transfers), cancel(ctx, run.Client, transfers)
	}
	if object.Status.Progress.TotalItems == 0 && len(work.Volumes) == 0 {
		return engines.Report(engines.Failed, "NothingRestored", "Velero Backup %s holds no object that this Restore selects; "+
			"check scope, namespaceMapping and includedResources", object.Spec.BackupName), nil
	}
	if isFalse(object.Spec.RestorePVs) {
		result.Message += "; no volume's data was asked for"
		return result, nil
	}
	return verify(ctx, run, work, result, transfers)
}

// hindrance is what keeps file-system copies into the application's own Pods from completing.
type hindrance struct {
	// cause is that of one of them, and hopeless are those that are not worth waiting for.
	cause    string
	hopeless []transfer
}

func hindrances(ctx context.Context, run engines.Run, transfers []transfer) (hindrance, error) {
	pods, err := listPods(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return hindrance{}, err
	}
	var found hindrance
	for _, t := range transfers {
		if t.completed() || t.Spec.Pod.UID == "" {
			continue
		}
		obstacle, isHopeless := "was deleted before its volume was filled", true
		if pod := pods[t.Spec.Pod.Name]; pod != nil && pod.UID == t.Spec.Pod.UID {
			obstacle, isHopeless = obstacleOf(ctx, run, pod)
		}
		if obstacle != "" && len(found.hopeless) == 0 {
			found.cause = fmt.Sprintf("Pod %s %s", t.Spec.Pod.Name, obstacle)
		}
		if isHopeless {
			found.hopeless = append(found.hopeless, t)
		}
	}
	return found, nil
}

// stopRestore waits for Velero, unless the namespace is being deleted: Velero would wait for that, and that for this Operation.
func (r restore) stopRestore(ctx context.Context, run engines.Run, work plan) (engines.Result, error) {
	var namespace corev1.Namespace
	if err := run.Client.Get(ctx, client.ObjectKey{Name: run.Operation.Namespace}, &namespace); err != nil {
		return engines.Result{}, fmt.Errorf("reading the namespace: %w", err)
	}
	object, err := find[restoreObject](ctx, r.velero, run.Client, restoreKind, run.ObjectName())
	if err != nil && !meta.IsNoMatchError(err) {
		return engines.Result{}, err
	}
	switch {
	case object == nil || !run.Owns(object):
		return engines.Report(engines.Stopped, reason(restoreKind, "Stopped"), "Velero Restore %s is gone", run.ObjectName()), nil
	case namespace.DeletionTimestamp != nil:
		return r.abandon(ctx, run, object, namespace.Name)
	}
	return r.stop(ctx, run, restoreKind, func(ctx context.Context, run engines.Run) (engines.Result, error) {
		return r.observe(ctx, run, work)
	})
}

// Cleanup deletes the Restore and with it Velero's log of it. What it restored stays.
func (r restore) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	state, err := readStagedRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	if state != nil {
		if result, err := stager(r).Dismantle(ctx, run, state.Area); err != nil || result.Outcome == engines.Running {
			return result, err
		}
	}
	object, err := find[restoreObject](ctx, r.velero, run.Client, restoreKind, run.ObjectName())
	if object != nil && run.Owns(object) {
		err = deleteRestore(ctx, run.Client, object)
	}
	if err != nil && !meta.IsNoMatchError(err) {
		return engines.Result{}, err
	}
	deleted := engines.Report(engines.Succeeded, reason(restoreKind, "Deleted"), "Velero Restore %s is deleted", run.ObjectName())
	return deleted, r.deleteRules(ctx, run.Client, run.ObjectName())
}
