package staging

import (
	"context"
	"fmt"
	"regexp"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagevolume "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podevents"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// provisioningPatience is how long a provisioner may keep refusing a claim.
	provisioningPatience = time.Minute
	// eventInterval is how often a waiting claim's Events, which are not watched, are read.
	eventInterval = 10 * time.Second
)

// driverIsAtWork finds the errors with which a CSI driver asks to be called again.
var driverIsAtWork = regexp.MustCompile(`code = (DeadlineExceeded|Aborted|Unavailable|Canceled)`)

// Provision makes a volume's claim at ClaimKey: empty, or from a VolumeSnapshot of that claim's namespace.
// It needs no Pod, and succeeds once the volume is bound, marked and shown to be new.
func (a Area) Provision(ctx context.Context, run engines.Run, v Volume, snapshot string) (engines.Result, error) {
	key := a.ClaimKey(run, v)
	err := run.Client.Get(ctx, key, &corev1.PersistentVolumeClaim{})
	if apierrors.IsNotFound(err) {
		claim := v.newClaim(run, key)
		if v.Node != "" {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagevolume.AnnSelectedNode, v.Node)
		}
		if snapshot != "" {
			claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: snapshotKind.Kind, Name: snapshot}
		}
		// An engine that has begun to fill the first volume would never notice a second.
		if volumes, err := Staged(ctx, run); err != nil || volumes[v.Claim] != nil {
			return stagedClaimIsGone(v), err
		}
		err = run.Client.Create(ctx, claim, fieldOwner)
	}
	if client.IgnoreAlreadyExists(err) != nil {
		return claims.Refused("a second claim for", v.Claim, err)
	}
	return a.Adopt(ctx, run, v, key)
}

func (v Volume) newClaim(run engines.Run, key client.ObjectKey) *corev1.PersistentVolumeClaim {
	like := claims.ClaimRecord{
		AccessModes: v.AccessModes, Size: v.Size, StorageClassName: &v.Class,
		VolumeMode: v.VolumeMode, VolumeAttributesClassName: v.AttributesClass,
	}
	return like.New(key.Namespace, key.Name, labelsOf(run))
}

func stagedClaimIsGone(v Volume) engines.Result {
	return *failure(opsv1alpha1.ReasonExternalDeletion, "the claim in which the data of %s was being staged was deleted", v.Claim)
}

// Adopt waits for the volume of a claim that is being provisioned, marks it, and checks that it is new and fits.
func (a Area) Adopt(ctx context.Context, run engines.Run, v Volume, key client.ObjectKey) (engines.Result, error) {
	var claim corev1.PersistentVolumeClaim
	if err := run.Client.Get(ctx, key, &claim); client.IgnoreNotFound(err) != nil {
		return engines.Result{}, fmt.Errorf("reading claim %s: %w", key, err)
	}
	if claim.Name == "" || claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost {
		return stagedClaimIsGone(v), nil
	}
	volume, err := boundVolume(ctx, run.Client, &claim)
	if err != nil {
		return engines.Result{}, err
	}
	if volume == nil || claim.Status.Phase != corev1.ClaimBound {
		return awaitProvisioning(ctx, run, v, &claim)
	}
	if err := Mark(ctx, run.Client, run.Operation.UID, volume, &claim, v.Claim); err != nil {
		return engines.Result{}, err
	}
	switch notNew := volume.Annotations[notNewAnnotation]; {
	case notNew == wasFree:
		return *failure(reasonNotNew, "for claim %s, Kubernetes chose the free volume %s of StorageClass %s, which may hold other data; "+
			"an administrator can remove it or reserve it", v.Claim, volume.Name, v.Class), nil
	case notNew != "":
		return *failure(reasonNotNew, "StorageClass %s gave the new volume for claim %s the storage of another volume", v.Class, v.Claim), nil
	case volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain:
		return *failure(claims.ReasonObjectRefused, "the cluster does not let volume %s be retained", volume.Name), nil
	}
	return engines.Report(engines.Succeeded, "", "claim %s has the new volume %s", v.Claim, volume.Name), nil
}

