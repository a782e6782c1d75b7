package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// settleTime is how long a restarted container must run before its last exit stops counting against it.
const settleTime = 20 * time.Second

// Certainty says how surely a Trouble is a fault, and not a Pod that is still starting.
type Certainty int

// The degrees of Certainty, in rising order.
const (
	// None is that of a Pod that is ready, or has succeeded.
	None Certainty = iota
	// Vague is that of a Pod whose status gives no cause. Its Events may.
	Vague
	// Possible troubles, such as a probe that fails, are part of many a good start.
	Possible
	// Certain troubles are not.
	Certain
)

// Trouble is what is wrong with a Pod.
type Trouble struct {
	Certainty Certainty
	// State completes a sentence that begins with the Pod. It stays the same through a crash loop.
	State string
}

// IsCertain reports whether a State, which may have been stored, is that of a Certain trouble or of a refusal.
func IsCertain(state string) bool {
	beginnings := []string{"has failed", "keeps crashing", "can't pull", "can't start", "can't be created"}
	return slices.ContainsFunc(beginnings, func(beginning string) bool { return strings.HasPrefix(state, beginning) })
}

// Examiner says what is wrong with Pods. It never quotes what a container or a probe wrote.
type Examiner struct {
	Now time.Time
	// Withhold leaves out images and other text that could come from a Secret's values.
	Withhold bool
}

// Trouble returns the most certain of a Pod's troubles.
func (e Examiner) Trouble(pod *corev1.Pod) Trouble {
	if pod.Status.Phase == corev1.PodSucceeded || IsReady(pod) {
		return Trouble{}
	}
	worst := Trouble{Vague, "has not started"}
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case scheduled.Status == corev1.ConditionFalse:
		return Trouble{Possible, "can't be scheduled: " + scheduled.Message}
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return Trouble{Certain, "has failed (" + pod.Status.Reason + ")"}
	case pod.DeletionTimestamp != nil:
		return Trouble{Vague, "is being deleted"}
	case pod.Status.Phase != corev1.PodPending:
		worst.State = "is not ready"
	}
	initializing := len(pod.Status.InitContainerStatuses)
	for i, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if trouble := e.containerTrouble(pod, container, i < initializing); trouble.Certainty > worst.Certainty {
			worst = trouble
		}
	}
	return worst
}

func (e Examiner) containerTrouble(pod *corev1.Pod, container corev1.ContainerStatus, isInit bool) Trouble {
	name := "container " + container.Name
	if isInit {
		name = "init " + name
	}
	state, last := container.State, container.LastTerminationState.Terminated
	if state.Terminated != nil {
		last = state.Terminated
	}
	switch {
	case container.Ready:
		return Trouble{}
	case state.Waiting != nil && cannotPull(state.Waiting.Reason):
		image := "the image"
		if !e.Withhold {
			image = fmt.Sprintf("image %q", container.Image)
		}
		return Trouble{Certain, fmt.Sprintf("can't pull %s of %s (ImagePullBackOff)", image, name)}
	case state.Waiting != nil && state.Waiting.Reason == "CreateContainerConfigError":
		// The kubelet's message names a Secret, a ConfigMap, a key or a setting, and quotes no value.
		return Trouble{Certain, fmt.Sprintf("can't start %s: %s", name, state.Waiting.Message)}
	case state.Waiting != nil && state.Waiting.Reason == "CreateContainerError":
		return Trouble{Certain, fmt.Sprintf("can't start %s (CreateContainerError)", name)}
	case state.Running != nil && !e.unsettled(container):
		if isInit && pod.Status.Phase == corev1.PodPending {
			return Trouble{Possible, "waits for " + name + ", which has not finished"}
		}
		return Trouble{Possible, "is not ready: " + name + " runs, but does not pass its readiness or startup probe"}
	case last == nil, last.ExitCode == 0 && state.Terminated != nil && (isInit || container.RestartCount == 0):
		return Trouble{}
	}
	exit := fmt.Sprintf("%s exited with code %d", name, last.ExitCode)
	if last.Reason != "" && last.Reason != "Error" && last.Reason != "Completed" {
		exit += " (" + last.Reason + ")"
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Trouble{Certain, "has failed: " + exit}
	}
	return Trouble{Certain, "keeps crashing (CrashLoopBackOff): " + exit}
}

func cannotPull(reason string) bool {
	return slices.Contains([]string{
		"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable",
	}, reason)
}

// unsettled reports whether a container runs again after an exit, and has not yet done so for settleTime.
func (e Examiner) unsettled(container corev1.ContainerStatus) bool {
	running := container.State.Running
	return running != nil && container.RestartCount > 0 && e.Now.Sub(running.StartedAt.Time) < settleTime
}

// Unsettled reports whether a Pod has just been restarted. Without a probe,
// one that keeps crashing counts as ready for the moments that it runs.
func (e Examiner) Unsettled(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, e.unsettled)
}

// IsReady reports whether a Pod is ready.
func IsReady(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func condition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.PodCondition{}
}
