package restorepoint

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// deletionPoll is how often an engine is asked whether a deletion is done, unless it says.
const deletionPoll = 5 * time.Second

// matchPin makes a backup and its point, which may be nil, agree on the pin. It reports whether it has changed either.
// Only an edit of the point unpins: a point from an old copy of our store takes the pin from the backup.
func (p *pass) matchPin(ctx context.Context, backup *archive.Backup, point *opsv1alpha1.RestorePoint, former []*opsv1alpha1.RestorePoint,
) (bool, error) {
	isWanted := backup.IsPinned || slices.ContainsFunc(former, func(f *opsv1alpha1.RestorePoint) bool {
		return f.Spec.Pinned && standsFor(f, backup)
	})
	if point != nil {
		if backup.IsPinned && !point.Spec.Pinned && !archive.IsJustEdited(point) {
			return true, p.patch(ctx, point, func() { point.Spec.Pinned = true })
		}
		isWanted = point.Spec.Pinned
	}
	// Velero sets the expiry when it begins, which can be after the pin.
	if isWanted == backup.IsPinned && (!isWanted || backup.Status.ExpiresAt == nil) {
		return false, nil
	}
	return true, p.archive.Pin(ctx, p.live, backup, isWanted)
}

// remove ends a point whose backup is gone. If that was asked for, the engine has a last look for what its deletion left.
func (p *pass) remove(ctx context.Context, point *opsv1alpha1.RestorePoint) error {
	if point.DeletionTimestamp != nil {
		return p.finalize(ctx, point)
	}
	return p.forget(ctx, point)
}

// forget removes a point, and no data.
func (p *pass) forget(ctx context.Context, point *opsv1alpha1.RestorePoint) error {
	if point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
		err := p.patch(ctx, point, func() {
			point.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyRetain
			controllerutil.RemoveFinalizer(point, opsv1alpha1.Finalizer)
		})
		if err != nil {
			return err
		}
	}
	if point.DeletionTimestamp != nil {
		return nil
	}
	return engines.Delete(ctx, p.live, point)
}

// finalize deletes the data of a point that is being deleted.
func (p *pass) finalize(ctx context.Context, point *opsv1alpha1.RestorePoint) error {
	// No cache decides that data is deleted.
	uid := point.UID
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(point), point); err != nil || point.UID != uid {
		return client.IgnoreNotFound(err)
	}
	home, err := p.placeBy(ctx, p.live, point.Status.Source)
	if err != nil {
		return err
	}
	isAsked := point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete && controllerutil.ContainsFinalizer(point, opsv1alpha1.Finalizer)
	if !isAsked || point.Spec.Pinned || !isAt(point, home) {
		return p.forget(ctx, point)
	}
	source := point.Status.Source
	run := archive.StandIn(source.Namespace, point.Name, source.OperationUID)
	run.Operation.Spec.TargetRef.Name = source.Instance
	run.Client, run.Clock, run.ControllerNamespace, run.ClusterID, run.DeleteData = p.live, p.clock, p.ownNamespace, source.ClusterID, true
	result, err := p.archive.Delete(ctx, run)
	if err != nil {
		return err
	}
	if result.Outcome == engines.Succeeded {
		return p.forget(ctx, point)
	}
	p.wakeAfter(max(result.RecheckAfter, deletionPoll))
	status := *point.Status.DeepCopy()
	status.ObservedGeneration = point.Generation
	p.setCondition(&status, archive.Verdict(metav1.ConditionFalse, archive.ReasonDeleting, "%s", result.Message))
	return p.save(ctx, point, status)
}

// patch changes the very version of a point that was read.
func (p *pass) patch(ctx context.Context, point *opsv1alpha1.RestorePoint, change func()) error {
	patch := client.MergeFromWithOptions(point.DeepCopy(), client.MergeFromWithOptimisticLock{})
	change()
	return p.live.Patch(ctx, point, patch)
}
