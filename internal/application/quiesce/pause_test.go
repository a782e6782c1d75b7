package quiesce_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const succeeded = "Succeeded/VolumeSnapshotReady"

func (b *backup) wantConsistency(want opsv1alpha1.Consistency) {
	b.T.Helper()
	if got, output := b.claimed(), b.op.Operation.Status.Outputs["consistency"]; got != want || output != string(want) {
		b.T.Errorf("the record says %q and the output %q, want %s", got, output, want)
	}
}

func (b *backup) wantHooks(want ...string) {
	b.T.Helper()
	if !slices.Equal(b.ran, want) {
		b.T.Errorf("the hooks that ran are %v, want %v", b.ran, want)
	}
}

func (b *backup) wantNoBackup() {
	b.T.Helper()
	if len(b.snapshots()) > 0 || b.claimed() != "" {
		b.T.Errorf("%d snapshots are left, and a record that says %q", len(b.snapshots()), b.claimed())
	}
}

func TestApplicationResumesOnceTheSnapshotsAreCutAndNotReady(t *testing.T) {
	for parameters, want := range map[string]opsv1alpha1.Consistency{unasked: "Hooks", byHooks: "Hooks", byStop: "Stopped"} {
		b := newBackup(t, parameters)
		b.isUploading = true
		if b.begin().reach("FinishingBackup"); !b.isRunning() {
			t.Errorf("{%s}: the application is paused during the upload", parameters)
		}
		b.isUploading = false
		b.settle()
		b.ends(succeeded)
		b.wantConsistency(want)
		if want == "Hooks" {
			b.wantHooks("lock-web", "lock-db", "unlock-db", "unlock-web")
		} else {
			b.wantHooks()
		}
	}
}

func TestHookThatFailsIsNamedAndTheApplicationResumes(t *testing.T) {
	b := newBackup(t, unasked)
	b.exits["lock-web"] = 3
	b.begin().ends("Failed/HookFailed: beforeBackup hook lock-web exited with code 3 in container main of Pod web-1-x")
	b.wantHooks("lock-web", "unlock-db", "unlock-web")
	b.wantNoBackup()
}

func TestHookThatFailsToResumeFailsTheOperationAndKeepsTheBackup(t *testing.T) {
	b := newBackup(t, byHooks)
	b.exits["unlock-db"] = 1
	b.begin().ends("Failed/HookFailed: afterBackup hook unlock-db exited with code 1 in container main of Pod db-0, so the application may")
	b.wantHooks("lock-web", "lock-db", "unlock-db", "unlock-db", "unlock-db", "unlock-web")
	b.wantConsistency("Hooks")
	if step := b.op.Operation.Status.Steps[3]; step.State != opsv1alpha1.StepFailed {
		t.Errorf("step %s is %s", step.Name, step.State)
	}
}

func TestEditOfTheCatalogDoesNotChangeHowAPauseEnds(t *testing.T) {
	b := newBackup(t, byHooks).begin().started()
	b.Remove(entry)
	b.ends(succeeded)
}

func TestPauseThatRunsOutLeavesNoBackup(t *testing.T) {
	for _, mode := range []string{"Hooks", "Stop"} {
		b := newBackup(t, "quiesce: {timeoutSeconds: 90, mode: "+mode+"}")
		b.isStorageStuck = true
		began := b.begin().reach("PausingApplication").Clock.Now()
		if paused := b.reach("ResumingApplication").Clock.Since(began); paused > 91*time.Second {
			t.Errorf("%s: the application was paused for %s", mode, paused)
		}
		// The storage comes round while the application resumes.
		b.isStorageStuck = false
		b.reach("DiscardingBackup")
		if b.claimed() != "Crash" {
			t.Errorf("%s: until it is deleted, the backup claims %q", mode, b.claimed())
		}
		b.ends("Failed/PauseTimedOut: not cut within the 1m30s that the application may be paused")
		b.wantNoBackup()
	}
}

func TestPauseThatNobodyAskedForRunsOutAndTheBackupGoesOn(t *testing.T) {
	b := newBackup(t, unasked)
	b.isStorageStuck = true
	b.begin().reach("FinishingBackup")
	b.isStorageStuck = false
	b.settle()
	b.ends(succeeded + ": its consistency is Crash, because the data was not cut within the 5m0s")
	b.wantConsistency("Crash")
}

