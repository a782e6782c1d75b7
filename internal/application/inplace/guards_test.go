package inplace_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

func TestRefusalsChangeNothing(t *testing.T) {
	everyEngine := map[string]struct {
		arrange func(*restore)
		want    string
	}{
		"an older backup":      {func(r *restore) { r.setVersion("2.0.0", "2.0.0") }, "Failed/ChartVersionMismatch: set its spec.chart.version to 1.0.0"},
		"a downgrade underway": {func(r *restore) { r.setVersion("1.0.0", "2.0.0") }, "Failed/ChartVersionMismatch: still runs 2.0.0"},
		"a failed upgrade":     {func(r *restore) { r.setVersion("2.0.0", "1.0.0") }, "Failed/ChartVersionMismatch: asks for 2.0.0"},
		"another's workload":   {func(r *restore) { r.Add(ct.Deployment("theirs", ct.Release("other"), webClaim)) }, "Failed/ClaimInUse: Deployment theirs"},
		"a bare Pod": {func(r *restore) {
			r.Must(r.Client.Create(r.T.Context(), scheduled("debug", corev1.PodRunning)))
		}, "Failed/ClaimInUse: Pod debug"},
		"another's claim": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, labels: {helm.toolkit.fluxcd.io/name: other}}}`)
		}, "Failed/ClaimNotReplaceable: not instance app's"},
		"an operator's claim": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, ownerReferences: [{kind: Database, name: main, controller: true}]}}`)
		}, "Failed/ClaimNotReplaceable: Database main"},
		"a claim that names another's volume": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {claimRef: {namespace: other}}}`)
		}, "Failed/ClaimNotBound: files"},
	}
	for _, b := range allBackends {
		for name, test := range everyEngine {
			t.Run(b.name+"/"+name, func(t *testing.T) {
				r := newRestore(t, b)
				test.arrange(r)
				r.wantRefused(test.want)
			})
		}
	}
}

// wantRefused also checks that a dry run foretells the refusal.
func (r *restore) wantRefused(want string) {
	r.T.Helper()
	warnings := r.create().Admit().Warnings
	result := r.op.Begin()
	r.Want(result, want)
	if r.wrote || !slices.Contains(warnings, "inPlace: as things stand, the Restore would fail: "+result.Message) {
		r.T.Errorf("wrote: %t; warnings: %q", r.wrote, warnings)
	}
}

func TestBackupThatLacksAClaimIsRefused(t *testing.T) {
	r := newRestore(t, bySnapshot)
	r.Remove(snapshotObject(r.nightly(dbClaim), ""))
	r.wantRefused("Failed/BackupNotUsable: no snapshot of data-db-0")

	const captured = "annotations: {ops.vworkspace.io/captured-claims: %s}"
	for _, test := range []struct{ metadata, rest, want string }{
		{fmt.Sprintf(captured, webClaim), "", "Failed/VolumesMissed: no data of data-db-0"},
		{fmt.Sprintf(captured, "null"), "", "Failed/BackupNotUsable: holds the data of data-db-0"},
		{"", "status: {volumeSnapshotsCompleted: 1}", "Failed/BackupNotUsable: provider's plugin"},
	} {
		r = newRestore(t, byVelero)
		r.Remove(inVelero("PodVolumeBackup", dbClaim, "", ""))
		r.Patch(inVelero("Backup", r.nightly(), test.metadata, test.rest))
		r.wantRefused(test.want)
	}

	r = newRestore(t, byVolSync)
	r.Remove(resticSecret)
	r.wantRefused("Failed/RepositoryNotFound: restic")

	r = newRestore(t, byVolSync)
	r.parameters += ", pvc: " + dbClaim
	r.wantRefused("Failed/BackupNotUsable: not known to hold claim data-db-0")

	r = newRestore(t, byVolSync)
	volsyncBackup(r.cluster, "shared", dbClaim)
	r.parameters += ", previous: 1"
	r.wantRefused("Failed/BackupNotUsable: is of claim files, not of data-db-0")
}

// The backup is checked again once Flux can change nothing, since suspending it can take long.
func TestBackupThatGoesBeforeTheStop(t *testing.T) {
	r := newRestore(t, bySnapshot).begin()
	r.turn()
	r.Remove(snapshotObject(r.nightly(dbClaim), ""))
	r.refuse = func(object client.Object) error {
		if object.GetName() != "app" {
			t.Fatalf("%s was changed", object.GetName())
		}
		return nil
	}
	r.ends("Failed/BackupNotUsable")
}

func TestDryRunListsWhatWouldBeReplaced(t *testing.T) {
	r := newRestore(t, byVolSync)
	r.Must(r.Client.Create(t.Context(), scheduled("hook", corev1.PodFailed)))
	want := []string{
		"inPlace: Deployment web will be stopped and started again",
		"inPlace: StatefulSet db will be stopped and started again",
		"inPlace: claim files will be replaced, and its volume files retained",
		"inPlace: Pod hook has ended, and will be deleted to free its claim",
		"inPlace: not in the backup, and so not replaced: data-db-0",
	}
	if diff := cmp.Diff(want, r.create().Admit().Warnings); diff != "" || r.wrote {
		t.Errorf("wrote: %t\n%s", r.wrote, diff)
	}
}

func TestHookIsOutlasted(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, status: {%s},
  spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: files}}]}}}}`
	for _, step := range []string{"SuspendingRelease", "StoppingWorkloads"} {
		r := newRestore(t, bySnapshot).begin()
		r.reach(step)
		// Between two tries, the Job has only a Pod that has failed. That one still holds the claim.
		r.Add(fmt.Sprintf(job, ""))
		r.Must(r.Client.Create(t.Context(), scheduled("migrate-1", corev1.PodFailed)))
		r.take(20)
		r.Want(r.result, "Running/"+step+": Job migrate")
		r.Patch(fmt.Sprintf(job, `conditions: [{type: Failed, status: "True"}]`))
		r.ends(restored)
	}
}

