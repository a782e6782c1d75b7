package volsync

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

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
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// mover is what a backup and a restore share: one VolSync object, triggered once.
type mover struct {
	kind schema.GroupVersionKind
	// nameParts tell the object from others of its Operation.
	nameParts []string
}

func (m mover) name(run engines.Run) string {
	return run.ObjectName(m.nameParts...)
}

// Admit asks for the rights to read what the requester has named for the mover to use.
func (m mover) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	var supplied location
	if err := request.SuppliedParameters(&supplied); err != nil {
		return engines.Admission{}, err
	}
	var admission engines.Admission
	need := func(verb, group, resource, name string, path ...string) {
		if name != "" {
			admission.Rights = append(admission.Rights, rightTo(request, verb, group, resource, name, path...))
		}
	}
	need("get", "", "secrets", supplied.Repository.SecretName, "repository", "secretName")
	need("get", "", "secrets", supplied.Repository.CustomCA.SecretName, "repository", "customCA", "secretName")
	need("get", "", "configmaps", supplied.Repository.CustomCA.ConfigMapName, "repository", "customCA", "configMapName")
	// As another user, a Backup can read files that the application can't. Whoever may edit the instance can choose its user anyway.
	if m.kind == sourceKind && !reflect.ValueOf(supplied.Mover.identity).IsZero() {
		need("update", appsv1alpha1.GroupName, "applicationinstances", request.Operation.Spec.TargetRef.Name, "mover")
	}
	return admission, nil
}

// rightTo returns the right to one object of the request's namespace, which the parameter at path needs.
func rightTo(request engines.Request, verb, group, resource, name string, path ...string) engines.Right {
	right := authorizationv1.ResourceAttributes{
		Verb: verb, Group: group, Resource: resource, Namespace: request.Operation.Namespace, Name: name,
	}
	return engines.Right{ResourceAttributes: right, Field: engines.ParametersPath(path...)}
}

// announce names the object that Start will create.
func (m mover) announce(run engines.Run, checkpoint engines.Checkpoint, format string, args ...any) engines.Result {
	result := engines.Report(engines.Running, reasonInProgress, format, args...)
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: m.kind.Kind, Namespace: run.Operation.Namespace, Name: m.name(run)}
	result.Outputs = map[string]string{"replicationName": m.name(run)}
	result.Checkpoint = checkpoint
	return result
}

func (m mover) create(ctx context.Context, run engines.Run, spec replicationSpec, annotations map[string]string) (engines.Result, error) {
	// Without a trigger VolSync would copy in an endless loop.
	spec.Trigger.Manual = string(run.Operation.UID)
	spec.Restic.MoverPodLabels = map[string]string{opsv1alpha1.OperationLabel: string(run.Operation.UID), opsv1alpha1.ExcludeFromBackupLabel: "true"}
	object := &replication{
		ObjectMeta: metav1.ObjectMeta{Namespace: run.Operation.Namespace, Name: m.name(run), Labels: run.Labels(), Annotations: annotations},
		Spec:       spec,
	}
	// Brought back by Velero, it would have no status and so would run again.
	object.Labels[opsv1alpha1.ExcludeFromBackupLabel] = "true"
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, m.kind, object), m.kind, object); err != nil {
		return claims.Refused(m.kind.Kind, object.Name, err)
	}
	return m.waiting(run), nil
}

// get returns the Operation's object, or nil.
func (m mover) get(ctx context.Context, run engines.Run) (*replication, error) {
	object, err := engines.Get[replication](ctx, run.Client, m.kind, client.ObjectKey{Namespace: run.Operation.Namespace, Name: m.name(run)})
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || err == nil && !run.Owns(object) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", m.kind.Kind, m.name(run), err)
	}
	return object, nil
}

func done(run engines.Run, object *replication) bool {
	return object != nil && object.Status.LastManualSync == string(run.Operation.UID)
}

func succeeded(message string, caveats []string) engines.Result {
	return engines.Report(engines.Succeeded, reasonSucceeded, "%s", strings.Join(append([]string{message}, caveats...), "; "))
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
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

func watchMoverPods(run engines.Run) engines.Watch {
	return engines.Watch{Kind: engines.PodKind, Namespace: run.Operation.Namespace, Labels: moverLabels(run)}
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
		return engines.Report(outcome, reasonStopped, "%s %s is deleted", m.kind.Kind, m.name(run)), nil
	}
	if object != nil {
		err = m.delete(ctx, run, object)
	}
	result := engines.Report(engines.Running, reasonStopping, "waiting for %s %s and its mover to be deleted", m.kind.Kind, m.name(run))
	result.WakeOn = []engines.Watch{watchMoverPods(run)}
	return result, err
}

// Cleanup deletes the object and its cache. The repository and a restored claim stay.
func (m mover) Cleanup(ctx context.Context, run engines.Run) (engines.Result, error) {
	return m.remove(ctx, run, engines.Succeeded)
}
