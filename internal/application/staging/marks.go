package staging

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storagevolume "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Label holds the UID of the Operation that has staged an object.
const Label = "ops.vworkspace.io/staged-by"

const (
	// stagedForAnnotation names the claim that a volume is for, and the Operation that a namespace is for.
	stagedForAnnotation = "ops.vworkspace.io/staged-for"
	// policyAnnotation holds the reclaim policy that a staged volume came with.
	policyAnnotation = "ops.vworkspace.io/provisioned-policy"
	// notNewAnnotation marks a volume whose storage may hold another's data. Its value is wasFree or isShared.
	notNewAnnotation = "ops.vworkspace.io/not-new"
	wasFree          = "Free"
	isShared         = "Shared"

	fieldOwner = client.FieldOwner("vworkspace-restore")
)

// VolumeKind is PersistentVolume.
var VolumeKind = corev1.SchemeGroupVersion.WithKind("PersistentVolume")

// labelsOf returns the labels of a staged object. Without the instance's, it doesn't count as the application's.
func labelsOf(run engines.Run) map[string]string {
	return map[string]string{
		Label:                              string(run.Operation.UID),
		appsv1alpha1.ManagedByLabel:        appsv1alpha1.ManagedByOperator,
		opsv1alpha1.ExcludeFromBackupLabel: "true",
	}
}

// OperationOf returns the Operation that has staged an object, or whose staging namespace it is. For any other object it is empty.
func OperationOf(object metav1.Object) types.UID {
	if uid := policy.StagingOperation(object.GetName()); uid != "" && object.GetNamespace() == "" {
		return uid
	}
	return types.UID(object.GetLabels()[Label])
}

// IsStaged reports whether a volume is still marked, so that Discard would remove it.
func IsStaged(volume *corev1.PersistentVolume) bool {
	return volume.Labels[Label] != ""
}

// ProvisionedPolicy returns the reclaim policy that a staged volume came with.
func ProvisionedPolicy(volume *corev1.PersistentVolume) corev1.PersistentVolumeReclaimPolicy {
	return cmp.Or(corev1.PersistentVolumeReclaimPolicy(volume.Annotations[policyAnnotation]), volume.Spec.PersistentVolumeReclaimPolicy)
}

// Unmark changes a volume in memory so that it no longer counts as staged. Its reclaim policy stays Retain.
func Unmark(volume *corev1.PersistentVolume) {
	delete(volume.Labels, Label)
	for _, key := range []string{stagedForAnnotation, policyAnnotation, notNewAnnotation} {
		delete(volume.Annotations, key)
	}
}

// Mark has the volume of a staged claim outlive that claim, and notes whether its storage is new.
// Until then, deleting the claim could delete storage that another volume shares.
func Mark(
	ctx context.Context, c client.Client, operation types.UID, volume *corev1.PersistentVolume, claim metav1.Object, stagedFor string,
) error {
	if volume.Labels[Label] == string(operation) {
		return nil
	}
	sharer, err := sharerOf(ctx, c, volume)
	if err != nil {
		return err
	}
	return edit.Object(ctx, c, volume, func() {
		metav1.SetMetaDataLabel(&volume.ObjectMeta, Label, string(operation))
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, stagedForAnnotation, stagedFor)
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, policyAnnotation, string(volume.Spec.PersistentVolumeReclaimPolicy))
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		// Kubernetes prefers a free volume that fits to a new one, whatever the claim's data source.
		if volume.CreationTimestamp.Time.Before(claim.GetCreationTimestamp().Time) {
			metav1.SetMetaDataAnnotation(&volume.ObjectMeta, notNewAnnotation, wasFree)
		} else if sharer != "" {
			metav1.SetMetaDataAnnotation(&volume.ObjectMeta, notNewAnnotation, isShared)
		}
	}, fieldOwner)
}

// Staged returns the Operation's new volumes, by the names of the claims that they are for.
func Staged(ctx context.Context, run engines.Run) (map[string]*corev1.PersistentVolume, error) {
	var marked corev1.PersistentVolumeList
	if err := run.Client.List(ctx, &marked, client.MatchingLabels{Label: string(run.Operation.UID)}); err != nil {
		return nil, fmt.Errorf("listing the staged volumes: %w", err)
	}
	volumes := map[string]*corev1.PersistentVolume{}
	for _, volume := range marked.Items {
		if claim := volume.Annotations[stagedForAnnotation]; claim != "" && volume.Annotations[notNewAnnotation] == "" {
			volumes[claim] = &volume
		}
	}
	return volumes, nil
}

// Promise reserves a volume that has no claim for the next claim of a name. It reports whether Kubernetes has
// taken note. A claim that is created sooner is bound only at Kubernetes' next periodic look, up to 15 seconds later.
func Promise(ctx context.Context, c client.Client, volume *corev1.PersistentVolume, to client.ObjectKey) (bool, error) {
	// The volume may have been bound since the caller looked for its claim. Taking it away would leave that claim Lost.
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID != "" {
		if isClaimed, err := hasClaim(ctx, c, volume); isClaimed || err != nil {
			return false, err
		}
	}
	err := edit.Object(ctx, c, volume, func() {
		volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: engines.ClaimKind.Kind, Namespace: to.Namespace, Name: to.Name}
		// With this, Kubernetes may take the promise for a binding of its own, and withdraw it.
		delete(volume.Annotations, storagevolume.AnnBoundByController)
	}, fieldOwner)
	return volume.Status.Phase == corev1.VolumeAvailable, err
}

// Withdraw changes a promised volume in memory so that no claim can have it. Kubernetes then calls it Released.
func Withdraw(volume *corev1.PersistentVolume) {
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID == "" {
		// No claim has the UID of a volume.
		ref.UID = volume.UID
	}
}
