package volsync

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// mover is what a backup and a restore share: one VolSync object, triggered once.
type mover struct {
	kind schema.GroupVersionKind
}

// Admit asks for the right to read the repository's Secret, which the mover will use.
func (mover) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	var supplied location
	if err := request.SuppliedParameters(&supplied); err != nil || supplied.Repository.SecretName == "" {
		return engines.Admission{}, err
	}
	return engines.Admission{Rights: []engines.Right{{
		ResourceAttributes: authorizationv1.ResourceAttributes{
			Verb: "get", Resource: "secrets", Namespace: request.Operation.Namespace, Name: supplied.Repository.SecretName,
		},
		Field: engines.ParametersPath("repository", "secretName"),
	}}}, nil
}

// announce names the object that Start will create.
func (m mover) announce(run engines.Run, checkpoint engines.Checkpoint, format string, args ...any) engines.Result {
	result := engines.Report(engines.Running, reasonInProgress, format, args...)
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: m.kind.Kind, Namespace: run.Operation.Namespace, Name: run.ObjectName()}
	result.Outputs = map[string]string{"replicationName": run.ObjectName()}
	result.Checkpoint = checkpoint
	return result
}

func (m mover) create(ctx context.Context, run engines.Run, spec replicationSpec, annotations map[string]string) (engines.Result, error) {
	// Without a trigger VolSync would copy in an endless loop.
	spec.Trigger.Manual = string(run.Operation.UID)
	spec.Restic.MoverPodLabels = map[string]string{opsv1alpha1.OperationLabel: string(run.Operation.UID), opsv1alpha1.ExcludeFromBackupLabel: "true"}
	object := &replication{
		ObjectMeta: metav1.ObjectMeta{Namespace: run.Operation.Namespace, Name: run.ObjectName(), Labels: run.Labels(), Annotations: annotations},
		Spec:       spec,
	}
	// Brought back by Velero, it would have no status and so would run again.
	object.Labels[opsv1alpha1.ExcludeFromBackupLabel] = "true"
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, m.kind, object), m.kind, object); err != nil {
		return claims.Refused(m.kind.Kind, object.Name, err)
	}
	return m.progress(object), nil
}

// get returns the Operation's object, or nil.
func (m mover) get(ctx context.Context, run engines.Run) (*replication, error) {
	object, err := engines.Get[replication](ctx, run.Client, m.kind, client.ObjectKey{Namespace: run.Operation.Namespace, Name: run.ObjectName()})
	if apierrors.IsNotFound(err) || err == nil && !run.Owns(object) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", m.kind.Kind, run.ObjectName(), err)
	}
	return object, nil
}

func done(run engines.Run, object *replication) bool {
	return object != nil && object.Status.LastManualSync == string(run.Operation.UID)
}

// progress reports on an unfinished copy. VolSync retries for ever, so no error is final.
// The mover's log is never relayed: it can show the repository's URL, which is from a Secret.
func (m mover) progress(object *replication) engines.Result {
	if condition := meta.FindStatusCondition(object.Status.Conditions, "Synchronizing"); condition != nil && condition.Reason == "Error" {
		return engines.Report(engines.Running, reasonRetrying, "VolSync is trying again after an error: %s", condition.Message)
	}
	if object.Status.LatestMoverStatus.Result == "Failed" {
		return engines.Report(engines.Running, reasonRetrying,
			"the mover failed and VolSync is trying again; its log is in status.latestMoverStatus of %s %s", m.kind.Kind, object.Name)
	}
	return engines.Report(engines.Running, reasonInProgress, "waiting for %s %s", m.kind.Kind, object.Name)
}

func (m mover) unconfirmed(object *replication, what string) engines.Result {
	return engines.Report(engines.Failed, reasonUnconfirmed,
		"VolSync has finished, but the mover's log in status.latestMoverStatus of %s %s does not say that a snapshot was %s; VolSync's MOVER_LOG_MAX_BYTES must be at least its default",
		m.kind.Kind, object.Name, what)
}

// delete is never in the foreground: VolSync goes on reconciling an object that is being
// deleted, and would create its Job and its cache again as fast as they are collected.
func (m mover) delete(ctx context.Context, run engines.Run, object *replication) error {
	pods, err := moverPods(ctx, run)
	if err != nil {
		return err
	}
	pods.KeepLogs(ctx, run)
	return engines.Delete(ctx, run.Client, engines.Partial(m.kind, object.ObjectMeta), client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func moverLabels(run engines.Run) map[string]string {
	return map[string]string{opsv1alpha1.OperationLabel: string(run.Operation.UID)}
}

func moverPods(ctx context.Context, run engines.Run) (podrun.Pods, error) {
	var pods corev1.PodList
	if err := run.Client.List(ctx, &pods, client.InNamespace(run.Operation.Namespace), client.MatchingLabels(moverLabels(run))); err != nil {
		return nil, fmt.Errorf("listing the mover's Pods: %w", err)
	}
	return pods.Items, nil
}

// remove deletes the object, and reports the outcome once it and its mover's Pods are gone.
func (m mover) remove(ctx context.Context, run engines.Run, outcome engines.Outcome) (engines.Result, error) {
	object, err := m.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	pods, err := moverPods(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil && len(pods) == 0 {
		return engines.Report(outcome, reasonStopped, "%s %s is deleted", m.kind.Kind, run.ObjectName()), nil
	}
	if object != nil {
		err = m.delete(ctx, run, object)
	}
	result := engines.Report(engines.Running, reasonStopping, "waiting for %s %s and its mover to be deleted", m.kind.Kind, run.ObjectName())
	result.WakeOn = []engines.Watch{{Kind: engines.PodKind, Namespace: run.Operation.Namespace, Labels: moverLabels(run)}}
	return result, err
}

// Cleanup deletes the object and its cache. The repository and a restored claim stay.
func (m mover) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	return m.remove(ctx, run, engines.Succeeded)
}
