package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// censusLifetime is how long a run of Upgrades relies on what it has read of GitOps tools.
const censusLifetime = 5 * time.Minute

// census is what the cache can't say of instances: which it lacks as yet, and which of their fields a GitOps tool owns.
type census struct {
	takenAt  time.Time
	uncached []types.NamespacedName
	gitOps   map[types.UID][]metav1.ManagedFieldsEntry
}

func (s *survey) takeCensus(ctx context.Context) error {
	isUpgrading := s.isUpgrade() && s.status.Phase == opsv1alpha1.FleetRunning && s.status.Counts.Waiting > 0 && !s.isPaused()
	if takenAt := s.run.census.takenAt; !takenAt.IsZero() && (!isUpgrading || s.now.Sub(takenAt) < censusLifetime) {
		return nil
	}
	taken := census{takenAt: s.now, gitOps: map[types.UID][]metav1.ManagedFieldsEntry{}}
	isOthers := func(entry metav1.ManagedFieldsEntry) bool { return !policy.IsGitOpsManager(entry.Manager) }
	for next, isDone := "", false; !isDone; isDone = next == "" {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(appsv1alpha1.SchemeGroupVersion.WithKind("ApplicationInstanceList"))
		if err := s.live.List(ctx, page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("listing the instances: %w", err)
		}
		for _, instance := range page.Items {
			taken.uncached = append(taken.uncached, client.ObjectKeyFromObject(&instance))
			if owners := slices.DeleteFunc(instance.ManagedFields, isOthers); len(owners) > 0 && s.isUpgrade() {
				taken.gitOps[instance.UID] = owners
			}
		}
		next = page.Continue
	}
	s.run.census = taken
	return nil
}

// lacksInstances reports whether the caches have yet to show an instance of the census. One that stays away has been deleted.
func (s *survey) lacksInstances() bool {
	taken := &s.run.census
	taken.uncached = slices.DeleteFunc(taken.uncached, func(key types.NamespacedName) bool {
		isCached := find[appsv1alpha1.ApplicationInstance](s.caches.Instances, key.String()) != nil &&
			find[corev1.Namespace](s.caches.Namespaces, key.Namespace) != nil
		return isCached || s.now.Sub(taken.takenAt) >= cachePatience
	})
	return len(taken.uncached) > 0
}

// readWorld returns all that a plan needs, but for Operations and refusals.
func (s *survey) readWorld(ctx context.Context) (fleetpolicy.World, error) {
	if err := s.takeCensus(ctx); err != nil {
		return fleetpolicy.World{}, err
	}
	// This comes before the caches are read, which may catch up meanwhile.
	s.isBehind = s.lacksInstances()
	world := fleetpolicy.World{
		Namespaces: all[corev1.Namespace](s.caches.Namespaces), Instances: all[appsv1alpha1.ApplicationInstance](s.caches.Instances),
		Cluster: policy.Oldest(all[opsv1alpha1.Cluster](s.caches.Clusters)), Entries: all[appsv1alpha1.CatalogEntry](s.caches.Entries),
	}
	for i, instance := range world.Instances {
		if owners := s.run.census.gitOps[instance.UID]; owners != nil {
			world.Instances[i] = new(*instance)
			world.Instances[i].ManagedFields = owners
		}
	}
	if name := s.fleet.Spec.Operation.Template; name != "" && s.isUpgrade() {
		template := &opsv1alpha1.OperationTemplate{}
		if err := s.live.Get(ctx, client.ObjectKey{Name: name}, template); client.IgnoreNotFound(err) != nil {
			return world, fmt.Errorf("reading OperationTemplate %s: %w", name, err)
		}
		world.Templates = append(world.Templates, template)
	}
	return world, nil
}
