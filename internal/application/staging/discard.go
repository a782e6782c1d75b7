package staging

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Close removes all that an Operation has staged but its volumes. It names the claims that have yet to go.
func Close(ctx context.Context, c client.Client, operation types.UID) (left []string, err error) {
	staged, err := stagedClaims(ctx, c, operation)
	if err != nil {
		return nil, err
	}
	for _, claim := range staged {
		volume, err := boundVolume(ctx, c, &claim)
		if err == nil && volume != nil {
			err = Mark(ctx, c, operation, volume, &claim, "")
		}
		if err == nil && claim.DeletionTimestamp == nil {
			// It fails if the claim has been bound since it was read.
			err = engines.Delete(ctx, c, &claim)
		}
		if err != nil {
			return nil, err
		}
		left = append(left, "claim "+claim.Name)
	}
	if err := removeImports(ctx, c, operation); err != nil {
		return nil, err
	}
	return left, removeNamespace(ctx, c, namespaceOf(operation))
}

// stagedClaims lists the claims of the staging namespace, and those that are staged beside the application.
func stagedClaims(ctx context.Context, reader client.Reader, operation types.UID) ([]corev1.PersistentVolumeClaim, error) {
	var inside, labelled corev1.PersistentVolumeClaimList
	namespace := namespaceOf(operation)
	err := errors.Join(
		reader.List(ctx, &inside, client.InNamespace(namespace)),
		reader.List(ctx, &labelled, client.MatchingLabels{Label: string(operation)}))
	if err != nil {
		return nil, fmt.Errorf("listing the staged claims: %w", err)
	}
	beside := slices.DeleteFunc(labelled.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.Namespace == namespace })
	return append(inside.Items, beside...), nil
}

func removeNamespace(ctx context.Context, c client.Client, name string) error {
	var namespace corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil || namespace.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	// Kubernetes would begin with these only some seconds later, and they hold the claims.
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(name)); err != nil {
		return fmt.Errorf("listing the Pods of namespace %s: %w", name, err)
	}
	for _, pod := range pods.Items {
		if err := c.Delete(ctx, &pod); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Pod %s/%s: %w", name, pod.Name, err)
		}
	}
	if err := c.Delete(ctx, &namespace); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting namespace %s: %w", name, err)
	}
	return nil
}

// Discard removes all that an Operation has staged, and names what has yet to go.
// A staged volume that has become an application's is left to it.
func Discard(ctx context.Context, c client.Client, operation types.UID) (left []string, err error) {
	if left, err = Close(ctx, c, operation); err != nil || len(left) > 0 {
		return left, err
	}
	var volumes corev1.PersistentVolumeList
	if err := c.List(ctx, &volumes); err != nil {
		return nil, fmt.Errorf("listing volumes: %w", err)
	}
	for _, volume := range volumes.Items {
		// One that was provisioned as its claim was deleted has no mark.
		isUnmarked := ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{}).Namespace == namespaceOf(operation)
		if OperationOf(&volume) != operation && !isUnmarked {
			continue
		}
		isKept, err := discardVolume(ctx, c, &volume)
		if err != nil {
			return nil, err
		}
		if !isKept {
			left = append(left, "volume "+volume.Name)
		}
	}
	var namespace corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: namespaceOf(operation)}, &namespace); err != nil {
		return left, client.IgnoreNotFound(err)
	}
	// While some API of the cluster is down, no namespace finishes deleting. It is empty by now, and not worth the wait.
	isHeldUp := slices.ContainsFunc(namespace.Status.Conditions, func(condition corev1.NamespaceCondition) bool {
		return condition.Type == corev1.NamespaceDeletionDiscoveryFailure && condition.Status == corev1.ConditionTrue
	})
	if !isHeldUp {
		left = append(left, "namespace "+namespace.Name)
	}
	return left, nil
}

func discardVolume(ctx context.Context, c client.Client, volume *corev1.PersistentVolume) (isKept bool, err error) {
	isClaimed, err := hasClaim(ctx, c, volume)
	if err != nil {
		return false, err
	}
	if !isClaimed && volume.Annotations[notNewAnnotation] != wasFree {
		return false, Remove(ctx, c, volume)
	}
	return true, edit.Object(ctx, c, volume, func() {
		volume.Spec.PersistentVolumeReclaimPolicy = ProvisionedPolicy(volume)
		Unmark(volume)
		if !isClaimed {
			volume.Spec.ClaimRef = nil
		}
	}, fieldOwner)
}

// hasClaim reports whether a claim has a volume, or is about to be bound to it.
func hasClaim(ctx context.Context, reader client.Reader, volume *corev1.PersistentVolume) (bool, error) {
	ref := volume.Spec.ClaimRef
	if ref == nil {
		return false, nil
	}
	var claim corev1.PersistentVolumeClaim
	if err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &claim); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return ref.UID == claim.UID || ref.UID == "" && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == volume.Name), nil
}

// Remove has a volume that no claim has deleted with its data. If another volume shares its storage, only the object is deleted.
func Remove(ctx context.Context, c client.Client, volume *corev1.PersistentVolume) error {
	if volume.DeletionTimestamp != nil {
		return nil
	}
	sharer, err := sharerOf(ctx, c, volume)
	if err != nil {
		return err
	}
	keepsData := sharer != "" || volume.Annotations[notNewAnnotation] != ""
	err = edit.Object(ctx, c, volume, func() {
		Withdraw(volume)
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		if keepsData {
			volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		}
	}, fieldOwner)
	if err != nil || !keepsData {
		return client.IgnoreNotFound(err)
	}
	return engines.Delete(ctx, c, volume)
}