// boundVolume returns the volume that is bound to this very claim, or nil. A claim can name any volume.
func boundVolume(ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	if claim.Spec.VolumeName == "" {
		return nil, nil
	}
	volume := &corev1.PersistentVolume{}
	if err := reader.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading volume %s: %w", claim.Spec.VolumeName, err)
	}
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID != claim.UID {
		return nil, nil
	}
	return volume, nil
}

// awaitProvisioning passes on what the provisioner says, since the tenant can't read a staging namespace.
func awaitProvisioning(ctx context.Context, run engines.Run, v Volume, claim *corev1.PersistentVolumeClaim) (engines.Result, error) {
	result := engines.Report(engines.Running, "", "waiting for StorageClass %s to provision a new volume for claim %s", v.Class, v.Claim)
	result.WakeOn = []engines.Watch{{Kind: engines.ClaimKind, Namespace: claim.Namespace, NamePrefix: claim.Name}}
	result.RecheckAfter = eventInterval
	age := run.Clock.Since(claim.CreationTimestamp.Time)
	if age < eventInterval {
		return result, nil
	}
	event, err := podevents.Last(ctx, run.Client, claim, "ProvisioningFailed")
	if event == nil {
		return result, err
	}
	// A provisioner's pauses double, so one that has been silent for half of the claim's life is no longer failing.
	isRecent := run.Clock.Since(event.LastTimestamp.Time) <= age/2
	if age >= provisioningPatience && event.Count > 1 && isRecent && !driverIsAtWork.MatchString(event.Message) {
		return *failure(reasonProvisioningFailed,
			"StorageClass %s provisions no new volume for claim %s: %s", v.Class, v.Claim, event.Message), nil
	}
	result.Message += ", after an error: " + event.Message
	return result, nil
}

// ProvisionAs provisions an empty volume as Provision does, and then moves it to a claim
// of the Area's namespace. It is for an engine that insists on a claim's name.
func (a Area) ProvisionAs(ctx context.Context, run engines.Run, v Volume, name string) (engines.Result, error) {
	volumes, err := Staged(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	volume, first, wanted := volumes[v.Claim], a.ClaimKey(run, v), client.ObjectKey{Namespace: a.Namespace, Name: name}
	moving := engines.Report(engines.Running, "", "preparing the new volume for claim %s", v.Claim)
	moving.WakeOn, moving.RecheckAfter = a.Watches(run), eventInterval
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.Name == first.Name {
		var claim corev1.PersistentVolumeClaim
		switch err := run.Client.Get(ctx, first, &claim); {
		case client.IgnoreNotFound(err) != nil:
			return engines.Result{}, fmt.Errorf("reading claim %s: %w", first, err)
		case volume == nil || err == nil && claim.DeletionTimestamp == nil:
			if result, err := a.Provision(ctx, run, v, ""); err != nil || result.Outcome != engines.Succeeded {
				return result, err
			}
			claim.Namespace, claim.Name = first.Namespace, first.Name
			return moving, client.IgnoreNotFound(run.Client.Delete(ctx, &claim))
		case err == nil:
			return moving, nil
		}
	} else if volume.Spec.ClaimRef.UID != "" {
		return a.Adopt(ctx, run, v, wanted)
	}
	if isAvailable, err := Promise(ctx, run.Client, volume, wanted); err != nil || !isAvailable {
		return moving, err
	}
	claim := v.newClaim(run, wanted)
	claim.Spec.VolumeName = volume.Name
	if err := run.Client.Create(ctx, claim, fieldOwner); client.IgnoreAlreadyExists(err) != nil {
		return claims.Refused("a second claim for", v.Claim, err)
	}
	return moving, nil
}
