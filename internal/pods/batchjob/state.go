package batchjob

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// state is a Job as it was just read.
type state struct {
	// job is nil if there is none.
	job        *batchv1.Job
	pods       podrun.Pods
	checkpoint checkpoint
}

func look(ctx context.Context, run engines.Run) (state, error) {
	var seen state
	err := run.Checkpoint(&seen.checkpoint)
	if err != nil {
		return state{}, err
	}
	// The Job comes first: once it is seen to have stopped, the list misses no Pod.
	if seen.job, err = get(ctx, run); err != nil {
		return state{}, err
	}
	if seen.pods, err = podrun.List(ctx, run, batchv1.JobNameLabel); err != nil {
		return state{}, err
	}
	// Whatever is removing a Pod, such as an eviction, this is the last chance to read its log.
	seen.pods.Terminating().KeepLogs(ctx, run)
	return seen, nil
}

func (s state) gone() bool {
	return s.job == nil || s.job.DeletionTimestamp != nil
}

func (s state) suspended() bool {
	return ptr.Deref(s.job.Spec.Suspend, false)
}

// condition returns the Job's condition of a type, if it is true.
func (s state) condition(conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	if s.job == nil {
		return nil
	}
	for _, condition := range s.job.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionTrue {
			return &condition
		}
	}
	return nil
}

// ending says how the Job ended by itself, if it has.
func (s state) ending() (engines.Result, bool) {
	if s.job != nil && s.isDone() {
		return jobSucceeded(s.job.Name), true
	}
	if s.condition(batchv1.JobComplete) != nil {
		if s.undisturbedSuccesses() < s.job.Status.Succeeded {
			return engines.Report(engines.Failed, reasonPodDeleted,
				"A Pod of Job %s was deleted or evicted before its end was seen; it exited with 0, but its work may have been cut short", s.job.Name), true
		}
		return jobSucceeded(s.job.Name), true
	}
	failed := s.condition(batchv1.JobFailed)
	if failed == nil {
		return engines.Result{}, false
	}
	if failed.Reason == batchv1.JobReasonDeadlineExceeded {
		return engines.Report(engines.Failed, reasonDeadlineExceeded, "Job %s passed its deadline of %s%s",
			s.job.Name, engines.Count(ptr.Deref(s.job.Spec.ActiveDeadlineSeconds, 0), "second"), s.checkpoint.explanation()), true
	}
	for _, pod := range slices.Backward(s.pods) {
		if pod.Status.Phase == corev1.PodFailed && !s.isJudged(pod) {
			return podFailure(s.job.Name, pod), true
		}
	}
	if verdicts := s.checkpoint.Verdicts; verdicts.Failure != "" || verdicts.Successes > 0 {
		return verdicts.failure(s.job.Name), true
	}
	return engines.Report(engines.Failed, reasonJobFailed, "Job %s failed, and its Pods are gone: %s", s.job.Name, failed.Message), true
}

func jobSucceeded(job string) engines.Result {
	result := engines.Report(engines.Succeeded, reasonJobSucceeded, "Job %s succeeded", job)
	result.Outputs = map[string]string{OutputExitCode: "0"}
	return result
}

// undisturbedSuccesses leaves out deleted Pods. A command that handles SIGTERM often
// exits with 0 half-way through, and its Job counts that as a success.
func (s state) undisturbedSuccesses() int32 {
	count := s.checkpoint.Verdicts.Successes
	for _, pod := range s.pods {
		if pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil && !s.isJudged(pod) {
			count++
		}
	}
	return count
}

// podFailure never quotes a container's termination message: it is the command's
// output, and more people may read an Operation than its log.
func podFailure(job string, pod corev1.Pod) engines.Result {
	result := engines.Report(engines.Failed, reasonJobFailed, "Job %s failed in Pod %s", job, pod.Name)
	if pod.Status.Reason != "" {
		result.Message += fmt.Sprintf(": %s: %s", pod.Status.Reason, pod.Status.Message)
	}
	// Sidecars are init containers that are killed at the end, so the others come first.
	for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		ended := container.State.Terminated
		if ended == nil || ended.ExitCode == 0 {
			continue
		}
		result.Outputs = map[string]string{OutputExitCode: strconv.Itoa(int(ended.ExitCode))}
		result.Message += fmt.Sprintf(": container %s ended with exit code %d", container.Name, ended.ExitCode)
		// Of the runtime's other complaints, some quote the environment.
		if _, why, found := strings.Cut(ended.Message, " exec: "); found && ended.Reason == "StartError" {
			result.Message += fmt.Sprintf(" (can't execute %s)", why)
		} else if ended.Reason != "Error" && ended.Reason != "" {
			result.Message += fmt.Sprintf(" (%s)", ended.Reason)
		}
		break
	}
	return result
}
