package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/retention"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// view is one reading of the points that have one instance's name.
type view struct {
	// reader is where the points came from, and where their owners are read.
	reader client.Reader
	points []opsv1alpha1.RestorePoint
	// backups has the phase of each Backup Operation that is known.
	backups map[types.UID]opsv1alpha1.OperationPhase
}

// series names the points that are weighed against each other. An instance that is created
// again starts empty, and a backup by one engine doesn't survive what another's does.
type series struct {
	owner, instance types.UID
	engine          opsv1alpha1.OperationEngine
}

// surplus is a point that its owner's retention doesn't keep.
type surplus struct {
	point *opsv1alpha1.RestorePoint
	owner *owner
}

// cachedView shares its points with the cache, so they must not be changed.
func (r *Reconciler) cachedView(ctx context.Context, instance client.ObjectKey) (view, error) {
	var points opsv1alpha1.RestorePointList
	err := r.Cache.List(ctx, &points, client.InNamespace(instance.Namespace), client.MatchingFields{pointsByInstance: instance.Name},
		client.UnsafeDisableDeepCopy)
	return view{reader: r.Cache, points: points.Items}, err
}

func (r *Reconciler) liveView(ctx context.Context, instance client.ObjectKey) (view, error) {
	inNamespace := client.InNamespace(instance.Namespace)
	var points opsv1alpha1.RestorePointList
	if err := r.Live.List(ctx, &points, inNamespace, client.MatchingFields{"status.source.instance": instance.Name}); err != nil {
		return view{}, fmt.Errorf("listing the restore points: %w", err)
	}
	var backups opsv1alpha1.OperationList
	ofInstance := client.MatchingFields{"spec.type": string(opsv1alpha1.TypeBackup), "spec.targetRef.name": instance.Name}
	if err := r.Live.List(ctx, &backups, inNamespace, ofInstance); err != nil {
		return view{}, fmt.Errorf("listing the Backups: %w", err)
	}
	v := view{reader: r.Live, points: points.Items, backups: map[types.UID]opsv1alpha1.OperationPhase{}}
	for _, op := range policy.Pointers(backups.Items) {
		v.backups[op.UID] = op.Status.Phase
	}
	return v, nil
}

// findSurplus applies each owner's retention to its own points. An owner that can't be read holds up no other.
func (r *Reconciler) findSurplus(ctx context.Context, v view) ([]surplus, error) {
	if len(v.points) == 0 {
		return nil, nil
	}
	clusterID, err := r.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	bySeries, byName := map[series][]retention.Point{}, map[string]*opsv1alpha1.RestorePoint{}
	for _, point := range policy.Pointers(v.points) {
		status := &point.Status
		// A copy of a whole cluster has the original's UIDs too.
		isOfAnotherCluster := status.Source.ClusterID != "" && status.Source.ClusterID != clusterID
		if ownerUIDOf(point) == "" || isOfAnotherCluster || point.DeletionTimestamp != nil || status.TakenAt == nil {
			continue
		}
		key := series{owner: ownerUIDOf(point), instance: status.Source.InstanceUID, engine: status.Engine}
		bySeries[key], byName[point.Name] = append(bySeries[key], v.describe(point)), point
	}
	var (
		found []surplus
		errs  []error
	)
	for _, points := range bySeries {
		owner, err := r.readOwner(ctx, v.reader, byName[points[0].Name])
		if owner == nil {
			errs = append(errs, err)
			continue
		}
		for _, name := range owner.policy.Surplus(points, r.Clock.Now()) {
			found = append(found, surplus{point: byName[name], owner: owner})
		}
	}
	return found, errors.Join(errs...)
}

func (r *Reconciler) clusterID(ctx context.Context) (string, error) {
	var clusters opsv1alpha1.ClusterList
	if err := r.Cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil || len(clusters.Items) == 0 {
		return "", err
	}
	return policy.Oldest(policy.Pointers(clusters.Items)).Spec.ClusterID, nil
}

func (v view) describe(point *opsv1alpha1.RestorePoint) retention.Point {
	return retention.Point{
		Name: point.Name, TakenAt: point.Status.TakenAt.Time, ListedAt: point.CreationTimestamp.Time, State: v.stateOf(point),
		IsVerified: meta.IsStatusConditionTrue(point.Status.Conditions, opsv1alpha1.ConditionVerified),
		IsPinned:   point.Spec.Pinned, Expires: point.Status.ExpiresAt != nil,
	}
}

// stateOf lets a point count only once its Operation has succeeded, or is gone. Velero says Completed before
// the Operation has counted the volumes, and for that time the point of an incomplete backup can look restorable.
func (v view) stateOf(point *opsv1alpha1.RestorePoint) retention.State {
	restorable := ptr.Deref(meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable), metav1.Condition{})
	isRestorable := restorable.Status == metav1.ConditionTrue
	phase, isKnown := v.backups[point.Status.Source.OperationUID]
	switch {
	case isKnown && !phase.Terminal():
		return retention.Unsettled
	case isRestorable && (!isKnown || phase == opsv1alpha1.PhaseSucceeded):
		return retention.Restorable
	case restorable.Reason == archive.ReasonFailed, restorable.Reason == archive.ReasonVolumesMissed:
		return retention.Failed
	}
	return retention.Unsettled
}

// hasFuturePoint reports whether time alone can change what a retention makes of the points.
func (v view) hasFuturePoint(now time.Time) bool {
	return slices.ContainsFunc(policy.Pointers(v.points), func(point *opsv1alpha1.RestorePoint) bool {
		return point.Status.TakenAt != nil && point.Status.TakenAt.Sub(now) > retention.MaxClockSkew
	})
}
