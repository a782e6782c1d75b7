package batchjob

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// A mesh or an agent may add a container to every Pod. Unless it is a native sidecar, it keeps the Pod running
// after the work has ended, and its exit code counts as the work's. So such a Pod is judged by its own
// containers. The verdict is stored first, and the Pod is then deleted, which is the one way to end the sidecar.

// ownContainersAnnotation, on a Job's template, names the containers that it was created with.
const ownContainersAnnotation = "ops.vworkspace.io/containers"

// verdicts is what became of the work in the Pods that have a sidecar.
type verdicts struct {
	// Judged names those of them that still exist.
	Judged    []string `json:"judged,omitempty"`
	Successes int32    `json:"successes,omitempty"`
	// Failure and ExitCode tell of the last one that failed.
	Failure  string `json:"failure,omitempty"`
	ExitCode string `json:"exitCode,omitempty"`
}

func containerNames(pod corev1.PodSpec) []string {
	var names []string
	for _, container := range pod.Containers {
		names = append(names, container.Name)
	}
	return names
}

// isOwn reports whether a container is the work's. The annotation is missing from the Jobs of earlier releases.
func (s state) isOwn(container string) bool {
	template := s.job.Spec.Template
	if names := template.Annotations[ownContainersAnnotation]; names != "" {
		return slices.Contains(strings.Split(names, ","), container)
	}
	return slices.Contains(containerNames(template.Spec), container)
}

func (s state) hasSidecar(pod corev1.Pod) bool {
	return slices.ContainsFunc(containerNames(pod.Spec), func(name string) bool { return !s.isOwn(name) })
}

// ownPart returns a Pod as it would be without its sidecars, and whether that has ended.
func (s state) ownPart(pod corev1.Pod) (own corev1.Pod, hasEnded bool) {
	statuses := slices.Clone(pod.Status.ContainerStatuses)
	statuses = slices.DeleteFunc(statuses, func(container corev1.ContainerStatus) bool { return !s.isOwn(container.Name) })
	pod.Status.ContainerStatuses, pod.Status.Phase = statuses, corev1.PodSucceeded
	for _, container := range statuses {
		if container.State.Terminated == nil {
			return pod, false
		}
		if container.State.Terminated.ExitCode != 0 {
			pod.Status.Phase = corev1.PodFailed
		}
	}
	return pod, len(statuses) > 0
}

// isDisturbed is true of a Pod that was told to end. Its work may have exited with 0 half-way through.
func isDisturbed(pod corev1.Pod) bool {
	isDisrupted := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue
	})
	return pod.DeletionTimestamp != nil || pod.Status.Reason != "" || isDisrupted
}

// judge returns the stored verdicts, with those on the Pods whose own containers have ended since.
func (s state) judge() (all verdicts, hasNews bool) {
	all = s.checkpoint.Verdicts
	all.Judged = nil
	for _, pod := range s.pods {
		if s.isJudged(pod) {
			all.Judged = append(all.Judged, pod.Name)
			continue
		}
		own, hasEnded := s.ownPart(pod)
		if !hasEnded || !s.hasSidecar(pod) || isDisturbed(pod) {
			continue
		}
		all.Judged, hasNews = append(all.Judged, pod.Name), true
		if own.Status.Phase == corev1.PodSucceeded {
			all.Successes++
			continue
		}
		failure := podFailure(s.job.Name, own)
		all.Failure, all.ExitCode = failure.Message, failure.Outputs[OutputExitCode]
	}
	return all, hasNews
}

func (s state) isJudged(pod corev1.Pod) bool {
	return slices.Contains(s.checkpoint.Verdicts.Judged, pod.Name)
}

// isDone reports whether the verdicts show that all the work has succeeded.
func (s state) isDone() bool {
	// Without a number of completions, one success is enough once the other Pods have ended too.
	awaitsOthers := s.job.Spec.Completions == nil &&
		slices.ContainsFunc(s.pods.Active(), func(pod corev1.Pod) bool { return !s.isJudged(pod) })
	return s.checkpoint.Verdicts.Successes > 0 && s.undisturbedSuccesses() >= ptr.Deref(s.job.Spec.Completions, 1) && !awaitsOthers
}

// endSidecars ends the Pods in which only sidecars still run. It reports whether its result is the engine's answer.
func (s state) endSidecars(ctx context.Context, run engines.Run) (result engines.Result, isAnswer bool, err error) {
	if s.job == nil {
		return engines.Result{}, false, nil
	}
	if all, hasNews := s.judge(); hasNews {
		result = engines.Report(engines.Running, podrun.ReasonWaitingForPods, "The work in a Pod of Job %s has ended", s.job.Name)
		s.checkpoint.Verdicts = all
		result.Checkpoint = s.checkpoint
		return result, true, nil
	}
	hasEnded := s.gone() || s.condition(batchv1.JobComplete) != nil || s.condition(batchv1.JobFailed) != nil
	if s.isDone() && !hasEnded {
		// Deleting the Pod instead would start another, if a sidecar exits with an error.
		result, err = s.suspend(ctx, run, jobSucceeded(s.job.Name))
		return result, true, err
	}
	judged := slices.DeleteFunc(slices.Clone(s.pods), func(pod corev1.Pod) bool { return !s.isJudged(pod) })
	return engines.Result{}, false, judged.DeleteActive(ctx, run)
}

// failure says why a Job whose Pods had sidecars has failed.
func (v verdicts) failure(job string) engines.Result {
	if v.Failure == "" {
		return engines.Report(engines.Failed, reasonJobFailed, "Job %s failed after %s, since it counts a sidecar that ends "+
			"with an error; turn injection off for its Pods, or use a native sidecar", job,
			engines.Count(int64(v.Successes), "completion"))
	}
	result := engines.Report(engines.Failed, reasonJobFailed, "%s", v.Failure)
	result.Outputs = map[string]string{OutputExitCode: v.ExitCode}
	return result
}
