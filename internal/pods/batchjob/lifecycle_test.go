package batchjob

import (
	"context"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
)

const (
	runningPod    = `status: {phase: Running}`
	unpullablePod = `status: {phase: Pending, containerStatuses: [{image: "nope:1", state: {waiting: {reason: ImagePullBackOff}}}]}`
)

var (
	observe = Lifecycle{}.Observe
	stop    = Lifecycle{}.Stop
)

type world struct {
	*podruntest.Fixture
	t *testing.T
}

func newWorld(t *testing.T) world {
	w := world{podruntest.New(t, "{}"), t}
	job := New(w.Run, batchv1.JobSpec{}, Limits{ActiveDeadlineSeconds: new(int64(30))})
	job.UID = "job-uid"
	w.Add(job, "")
	return w
}

func (w world) job() *batchv1.Job {
	job, err := get(w.t.Context(), w.Run)
	w.Must(err)
	return job
}

func (w world) pod(text string) *corev1.Pod {
	return w.AddPod(batchv1.JobNameLabel, "p", text)
}

func (w world) setCondition(conditionType batchv1.JobConditionType, reason string) {
	job := w.job()
	job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason})
	w.Must(w.Client.Status().Update(w.t.Context(), job))
}

func TestObserve(t *testing.T) {
	const backoff = batchv1.JobReasonBackoffLimitExceeded
	tests := []struct {
		name, pod, event          string
		condition                 batchv1.JobConditionType
		conditionReason           string
		outcome                   engines.Outcome
		reason, message, exitCode string
	}{
		{name: "no Pod yet", outcome: engines.Running, reason: "JobPending"},
		{name: "running", pod: runningPod, outcome: engines.Running, reason: "JobRunning"},
		{name: "complete", pod: `status: {phase: Succeeded}`, condition: batchv1.JobComplete, outcome: engines.Succeeded, reason: "JobSucceeded", exitCode: "0"},
		{name: "a decided failure isn't the end", pod: runningPod, condition: batchv1.JobFailureTarget, outcome: engines.Running, reason: "JobRunning"},
		{name: "failed with a Pod left", pod: runningPod, condition: batchv1.JobFailed, outcome: engines.Running, reason: "WaitingForPods"},
		{
			name: "exit code", condition: batchv1.JobFailed, conditionReason: backoff,
			pod:     `status: {phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 3, reason: Error, message: hunter2}}}]}`,
			outcome: engines.Failed, reason: "JobFailed", message: "container c ended with exit code 3", exitCode: "3",
		},
		{
			name: "out of memory in an init container", condition: batchv1.JobFailed, conditionReason: backoff,
			pod:     `status: {phase: Failed, initContainerStatuses: [{state: {terminated: {exitCode: 137, reason: OOMKilled, message: hunter2}}}]}`,
			outcome: engines.Failed, reason: "JobFailed", message: "(OOMKilled)", exitCode: "137",
		},
		{
			name: "no such program", condition: batchv1.JobFailed, conditionReason: backoff,
			pod:     `status: {phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 128, reason: StartError, message: 'runc: exec: "x": not found'}}}]}`,
			outcome: engines.Failed, reason: "JobFailed", message: `can't execute "x": not found`, exitCode: "128",
		},
		{
			name: "a variable that the runtime refuses", condition: batchv1.JobFailed, conditionReason: backoff,
			pod:     `status: {phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 128, reason: StartError, message: 'null byte in A=hunter2'}}}]}`,
			outcome: engines.Failed, reason: "JobFailed", message: "(StartError)", exitCode: "128",
		},
		{
			name: "evicted", condition: batchv1.JobFailed, conditionReason: backoff, pod: `status: {phase: Failed, reason: Evicted, message: low on memory}`,
			outcome: engines.Failed, reason: "JobFailed", message: "Evicted: low on memory",
		},
		{name: "deadline", condition: batchv1.JobFailed, conditionReason: "DeadlineExceeded", outcome: engines.Failed, reason: "DeadlineExceeded", message: "30 seconds"},
		{name: "image", pod: unpullablePod, outcome: engines.Running, reason: "ImagePullFailed", message: `"nope:1"`},
		{
			name: "missing Secret", pod: `status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError, message: no secret}}}]}`,
			outcome: engines.Running, reason: "ContainerCannotStart", message: "no secret",
		},
		{
			name: "unschedulable", pod: `status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", message: no node}]}`,
			outcome: engines.Running, reason: "PodUnschedulable", message: "no node",
		},
		{
			name: "volume", pod: `status: {phase: Pending}`, event: `{metadata: {name: e}, involvedObject: {uid: pod-uid}, reason: FailedMount, message: no volume}`,
			outcome: engines.Running, reason: "MountFailed", message: "no volume",
		},
		{
			name: "refused", event: `{metadata: {name: e}, involvedObject: {uid: job-uid}, reason: FailedCreate, message: over quota}`,
			outcome: engines.Running, reason: "PodRefused", message: "over quota",
		},
		{
			name: "a refusal that has passed", pod: `status: {phase: Succeeded}`,
			event:   `{metadata: {name: e}, involvedObject: {uid: job-uid}, reason: FailedCreate, lastTimestamp: "2029-01-01T00:00:00Z"}`,
			outcome: engines.Running, reason: "JobRunning",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t)
			if test.pod != "" {
				w.pod(test.pod)
			}
			if test.event != "" {
				w.Add(&corev1.Event{}, test.event)
			}
			if test.condition != "" {
				w.setCondition(test.condition, test.conditionReason)
			}
			result := w.Want(observe, test.outcome, test.reason, test.message)
			if got := result.Outputs[OutputExitCode]; got != test.exitCode {
				t.Errorf("exitCode = %q, want %q", got, test.exitCode)
			}
			if strings.Contains(result.Message, "hunter2") {
				t.Errorf("the command's output is in %q", result.Message)
			}
		})
	}
}

