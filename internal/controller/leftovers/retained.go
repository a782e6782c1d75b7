package leftovers

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	reasonRetentionEnded   = "RetentionEnded"
	reasonRetentionInvalid = "RetentionInvalid"
	eventAction            = "Delete"
)

// retainedSweeper deletes the volumes that a restore in place has replaced, once their time has passed.
type retainedSweeper struct {
	// volumes is a cache of the retained volumes' metadata.
	volumes client.Reader
	live    client.Client
	events  events.EventRecorder
	clock   clock.PassiveClock
}

// Reconcile takes the name of a volume. Until its time has come, it sends no request.
func (s *retainedSweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached := metadataOf("PersistentVolume")
	if err := s.volumes.Get(ctx, request.NamespacedName, cached); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if wait, isDue := s.untilDue(cached); !isDue {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	volume := &corev1.PersistentVolume{}
	if err := s.live.Get(ctx, request.NamespacedName, volume); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	wait, isDue := s.untilDue(volume)
	isGoing := volume.DeletionTimestamp != nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	if !isDue || isGoing || volume.Status.Phase != corev1.VolumeReleased || !isReleased(volume) {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	namespace := volume.Labels[inplace.RetainedLabel]
	if isRestoring, err := s.isRestoring(ctx, namespace); err != nil || isRestoring {
		return reconcile.Result{}, err
	}
	// It fails if the volume has changed since it was read.
	if err := staging.Remove(ctx, s.live, volume); err != nil {
		return reconcile.Result{}, fmt.Errorf("deleting the retained volume %s: %w", volume.Name, err)
	}
	s.events.Eventf(volume, nil, corev1.EventTypeNormal, reasonRetentionEnded, eventAction,
		"Deleting volume %s, which held claim %s/%s before a restore and was retained until %s",
		volume.Name, namespace, volume.Spec.ClaimRef.Name, volume.Annotations[inplace.RetainUntilAnnotation])
	return reconcile.Result{}, nil
}

// isReleased is false once someone has freed a volume, or promised it to a claim. Its phase follows only a moment later.
func isReleased(volume *corev1.PersistentVolume) bool {
	return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != ""
}

// untilDue returns how long a volume is still retained, which is zero too if it is kept for ever.
func (s *retainedSweeper) untilDue(volume client.Object) (wait time.Duration, isDue bool) {
	text, hasEnd := volume.GetAnnotations()[inplace.RetainUntilAnnotation]
	if !hasEnd || volume.GetLabels()[inplace.RetainedLabel] == "" {
		return 0, false
	}
	end, err := time.Parse(time.RFC3339, text)
	if err != nil {
		s.events.Eventf(volume, nil, corev1.EventTypeWarning, reasonRetentionInvalid, eventAction,
			"The volume is kept, since its annotation %s is not a time such as 2030-01-31T12:00:00Z", inplace.RetainUntilAnnotation)
		return 0, false
	}
	wait = end.Sub(s.clock.Now())
	return max(wait, 0), wait <= 0
}

// isRestoring reports whether a Restore runs in a namespace. It may yet undo its swap, or be putting a retained volume back.
func (s *retainedSweeper) isRestoring(ctx context.Context, namespace string) (bool, error) {
	var running opsv1alpha1.OperationList
	inPhase := client.MatchingFields{phaseField: string(opsv1alpha1.PhaseRunning)}
	if err := s.live.List(ctx, &running, client.InNamespace(namespace), inPhase); err != nil {
		return false, fmt.Errorf("listing the running Operations of namespace %s: %w", namespace, err)
	}
	return slices.ContainsFunc(running.Items, func(op opsv1alpha1.Operation) bool { return op.Spec.Type == opsv1alpha1.TypeRestore }), nil
}

// volumesOf returns the volumes that were retained from an Operation's namespace, if it is a Restore.
func (s *retainedSweeper) volumesOf(ctx context.Context, object client.Object) []reconcile.Request {
	if op, isOperation := object.(*opsv1alpha1.Operation); !isOperation || op.Spec.Type != opsv1alpha1.TypeRestore {
		return nil
	}
	volumes := metadataListOf(staging.VolumeKind)
	// This fails only until the cache has filled, and then each volume is looked at anyway.
	_ = s.volumes.List(ctx, volumes, client.MatchingLabels{inplace.RetainedLabel: object.GetNamespace()}, client.UnsafeDisableDeepCopy)
	var requests []reconcile.Request
	for _, volume := range volumes.Items {
		requests = append(requests, requestNamed(volume.Name))
	}
	return requests
}

// trimVolume keeps what tells whose a volume is, and until when.
func trimVolume(object any) (any, error) {
	if partial, isPartial := object.(*metav1.PartialObjectMetadata); isPartial {
		end, hasEnd := partial.Annotations[inplace.RetainUntilAnnotation]
		partial.Annotations, partial.ManagedFields, partial.OwnerReferences, partial.Finalizers = nil, nil, nil, nil
		if hasEnd {
			partial.Annotations = map[string]string{inplace.RetainUntilAnnotation: end}
		}
	}
	return object, nil
}
