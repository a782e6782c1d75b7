package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// maxDeletions bounds how much is deleted on one reading, and so how old that reading gets.
	maxDeletions = 20
	maxMessage   = 512
	eventAction  = "Prune"

	// The waits before an instance is looked at again, where no event may come.
	afterChange = time.Second
	whileInUse  = time.Minute
	whileAhead  = time.Hour
)

// Reconciler applies retentions. A request names the namespace and the instance that points are of. The instance may be gone.
type Reconciler struct {
	// Cache has the Indexes. Live reads from the server.
	Cache, Live client.Reader
	Writer      client.Writer
	Events      events.EventRecorder
	Clock       clock.PassiveClock
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached, err := r.cachedView(ctx, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	var wait time.Duration
	suggested, err := r.findSurplus(ctx, cached)
	if len(suggested) > 0 {
		wait, err = r.prune(ctx, request.NamespacedName)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if wait == 0 && cached.hasFuturePoint(r.Clock.Now()) {
		wait = whileAhead
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// prune deletes what is surplus as the server has it now. It returns when to look again, or zero.
func (r *Reconciler) prune(ctx context.Context, instance client.ObjectKey) (time.Duration, error) {
	live, err := r.liveView(ctx, instance)
	if err != nil {
		return 0, err
	}
	found, failure := r.findSurplus(ctx, live)
	if len(found) == 0 {
		return 0, failure
	}
	restores, err := r.unfinishedRestores(ctx)
	if err != nil {
		return 0, err
	}
	var (
		wait    time.Duration
		deleted int
	)
	for _, s := range found {
		if s.owner.isHeld() {
			r.Events.Eventf(s.owner.Object, nil, corev1.EventTypeWarning, opsv1alpha1.ReasonRetentionHeld, eventAction,
				"No backup is deleted; check spec.retention, and then remove the annotation %s", opsv1alpha1.RetentionHeldAnnotation)
			continue
		}
		if isInUse, err := r.isInUse(ctx, s.point, restores); isInUse || err != nil {
			wait, failure = whileInUse, errors.Join(failure, err)
			continue
		}
		err := r.delete(ctx, s.point)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			// Someone else is at work on these points.
			return afterChange, failure
		}
		r.announce(ctx, s, err)
		if err != nil {
			failure = errors.Join(failure, err)
		} else if deleted++; deleted == maxDeletions {
			return afterChange, failure
		}
	}
	return wait, failure
}

// delete asks for the deletion of a point's data, which the controller of restore points carries out.
// Both writes fail if the point has changed since it was read.
func (r *Reconciler) delete(ctx context.Context, point *opsv1alpha1.RestorePoint) error {
	if point.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
		patch := client.MergeFromWithOptions(point.DeepCopy(), client.MergeFromWithOptimisticLock{})
		point.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyDelete
		if err := r.Writer.Patch(ctx, point, patch); err != nil {
			return fmt.Errorf("setting the deletionPolicy of %s: %w", point.Name, err)
		}
	}
	return engines.Delete(ctx, r.Writer, point)
}

// announce tells of a deletion, or of its error.
func (r *Reconciler) announce(ctx context.Context, s surplus, err error) {
	point := klog.KObj(s.point)
	if err != nil {
		r.Events.Eventf(s.owner.Object, s.point, corev1.EventTypeWarning, opsv1alpha1.ReasonPruneFailing, eventAction,
			"RestorePoint %s can't be deleted, and is tried again: %s", point, oneline.Of(err.Error(), maxMessage))
		return
	}
	takenAt := s.point.Status.TakenAt.UTC().Format(time.RFC3339)
	log.FromContext(ctx).Info("Deleting a backup that its retention doesn't keep",
		"restorePoint", point, "takenAt", takenAt, "owner", klog.KObj(s.owner))
	r.Events.Eventf(s.owner.Object, s.point, corev1.EventTypeNormal, opsv1alpha1.ReasonBackupPruned, eventAction,
		"Deleting RestorePoint %s, taken at %s, which spec.retention doesn't keep", point, takenAt)
}
