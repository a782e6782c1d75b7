package leftovers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// byUnfinishedUID indexes the cached Operations that have not finished.
	byUnfinishedUID = "unfinished-uid"
	// phaseField is a field selector of our server.
	phaseField = "status.phase"
	// discardRecheck covers what no watch reports, such as the claims that an engine made in a staging namespace.
	discardRecheck = 15 * time.Second
)

// stagedKinds are the kinds that carry staging.Label. A staging namespace is known by its name.
var stagedKinds = []schema.GroupVersionKind{
	corev1.SchemeGroupVersion.WithKind("PersistentVolume"),
	corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"),
	{Group: "snapshot.storage.k8s.io", Version: "v1", Kind: "VolumeSnapshotContent"},
}

// stagedSweeper removes what is still staged for an Operation that has finished or is gone. An Operation
// does that itself, unless its namespace was deleted or our store was lost.
type stagedSweeper struct {
	// cache holds Operations and namespaces. Staged holds the metadata of each of stagedKinds.
	cache  client.Reader
	staged map[schema.GroupVersionKind]client.Reader
	live   client.Client
}

func unfinishedUID(object client.Object) []string {
	if op, isOperation := object.(*opsv1alpha1.Operation); isOperation && !op.Status.Phase.Terminal() {
		return []string{string(op.UID)}
	}
	return nil
}

// Reconcile takes an Operation's UID for a name. Unless something is left over, it sends no request.
func (s *stagedSweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	uid := types.UID(request.Name)
	if hasStaged, err := s.hasStaged(ctx, uid); err != nil || !hasStaged {
		return reconcile.Result{}, err
	}
	if isUnfinished, err := s.isUnfinished(ctx, uid); err != nil || isUnfinished {
		return reconcile.Result{}, err
	}
	left, err := staging.Discard(ctx, s.live, uid)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("removing what Operation %s staged: %w", uid, err)
	}
	if len(left) == 0 {
		return reconcile.Result{}, nil
	}
	klog.FromContext(ctx).Info("Removing what was staged for an Operation that has finished or is gone", "operationUID", uid, "left", left)
	return reconcile.Result{RequeueAfter: discardRecheck}, nil
}

func (s *stagedSweeper) hasStaged(ctx context.Context, uid types.UID) (bool, error) {
	namespace := client.ObjectKey{Name: policy.StagingNamespace(uid)}
	if err := s.cache.Get(ctx, namespace, &corev1.Namespace{}); client.IgnoreNotFound(err) != nil || err == nil {
		return err == nil, err
	}
	for kind, cache := range s.staged {
		objects := metadataListOf(kind)
		err := cache.List(ctx, objects, client.MatchingLabels{staging.Label: string(uid)}, client.UnsafeDisableDeepCopy)
		if err != nil && !errors.Is(err, apiwatch.ErrNotServed) {
			return false, fmt.Errorf("listing the staged objects of kind %s: %w", kind.Kind, err)
		}
		if len(objects.Items) > 0 {
			return true, nil
		}
	}
	return false, nil
}

// isUnfinished believes the cache only where that has the Operation. It then lists, since the 404
// for one Operation looks like the 404 of a cluster that has lost our APIService.
func (s *stagedSweeper) isUnfinished(ctx context.Context, uid types.UID) (bool, error) {
	var cached opsv1alpha1.OperationList
	err := s.cache.List(ctx, &cached, client.MatchingFields{byUnfinishedUID: string(uid)}, client.UnsafeDisableDeepCopy)
	if err != nil || len(cached.Items) > 0 {
		return true, err
	}
	// In this order, one that starts between the two lists is in the second.
	for _, phase := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning} {
		operations := metadataListOf(opsv1alpha1.SchemeGroupVersion.WithKind("Operation"))
		if err := s.live.List(ctx, operations, client.MatchingFields{phaseField: string(phase)}); err != nil {
			return true, fmt.Errorf("listing the Operations that are %s: %w", phase, err)
		}
		if slices.ContainsFunc(operations.Items, func(op metav1.PartialObjectMetadata) bool { return op.UID == uid }) {
			return true, nil
		}
	}
	return false, nil
}