func TestRefusedStepIsUndone(t *testing.T) {
	for name, refused := range map[string]func(*restore, client.Object) bool{
		"retaining": func(_ *restore, object client.Object) bool { return is[*corev1.PersistentVolume](object, webClaim) },
		"stopping":  func(_ *restore, object client.Object) bool { return is[*appsv1.StatefulSet](object, "db") },
		"deleting": func(_ *restore, object client.Object) bool {
			return is[*corev1.PersistentVolumeClaim](object, webClaim)
		},
		"creating": func(r *restore, object client.Object) bool { return r.op.Owns(object) && object.GetName() == webClaim },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRestore(t, bySnapshot).begin()
			r.refuse = func(object client.Object) error {
				if refused(r, object) {
					return apierrors.NewForbidden(corev1.Resource("objects"), object.GetName(), errors.New("against policy"))
				}
				return nil
			}
			r.ends("Failed/ObjectRefused: against policy")
		})
	}
}

func is[T client.Object](object client.Object, name string) bool {
	_, ofType := object.(T)
	return ofType && object.GetName() == name
}

func TestWorkloadThatIsStartedTooEarly(t *testing.T) {
	r := newRestore(t, bySnapshot).begin()
	r.reach("RestoringVolumes")
	r.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}`)
	r.ends("Failed/RestoreDisturbed: started Deployment web")
}

func TestVolumeThatAnotherPodUsedIsRetained(t *testing.T) {
	r := newRestore(t, bySnapshot).begin()
	r.reach("RemovingHelpers")
	command := scheduled("command", corev1.PodSucceeded)
	r.Must(r.Client.Create(t.Context(), command))
	r.used[r.claim(webClaim).Spec.VolumeName] = backedUp + webClaim
	r.cancelled = true
	r.ends(undone)
}

func TestNewClaimInheritsFromTheOld(t *testing.T) {
	r := newRestore(t, bySnapshot)
	r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, labels: {cost: blog, velero.io/restore-name: earlier},
  annotations: {example.com/resize: "true", volume.kubernetes.io/selected-node: gone}}}`)
	r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {persistentVolumeReclaimPolicy: Retain}}`)
	r.begin().ends(restored)
	claim := r.claim(webClaim)
	got := []string{
		claim.Labels["cost"], claim.Annotations["example.com/resize"], claim.Labels["velero.io/restore-name"], claim.Annotations["volume.kubernetes.io/selected-node"],
		string(r.volume(claim.Spec.VolumeName).Spec.PersistentVolumeReclaimPolicy), string(r.volume(r.claim(dbClaim).Spec.VolumeName).Spec.PersistentVolumeReclaimPolicy),
	}
	if want := []string{"blog", "true", "", "", "Retain", "Delete"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDaemonSetsAndCronJobsAreStoppedToo(t *testing.T) {
	r := newRestore(t, bySnapshot)
	for _, kind := range []string{"apps/v1, kind: DaemonSet", "batch/v1, kind: CronJob"} {
		r.Add(fmt.Sprintf(`{apiVersion: %s, metadata: {name: aside, labels: {%s}}}`, kind, ct.Release("app")))
	}
	want := func(stopped bool) {
		t.Helper()
		selector, suspend := get[appsv1.DaemonSet](r.cluster, ct.Namespace, "aside").Spec.Template.Spec.NodeSelector, get[batchv1.CronJob](r.cluster, ct.Namespace, "aside").Spec.Suspend
		if len(selector) > 0 != stopped || *suspend != stopped {
			t.Errorf("node selector %v and suspend %t, want stopped: %t", selector, *suspend, stopped)
		}
	}
	r.begin().reach("DeletingClaims")
	want(true)
	r.ends(restored)
	want(false)
}

func TestVolSyncIsNotWaitedForWhileItFails(t *testing.T) {
	for status, want := range map[string]string{
		"latestMoverStatus: {result: Failed}": "mover failed",
		`conditions: [{type: Synchronizing, status: "False", reason: Error, message: no cache, lastTransitionTime: "2030-01-01T00:00:00Z"}]`: "no cache",
	} {
		r := newRestore(t, byVolSync).begin()
		r.act = func(*restore) {}
		r.reach("RestoringVolumes")
		r.Patch(replication("Destination", r.op, status))
		r.Clock.SetTime(r.Clock.Now().Add(2 * time.Minute))
		r.ends("Failed/VolSyncFailed: " + want)
	}
}

func TestVolSyncRestoresAnotherSnapshotThanExpected(t *testing.T) {
	// The newest Backup is of this version, but its snapshot has been forgotten.
	r := newRestore(t, byVolSync)
	r.setVersion("2.0.0", "2.0.0")
	volsyncBackup(r.cluster, "forgotten", webClaim)
	r.begin().ends("Failed/ChartVersionMismatch: taken at chart version 1.0.0")

	r = newRestore(t, byVolSync)
	r.Remove(fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, metadata: {name: %s}}`, r.nightly()))
	volsyncBackup(r.cluster, "forgotten", webClaim)
	r.begin().ends(restored + ": chart version is not known")
}
