package velero

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	// abandonedAnnotation holds, on a Restore, the time since which its work is unwanted.
	abandonedAnnotation = "ops.vworkspace.io/abandoned-at"
	// fenceLabel names, on a ConfigMap of Velero's namespace, a namespace that Velero must not create.
	fenceLabel = "ops.vworkspace.io/deleted-namespace"
	// nowhere is not a valid name, so no namespace has it or can get it.
	nowhere = "(nowhere)"

	// cancelPatience is how long the node agent has to end a copy. Left alone, it takes
	// five minutes for one whose own Pod can't start, and an hour if its node is down.
	cancelPatience = 15 * time.Second
	// abandonPatience is how long Velero then has to come to an end, and covers cancelPatience.
	abandonPatience = 30 * time.Second
)

// isCreating reports whether Velero has begun a Restore, and may still create objects or wait for
// file-system copies. Only in this phase does it keep other Restores from beginning.
func (s status) isCreating() bool {
	return s.Phase == "InProgress"
}

func (t transfer) isNew() bool {
	return t.Status.Phase == "" || t.Status.Phase == "New"
}

// abandon ends a Restore into a namespace that is being deleted, or is about to be, so that it holds up
// no other tenant's. It reports Running until that namespace may go, which is abandonPatience at most.
func (v velero) abandon(ctx context.Context, run engines.Run, object *restoreObject, namespace string) (engines.Result, error) {
	stopping := engines.Report(engines.Running, reason(restoreKind, "Stopping"), "ending Velero Restore %s", object.Name)
	stopped := engines.Report(engines.Stopped, reason(restoreKind, "Stopped"), "Velero Restore %s was ended", object.Name)
	if object.Status.waiting() {
		if object.DeletionTimestamp != nil && run.Clock.Since(object.DeletionTimestamp.Time) >= abandonPatience {
			return stopped, nil
		}
		// The deletion fails if Velero has begun since we looked.
		stopping.RecheckAfter = cancelPatience
		return stopping, engines.Delete(ctx, run.Client, engines.Partial(restoreKind, object.ObjectMeta))
	}
	transfers, err := v.transfers(ctx, run.Client, restoreKind, object.Name)
	if err != nil {
		return engines.Result{}, err
	}
	unfinished := slices.DeleteFunc(slices.Clone(transfers), transfer.finished)
	// Velero's last step waits for the claims that the data mover has filled, or was to fill.
	hasDownloads := slices.ContainsFunc(transfers, func(t transfer) bool { return t.Kind == dataDownloadKind.Kind })
	if len(unfinished) == 0 && (object.Status.finished() || !object.Status.isCreating() && !hasDownloads) {
		return stopped, nil
	}
	since, err := markAbandoned(ctx, run, object)
	if err == nil {
		err = cancel(ctx, run.Client, unfinished)
	}
	waited := run.Clock.Since(since)
	if err == nil && waited >= cancelPatience && len(unfinished) > 0 {
		// Velero's own Pods for these copies go with the Restore.
		if err = markCancelled(ctx, run.Client, unfinished); err == nil {
			err = deleteRestore(ctx, run.Client, object)
		}
	}
	switch {
	case err != nil:
		return engines.Result{}, err
	case waited >= abandonPatience && object.Status.isCreating():
		return stopped, fence(ctx, run, object, namespace)
	case waited >= abandonPatience:
		return stopped, nil
	}
	stopping.WakeOn, stopping.RecheckAfter = v.watchTransfers(restoreKind, object.Name), cancelPatience-waited%cancelPatience
	return stopping, nil
}

// deleteRestore deletes a Restore in whatever phase. Velero keeps one that it is working on until that has ended.
func deleteRestore(ctx context.Context, writer client.Writer, object *restoreObject) error {
	err := writer.Delete(ctx, engines.Partial(restoreKind, object.ObjectMeta), client.Preconditions{UID: &object.UID})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Velero Restore %s: %w", object.Name, err)
	}
	return nil
}

// fence keeps Velero from creating a namespace again, for as long as a Restore exists. Velero waits for a namespace that is
// being deleted to go, and would then create it for the Restore's remaining objects. The policy vworkspace-velero-guard reads the fence.
func fence(ctx context.Context, run engines.Run, object *restoreObject, namespace string) error {
	marker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name + ".fence", Labels: map[string]string{fenceLabel: namespace},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: v1.String(), Kind: restoreKind.Kind, Name: object.Name, UID: object.UID}},
	}}
	if err := run.Client.Create(ctx, marker, client.FieldOwner(appsv1alpha1.ManagedByOperator)); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating ConfigMap %s: %w", marker.Name, err)
	}
	return nil
}

// markAbandoned returns the time of its first call for a Restore that has begun.
//
// It also changes the namespaceMapping. The work in hand has its own copy of that, but Velero's last step
// reads it anew, and then waits ten minutes for each restored claim that is gone. Now it finds none to wait for.
func markAbandoned(ctx context.Context, run engines.Run, object *restoreObject) (time.Time, error) {
	if since, err := time.Parse(time.RFC3339, object.Annotations[abandonedAnnotation]); err == nil {
		return since, nil
	}
	now := run.Clock.Now()
	var change struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			NamespaceMapping map[string]string `json:"namespaceMapping"`
		} `json:"spec"`
	}
	change.Metadata.Annotations = map[string]string{abandonedAnnotation: now.Format(time.RFC3339)}
	change.Spec.NamespaceMapping = map[string]string{}
	for _, source := range object.Spec.IncludedNamespaces {
		change.Spec.NamespaceMapping[source] = nowhere
	}
	data, err := json.Marshal(change)
	if err == nil {
		err = run.Client.Patch(ctx, engines.Partial(restoreKind, object.ObjectMeta), client.RawPatch(types.MergePatchType, data))
	}
	if client.IgnoreNotFound(err) != nil {
		return now, fmt.Errorf("marking Velero Restore %s as abandoned: %w", object.Name, err)
	}
	return now, nil
}

// markCancelled ends copies in the node agent's stead. Velero waits for nothing but their phase.
func markCancelled(ctx context.Context, writer client.Writer, transfers []transfer) error {
	change := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Canceled","message":"the node agent did not end it"}}`))
	for _, t := range transfers {
		if err := writer.Patch(ctx, engines.Partial(t.GroupVersionKind(), t.ObjectMeta), change); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("ending %s %s: %w", t.Kind, t.Name, err)
		}
	}
	return nil
}
