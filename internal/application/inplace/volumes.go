package inplace

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// The marks of a retained volume. They outlive the namespace and the Operation.
const (
	// RetainedLabel holds the namespace that the data is from.
	RetainedLabel = "ops.vworkspace.io/retained-from"
	// retainedAnnotation holds the name of the Restore that replaced it.
	retainedAnnotation = "ops.vworkspace.io/retained-by"
	// RetainUntilAnnotation holds the time after which it is deleted, in RFC 3339.
	RetainUntilAnnotation = "ops.vworkspace.io/retain-until"
)

// givenBackAnnotation holds, on a claim, the UID of the last Restore that turned back and left it as it was.
const givenBackAnnotation = "ops.vworkspace.io/given-back-by"

// RetainedBy returns the name of the Restore that has retained a volume, if any.
func RetainedBy(volume metav1.Object) string {
	return volume.GetAnnotations()[retainedAnnotation]
}

func refTo(volume *corev1.PersistentVolume) volumeRef {
	return volumeRef{Volume: volume.Name, VolumeUID: volume.UID, Policy: staging.ProvisionedPolicy(volume)}
}

// readVolume returns nil for a volume that doesn't exist, or that no claim has had.
func (r *restore) readVolume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	if name == "" {
		return nil, nil
	}
	volume := &corev1.PersistentVolume{}
	if err := r.run.Client.Get(ctx, client.ObjectKey{Name: name}, volume); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading volume %s: %w", name, err)
	}
	if volume.Spec.ClaimRef == nil {
		return nil, nil
	}
	return volume, nil
}

// isFor reports whether a volume is, or last was, bound to this namespace's claim of that name.
// A tenant can write any volume's name into a claim, but not the volume's claimRef.
func (r *restore) isFor(volume *corev1.PersistentVolume, claim string) bool {
	return volume.Spec.ClaimRef.Namespace == r.run.Operation.Namespace && volume.Spec.ClaimRef.Name == claim
}

// volumeOf returns the volume that is bound to this very claim, or nil.
func (r *restore) volumeOf(ctx context.Context, live *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	volume, err := r.readVolume(ctx, live.Spec.VolumeName)
	if volume == nil || !r.isFor(volume, live.Name) || volume.Spec.ClaimRef.UID != live.UID {
		return nil, err
	}
	return volume, nil
}

// oldVolume returns the volume that a claim had, or nil if it had none or someone has deleted or taken it.
func (r *restore) oldVolume(ctx context.Context, c replacedClaim) (*corev1.PersistentVolume, error) {
	volume, err := r.readVolume(ctx, c.oldVolume())
	if volume == nil || volume.UID != c.Old.VolumeUID || !r.isFor(volume, c.Name) {
		return nil, err
	}
	return volume, nil
}

// newVolume returns the volume that holds a claim's restored data, or nil if someone has deleted or taken it.
func (r *restore) newVolume(ctx context.Context, c replacedClaim) (*corev1.PersistentVolume, error) {
	volume, err := r.readVolume(ctx, c.New.Volume)
	if volume == nil || volume.UID != c.New.VolumeUID || volume.DeletionTimestamp != nil {
		return nil, err
	}
	isRetained := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	isGivenUp := volume.Status.Phase == corev1.VolumeReleased && !isRetained
	if isGivenUp || staging.OperationOf(volume) != r.run.Operation.UID && !r.isFor(volume, c.Name) {
		return nil, nil
	}
	return volume, nil
}

// retainVolume has a volume outlive its claim. Its claimRef then stops any other from binding it.
func (r *restore) retainVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	return r.edit(ctx, volume, func() {
		staging.Unmark(volume)
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataLabel(&volume.ObjectMeta, RetainedLabel, r.run.Operation.Namespace)
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, retainedAnnotation, r.run.Operation.Name)
		// One that was bound again by hand may carry the expiry of an earlier restore.
		delete(volume.Annotations, RetainUntilAnnotation)
	})
}

// stopRetaining undoes retainVolume, for a volume that is the application's.
func (r *restore) stopRetaining(ctx context.Context, volume *corev1.PersistentVolume, reclaim corev1.PersistentVolumeReclaimPolicy) error {
	return r.edit(ctx, volume, func() {
		volume.Spec.PersistentVolumeReclaimPolicy = reclaim
		delete(volume.Labels, RetainedLabel)
		delete(volume.Annotations, retainedAnnotation)
		delete(volume.Annotations, RetainUntilAnnotation)
	})
}

// retainFor is how long the replaced volumes are kept, or empty for ever.
func (r *restore) retainFor() string {
	return cmp.Or(r.parameters.RetainFor, r.run.Operation.Status.Admitted.Facts[factRetainFor])
}

// setExpiry notes on the retained volumes when they are deleted, if ever, and words that for a message.
// It comes last, so that no volume expires while the way back may need it.
func (r *restore) setExpiry(ctx context.Context) (wording string, err error) {
	period, expires := engines.ParsePeriod(r.retainFor(), time.Second, maxRetention)
	if !expires {
		return "", nil
	}
	for _, name := range r.Retained {
		volume, err := r.readVolume(ctx, name)
		if err != nil {
			return "", err
		}
		if volume == nil || volume.Annotations[retainedAnnotation] != r.run.Operation.Name {
			continue
		}
		until := cmp.Or(volume.Annotations[RetainUntilAnnotation], r.run.Clock.Now().Add(period).UTC().Format(time.RFC3339))
		if err := r.edit(ctx, volume, func() { volume.Annotations[RetainUntilAnnotation] = until }); err != nil {
			return "", err
		}
		wording = " until " + until
	}
	return wording, nil
}