func TestADeletedPodIsNoSuccess(t *testing.T) {
	tests := []struct {
		name, pod string
		deleted   bool
		succeeded int32
		outcome   engines.Outcome
		reason    string
	}{
		{name: "left alone", succeeded: 1, outcome: engines.Succeeded, reason: "JobSucceeded"},
		{name: "gone", deleted: true, succeeded: 1, outcome: engines.Failed, reason: "PodDeleted"},
		{name: "being deleted", pod: `metadata: {finalizers: [test/hold]}, `, deleted: true, succeeded: 1, outcome: engines.Failed, reason: "PodDeleted"},
		{name: "one of two is gone", succeeded: 2, outcome: engines.Failed, reason: "PodDeleted"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t)
			pod := w.pod("{" + test.pod + "status: {phase: Succeeded}}")
			if test.deleted {
				w.Must(w.Client.Delete(t.Context(), pod))
			}
			job := w.job()
			job.Status.Succeeded = test.succeeded
			w.Must(w.Client.Status().Update(t.Context(), job))
			w.setCondition(batchv1.JobComplete, "")
			w.Want(observe, test.outcome, test.reason, "")
			w.Want(stop, test.outcome, test.reason, "")
		})
	}
}

func TestAPodThatCannotStartIsGivenUp(t *testing.T) {
	w := newWorld(t)
	pod := w.pod(unpullablePod)
	for range 2 {
		w.Want(observe, engines.Running, "ImagePullFailed", "")
		w.Pass(obstacleTimeLimit / 2)
	}
	w.Want(observe, engines.Running, "ImagePullFailed", "")
	if w.job().Spec.Suspend != nil {
		t.Fatal("the Job was suspended before the decision was stored")
	}
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.setCondition(batchv1.JobSuspended, "")
	w.Must(w.Client.Delete(t.Context(), pod))
	w.Want(observe, engines.Failed, "ImagePullFailed", "nope:1")
}

func TestAnUnschedulablePodGetsTheWholeTimeout(t *testing.T) {
	w := newWorld(t)
	w.pod(`status: {phase: Pending, conditions: [{type: PodScheduled, status: "False"}]}`)
	for range 3 {
		w.Want(observe, engines.Running, "PodUnschedulable", "")
		w.Pass(10 * time.Minute)
	}
}

