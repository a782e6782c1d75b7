package metrics

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestTheListsOfInstancesThatNeedAttention(t *testing.T) {
	point := &appsv1alpha1.LastRestorePoint{Name: "point", TakenAt: metav1.Unix(50, 0)}
	well, stale := instance("well", "", "Ready=True", "Protected=True"), instance("stale", "", "Ready=True", "Protected=False")
	well.Status.LastRestorePoint, well.Status.LastVerifiedTime, well.Status.Conditions[1].Reason = point, new(metav1.Unix(70, 0)), "Met"
	stale.Status.LastRestorePoint, stale.Status.Conditions[1].Reason = point, "TooOld"
	stale.Status.DeployedVersion, stale.Status.AvailableVersion = "1.0.0", "1.1.0"
	down, failed := instance("down", "", "Ready=True"), instance("failed", "", "Ready=False")
	down.Status.Health, down.Status.LastRestorePoint, down.Status.Conditions[0].Reason = appsv1alpha1.HealthDown, point, "HelmReleaseReady"
	failed.Status.Conditions[0].Reason = "RolledBack"
	placeholder, leaving := instance("placeholder", "", "Ready=Unknown"), instance("leaving", "", "Ready=False")
	placeholder.Spec.Mode = appsv1alpha1.ModePlaceholder
	leaving.DeletionTimestamp, leaving.Finalizers, leaving.Status.LastRestorePoint = new(metav1.Unix(1, 0)), []string{"kept"}, point

	objects := []client.Object{well, stale, down, failed, placeholder, leaving}
	wantSeries(t, objects, "vworkspace_instance_unhealthy", "Down down n HelmReleaseReady 1", "Unknown failed n RolledBack 1")
	wantSeries(t, objects, "vworkspace_instance_unprotected", "failed n 1", "stale n 1")
	wantSeries(t, objects, "vworkspace_instance_outdated", "1.1.0 stale n 1.0.0 1")
	wantSeries(t, objects, "vworkspace_instance_protected", "stale n TooOld 0", "well n Met 1")
	wantSeries(t, objects, "vworkspace_instance_last_verified_timestamp_seconds", "well n 70")
}

func TestTheLastBackupsResultOutlastsItsOperation(t *testing.T) {
	const metric = "vworkspace_instance_last_backup_result"
	point := func(reason string, taken int64) *opsv1alpha1.RestorePoint {
		return &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: "n"}, Status: opsv1alpha1.RestorePointStatus{
			Source: opsv1alpha1.RestorePointSource{Instance: "blog"}, TakenAt: new(metav1.Unix(taken, 0)),
			Conditions: []metav1.Condition{{Type: opsv1alpha1.ConditionRestorable, Reason: reason}},
		}}
	}
	blog, upgrade := instance("blog", ""), backup("upgrade", opsv1alpha1.PhaseSucceeded, "blog", 900)
	blog.CreationTimestamp, upgrade.Spec.Type = metav1.Unix(100, 0), opsv1alpha1.TypeUpgrade
	// The cache never holds an Operation or a point, so each is as good as pruned.
	cache := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(blog).Build()
	collector := state{cache, &lastBackups{instances: cache}}
	collector.backups.observe(t.Context(), backup("of-a-namesake", opsv1alpha1.PhaseFailed, "former", 99))
	wantSeriesOf(t, collector, metric)
	for _, step := range []struct {
		seen client.Object
		want string
	}{
		{point(archive.ReasonAvailable, 110), "Succeeded"},
		{backup("failed", opsv1alpha1.PhaseFailed, "blog", 200), "Failed"},
		{backup("older", opsv1alpha1.PhaseSucceeded, "blog", 150), "Failed"},
		{backup("same-second", opsv1alpha1.PhaseSucceeded, "blog", 200), "Failed"},
		{point(archive.ReasonAvailable, 200), "Failed"},
		{upgrade, "Failed"},
		{backup("unfinished", opsv1alpha1.PhaseRunning, "blog", 0), "Failed"},
		{point(archive.ReasonInProgress, 250), "Failed"},
		{backup("good", opsv1alpha1.PhaseSucceeded, "blog", 300), "Succeeded"},
		{point(archive.ReasonFailed, 400), "Failed"},
		{backup("cancelled", opsv1alpha1.PhaseCancelled, "blog", 400), "Cancelled"},
	} {
		collector.backups.observe(t.Context(), step.seen)
		wantSeriesOf(t, collector, metric, "blog n "+step.want+" 1")
	}

	if err := cache.Delete(t.Context(), blog); err != nil {
		t.Fatal(err)
	}
	collector.backups.forget(toolscache.DeletedFinalStateUnknown{Obj: blog})
	collector.backups.observe(t.Context(), backup("late", opsv1alpha1.PhaseFailed, "blog", 500))
	if wantSeriesOf(t, collector, metric); len(collector.backups.endings) > 0 {
		t.Errorf("remembered of a deleted instance: %v", collector.backups.endings)
	}
}

func TestFleetOperationMetrics(t *testing.T) {
	rollOut := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "fix"}, Status: opsv1alpha1.FleetOperationStatus{
		Phase: opsv1alpha1.FleetHalted, Stage: "canary",
		Counts: opsv1alpha1.FleetCounts{Total: 15, Waiting: 1, Running: 2, Succeeded: 3, Failed: 4, Skipped: 5},
	}}
	unseen := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}}
	rollOut.Spec.Operation.Type, unseen.Spec.Operation.Type = opsv1alpha1.TypeUpgrade, opsv1alpha1.TypeBackup
	cache := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(rollOut, unseen).Build()
	wantSeriesOf(t, fleets{cache}, "vworkspace_fleet_operation_phase", "fix Halted canary Upgrade 1", "nightly Pending  Backup 1")
	if err := cache.Delete(t.Context(), unseen); err != nil {
		t.Fatal(err)
	}
	wantSeriesOf(t, fleets{cache}, "vworkspace_fleet_operation_instances",
		"fix failed Upgrade 4", "fix running Upgrade 2", "fix skipped Upgrade 5", "fix succeeded Upgrade 3", "fix waiting Upgrade 1")
}
