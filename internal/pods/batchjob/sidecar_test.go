package batchjob

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
)

const (
	stillRuns = `{running: {}}`
	exitedOK  = `{terminated: {exitCode: 0}}`
	killed    = `{terminated: {exitCode: 143}}`
)

// newMeshedWorld has a Job of the container "work", to whose template a webhook has added "proxy".
func newMeshedWorld(t *testing.T, completions int32) world {
	w := world{podruntest.New(t, "{}"), t}
	spec := batchv1.JobSpec{Completions: &completions}
	spec.Template.Spec.Containers = []corev1.Container{{Name: "work"}}
	job := New(w.Run, spec, Limits{})
	job.Spec.Template.Spec.Containers = append(job.Spec.Template.Spec.Containers, corev1.Container{Name: "proxy"})
	w.Add(job, "")
	return w
}

func (w world) meshedPod(name, status, work, proxy string) *corev1.Pod {
	return w.AddPod(batchv1.JobNameLabel, name, fmt.Sprintf(`{spec: {containers: [{name: proxy}, {name: work}]},
  status: {%s, containerStatuses: [{name: proxy, state: %s}, {name: work, state: %s}]}}`, status, proxy, work))
}

func (w world) isSuspended() bool {
	return ptr.Deref(w.job().Spec.Suspend, false)
}

func TestAPodWithASidecarIsWatchedWhileItWorks(t *testing.T) {
	w := newMeshedWorld(t, 1)
	w.meshedPod("p", "phase: Running", stillRuns, killed)
	if result := w.Want(observe, engines.Running, "JobRunning", ""); len(result.WakeOn) == 0 {
		t.Error("nothing would tell of the end of its own container")
	}
}

func TestWorkSucceedsBesideASidecar(t *testing.T) {
	for name, last := range map[string]func(world){
		"observed":  func(w world) { w.Want(observe, engines.Succeeded, "JobSucceeded", "") },
		"cancelled": func(w world) { w.Want(stop, engines.Succeeded, "JobSucceeded", "") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newMeshedWorld(t, 1)
			pod, kept := w.meshedPod("p", "phase: Running", exitedOK, stillRuns), w.RecordKeptLogs()
			if w.Want(observe, engines.Running, "WaitingForPods", ""); w.isSuspended() {
				t.Fatal("the Job was suspended before the verdict was stored")
			}
			if w.Want(observe, engines.Running, "WaitingForPods", ""); !w.isSuspended() || len(*kept) != 1 {
				t.Fatalf("suspended: %v, logs kept: %q", w.isSuspended(), *kept)
			}
			w.setCondition(batchv1.JobSuspended, "")
			w.Want(observe, engines.Running, "WaitingForPods", "Pod p")
			w.Must(w.Client.Delete(t.Context(), pod))
			last(w)
		})
	}
}

func TestWorkFailsBesideASidecar(t *testing.T) {
	w := newMeshedWorld(t, 1)
	w.meshedPod("p", "phase: Running", `{terminated: {exitCode: 3}}`, stillRuns)
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.Want(observe, engines.Running, "JobRunning", "")
	// The Job counts the deleted Pod, and decides whether to try again.
	if seen, err := look(t.Context(), w.Run); err != nil || len(seen.pods) > 0 || w.isSuspended() {
		t.Fatalf("%d Pods are left (%v), and suspended is %v", len(seen.pods), err, w.isSuspended())
	}
	w.Want(observe, engines.Running, "JobPending", "")
	w.setCondition(batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded)
	result := w.Want(observe, engines.Failed, "JobFailed", "container work ended with exit code 3")
	if result.Outputs[OutputExitCode] != "3" {
		t.Errorf("outputs = %v", result.Outputs)
	}
}

func TestASidecarsExitCodeIsNotTheWorks(t *testing.T) {
	w := newMeshedWorld(t, 1)
	w.meshedPod("p", "phase: Failed", exitedOK, killed)
	w.setCondition(batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded)
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.Want(observe, engines.Succeeded, "JobSucceeded", "")
}

func TestEvictedWorkBesideASidecarIsNoSuccess(t *testing.T) {
	for _, status := range []string{`reason: Evicted`, `conditions: [{type: DisruptionTarget, status: "True"}]`} {
		w := newMeshedWorld(t, 1)
		w.meshedPod("p", "phase: Failed, "+status, exitedOK, killed)
		w.setCondition(batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded)
		w.Want(observe, engines.Failed, "JobFailed", "")
	}
}

func TestEachCompletionBesideASidecarCounts(t *testing.T) {
	w := newMeshedWorld(t, 2)
	w.meshedPod("first", "phase: Running", exitedOK, stillRuns)
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.Want(observe, engines.Running, "JobRunning", "")
	if w.Want(observe, engines.Running, "JobPending", ""); w.isSuspended() {
		t.Fatal("the Job was suspended with half of its work done")
	}
	w.meshedPod("second", "phase: Running", exitedOK, stillRuns)
	w.Want(observe, engines.Running, "WaitingForPods", "")
	if w.Want(observe, engines.Running, "WaitingForPods", ""); !w.isSuspended() {
		t.Error("the Job goes on")
	}
}

func TestASidecarThatFailsAJobOfSeveralCompletionsIsNamed(t *testing.T) {
	w := newMeshedWorld(t, 2)
	w.meshedPod("first", "phase: Failed", exitedOK, killed)
	w.setCondition(batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded)
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.Want(observe, engines.Failed, "JobFailed", "after 1 completion, since it counts a sidecar")
}
