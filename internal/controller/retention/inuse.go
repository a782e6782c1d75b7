package retention

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// unfinishedRestores reads all namespaces, since a Restore can take another's backup. The server has an index by phase.
func (r *Reconciler) unfinishedRestores(ctx context.Context) ([]opsv1alpha1.Operation, error) {
	var restores []opsv1alpha1.Operation
	// In this order, one that starts between the two reads is in both.
	for _, phase := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning} {
		var list opsv1alpha1.OperationList
		wanted := client.MatchingFields{"status.phase": string(phase), "spec.type": string(opsv1alpha1.TypeRestore)}
		if err := r.Live.List(ctx, &list, wanted); err != nil {
			return nil, fmt.Errorf("listing the Restores: %w", err)
		}
		restores = append(restores, list.Items...)
	}
	return restores, nil
}

// isInUse reports whether one of the Restores may read a point's backup, or an instance still waits to start from it.
func (r *Reconciler) isInUse(ctx context.Context, point *opsv1alpha1.RestorePoint, restores []opsv1alpha1.Operation) (bool, error) {
	for i := range restores {
		if mayRead(&restores[i], point) {
			return true, nil
		}
	}
	// An instance's own Restore is among the others, but for the time before it is created, and after it has failed.
	var waiting appsv1alpha1.ApplicationInstanceList
	err := r.Cache.List(ctx, &waiting, client.MatchingFields{instancesByPoint: client.ObjectKeyFromObject(point).String()})
	return len(waiting.Items) > 0, err
}

func mayRead(restore *opsv1alpha1.Operation, point *opsv1alpha1.RestorePoint) bool {
	if restore.Status.Admitted == nil || restore.Spec.Engine != point.Status.Engine {
		return false
	}
	// The points of the other instances in a backup of a whole namespace have the same Operation, and go with this one.
	if named := claims.PointOf(engines.Run{Operation: restore}); named != nil {
		return named.Operation == point.Status.Source.OperationUID
	}
	// It names an Operation or the engine's own objects. From another namespace, that can only be the one object that stands for a backup.
	ref := point.Status.EngineRef
	namesObject := ref != nil && slices.Contains(slices.Collect(maps.Values(restore.Status.Admitted.Facts)), ref.Name)
	return restore.Namespace == point.Namespace || namesObject
}