func TestADeadlineSaysWhatHeldTheJobUp(t *testing.T) {
	w := newWorld(t)
	pod := w.pod(unpullablePod)
	w.Want(observe, engines.Running, "ImagePullFailed", "")
	w.Must(w.Client.Delete(t.Context(), pod))
	w.setCondition(batchv1.JobFailureTarget, "DeadlineExceeded")
	w.Want(observe, engines.Running, "ImagePullFailed", "")
	w.setCondition(batchv1.JobFailed, "DeadlineExceeded")
	w.Want(observe, engines.Failed, "DeadlineExceeded", "nope:1")
}

func TestStopWaitsForTheJobControllerAndThePods(t *testing.T) {
	w := newWorld(t)
	for range 2 {
		w.Want(stop, engines.Running, "WaitingForPods", "Job")
	}
	if !ptr.Deref(w.job().Spec.Suspend, false) {
		t.Fatal("the Job is not suspended")
	}
	pod := w.pod(runningPod)
	w.setCondition(batchv1.JobSuspended, "")
	w.Want(stop, engines.Running, "WaitingForPods", "Pod p")
	w.Must(w.Client.Delete(t.Context(), pod))
	w.Want(stop, engines.Stopped, "JobStopped", "")
}

func TestStopBelievesAJobThatEndedFirst(t *testing.T) {
	w := newWorld(t)
	w.setCondition(batchv1.JobComplete, "")
	w.Want(stop, engines.Succeeded, "JobSucceeded", "")
}

func TestOrphanedPodsAreEndedFirst(t *testing.T) {
	w := newWorld(t)
	w.pod(runningPod)
	w.Must(w.Client.Delete(t.Context(), w.job()))
	w.Want(observe, engines.Running, "WaitingForPods", "")
	w.Want(observe, engines.Failed, "ExternalDeletion", "")
}

func TestAStrangersJobIsNeverTakenForOurs(t *testing.T) {
	w := newWorld(t)
	stranger := w.job()
	stranger.Labels = nil
	w.Must(w.Client.Update(t.Context(), stranger))
	w.Want(func(ctx context.Context, run engines.Run) (engines.Result, error) {
		return Create(ctx, run, run.Client, New(run, batchv1.JobSpec{}, Limits{}))
	}, engines.Failed, "JobRefused", "already named")
}

func TestALogIsKeptBeforeItsPodIsRemoved(t *testing.T) {
	for name, remove := range map[string]func(world, *corev1.Pod){
		"stop": func(w world, _ *corev1.Pod) { w.Want(stop, engines.Running, "WaitingForPods", "") },
		"the Job is gone": func(w world, _ *corev1.Pod) {
			w.Must(w.Client.Delete(w.t.Context(), w.job()))
			w.Want(observe, engines.Running, "WaitingForPods", "")
		},
		"eviction": func(w world, pod *corev1.Pod) {
			w.Must(w.Client.Delete(w.t.Context(), pod))
			w.Want(observe, engines.Running, "JobRunning", "")
		},
		"the Job's deadline": func(w world, _ *corev1.Pod) {
			w.Pass(w.Want(observe, engines.Running, "JobRunning", "").RecheckAfter)
			w.Want(observe, engines.Running, "JobRunning", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			job, kept := w.job(), w.RecordKeptLogs()
			job.Status.StartTime = &metav1.Time{Time: w.Clock.Now()}
			w.Must(w.Client.Status().Update(t.Context(), job))
			pod := w.pod(`{metadata: {finalizers: [test/hold]}, status: {phase: Running}}`)
			w.Want(observe, engines.Running, "JobRunning", "")
			if remove(w, pod); len(*kept) != 1 {
				t.Errorf("kept %q, want the Pod once", *kept)
			}
		})
	}
}

func TestATTLThatAPolicyAddsLeavesTimeToReadTheResult(t *testing.T) {
	for added, want := range map[int32]int32{0: 600, 9000: 9000} {
		w := newWorld(t)
		job := w.job()
		job.Spec.TTLSecondsAfterFinished = &added
		w.Must(w.Client.Update(t.Context(), job))
		w.Want(observe, engines.Running, "JobPending", "")
		if got := *w.job().Spec.TTLSecondsAfterFinished; got != want {
			t.Errorf("a TTL of %d became %d", added, got)
		}
	}
}