func TestErrorsDoNotProlongAPause(t *testing.T) {
	for want, err := range map[string]error{
		"Failed/PauseTimedOut: connection refused": errors.New("connection refused"),
		"Failed/EngineRemoved":                     &meta.NoKindMatchError{},
	} {
		b := newBackup(t, "quiesce: {mode: Stop, timeoutSeconds: 60}")
		b.refuse = func(object client.Object) error {
			if _, isSnapshot := object.(*snapshotv1.VolumeSnapshot); isSnapshot {
				return err
			}
			return nil
		}
		b.begin().ends(want)
	}
}

func TestControllerThatComesBackLateKeepsWhatWasCutDuringThePause(t *testing.T) {
	b := newBackup(t, byStop).begin().started()
	b.settle()
	b.Clock.SetTime(b.Clock.Now().Add(time.Hour))
	b.ends(succeeded)
	b.wantConsistency("Stopped")
}

func TestPauseThatIsBrokenLeavesNoBackup(t *testing.T) {
	for _, test := range []struct {
		parameters, want string
		disturb          func(*backup)
	}{
		{byStop, "something started StatefulSet db", func(b *backup) {
			b.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1}}`)
		}},
		{byStop, "Pod stranger-pod came to use a claim", func(b *backup) { b.Add(ct.Pod("stranger", "files", "")) }},
		{byHooks, "was restarted or replaced", func(b *backup) {
			pod := get[corev1.Pod](b.cluster, dbPod)
			pod.Status.ContainerStatuses[0].RestartCount++
			b.updateStatus(pod)
		}},
	} {
		b := newBackup(t, test.parameters).begin().started()
		test.disturb(b)
		b.ends("Failed/PauseDisturbed: " + test.want)
		b.wantNoBackup()
	}
}

func TestStopWaitsForAJobOnAClaimWhileTheApplicationRuns(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: import},
  spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: files}}]}}}}`
	b := newBackup(t, byStop)
	b.Add(job)
	b.begin().reach("PausingApplication")
	b.Turn()
	b.Turn()
	b.Want(b.Result, "Running/PausingApplication: waiting for Job import")
	b.Remove(job)
	b.Wake()
	b.ends(succeeded)
}

func TestInstanceThatIsStoppedDuringThePauseStaysStopped(t *testing.T) {
	b := newBackup(t, byStop).begin().started()
	b.Patch(instance + `spec: {stopped: true}}`)
	b.Finish()
	b.Want(b.Result, succeeded)
	if b.settle(); get[corev1.Pod](b.cluster, webPod) != nil {
		t.Error("the application was started")
	}
}

func TestTwoBackupsOfOneInstanceTakeTurns(t *testing.T) {
	first := newBackup(t, unasked).begin().started()
	second := first.backup(snapshot.New(), "second", unasked)
	// Its Pods fail their probes, as they are paused.
	second.begin().Turn()
	second.Want(second.Result, "Running/AwaitingTurn: waiting for another Backup")
	first.Finish()
	second.Finish()
	second.Want(second.Result, succeeded)
	second.wantConsistency("Hooks")
	for name, wasAtRest := range second.cutAtRest {
		if !wasAtRest {
			t.Errorf("snapshot %s was cut while the application wrote", name)
		}
	}
}

func TestTurnOfAnOperationThatIsGoneIsTaken(t *testing.T) {
	first := newBackup(t, byHooks).begin().reach("PausingApplication")
	first.Must(first.cluster.Client.Delete(t.Context(), first.op.Operation))
	first.backup(snapshot.New(), "second", byHooks).begin().ends(succeeded)
}

func TestDeletionOfAnOperationThatWasCutOffFreesTheRelease(t *testing.T) {
	b := newBackup(t, byStop).begin().started()
	b.Patch(instance + `spec: {stopped: true}}`)
	b.Want(b.op.Cleanup(), "Succeeded/Retained")
	if b.settle(); b.Instance("app").Status.Conditions[0].Reason != "Active" {
		t.Error("the release is still held")
	}
}
