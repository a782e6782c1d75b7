package batchjob

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podevents"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// obstacleTimeLimit is how long a Pod may be refused, or be unable to start, before the Job is
// given up. It covers three attempts to pull an image.
const obstacleTimeLimit = time.Minute

// checkpoint remembers the last obstacle. A Job that is stopped or passes its deadline deletes its
// Pod, and with it the only sign of why nothing ran.
type checkpoint struct {
	Obstacle *podrun.Obstacle `json:"obstacle,omitempty"`
	Since    metav1.Time      `json:"since,omitzero"`
	GivenUp  bool             `json:"givenUp,omitempty"`
	// Verdicts outlast the Pods that had to be deleted to end their sidecars.
	Verdicts verdicts `json:"verdicts,omitzero"`
}

// Format implements engines.Checkpoint.
func (checkpoint) Format() engines.Format {
	return engines.Format{Kind: "Job", Version: 1}
}

// after returns the checkpoint once an obstacle, or none, has been seen.
func (c checkpoint) after(obstacle *podrun.Obstacle, now time.Time) checkpoint {
	if obstacle == nil {
		return checkpoint{Verdicts: c.Verdicts}
	}
	if c.Obstacle == nil || c.Obstacle.Reason != obstacle.Reason {
		c.Since = metav1.NewTime(now)
	}
	c.Obstacle = obstacle
	c.GivenUp = c.hasTimeLimit() && c.untilGivenUp(now) == 0
	return c
}

// hasTimeLimit is false while a node or a volume is awaited, which can take many minutes. Those get the whole timeout.
func (c checkpoint) hasTimeLimit() bool {
	return c.Obstacle != nil && c.Obstacle.Reason != podrun.ReasonPodUnschedulable && c.Obstacle.Reason != reasonMountFailed
}

// untilGivenUp returns what is left of the obstacle's time limit, or zero.
func (c checkpoint) untilGivenUp(now time.Time) time.Duration {
	if !c.hasTimeLimit() {
		return 0
	}
	return max(0, obstacleTimeLimit-now.Sub(c.Since.Time))
}

// explanation is a clause to end a message with, if something held the Job up.
func (c checkpoint) explanation() string {
	if c.Obstacle == nil {
		return ""
	}
	return "; " + c.Obstacle.Message
}

// obstacle returns what holds the Job up, or nil.
func (s state) obstacle(ctx context.Context, reader client.Reader) (*podrun.Obstacle, error) {
	if s.suspended() {
		return nil, nil
	}
	if obstacle := s.pods.Obstacle(); obstacle != nil {
		return obstacle, nil
	}
	active := s.pods.Active()
	switch {
	case len(active) == 0 && len(s.job.Status.Conditions) > 0:
		// The outcome is decided, and the Pods are being removed.
		return s.checkpoint.Obstacle, nil
	case len(active) == 0:
		event, err := podevents.Last(ctx, reader, s.job, "FailedCreate")
		// A Pod that came later shows that the refusal has passed.
		if event == nil || len(s.pods) > 0 && !s.pods[len(s.pods)-1].CreationTimestamp.Before(&event.LastTimestamp) {
			return nil, err
		}
		return &podrun.Obstacle{Reason: reasonPodRefused, Message: fmt.Sprintf("The cluster refused the Pod of Job %s: %s", s.job.Name, event.Message)}, nil
	case active[0].DeletionTimestamp != nil:
		return s.checkpoint.Obstacle, nil
	case active[0].Status.Phase == corev1.PodPending && !hasSandbox(active[0]):
		event, err := podevents.Last(ctx, reader, &active[0], "FailedMount", "FailedAttachVolume")
		if event == nil {
			return nil, err
		}
		return &podrun.Obstacle{Reason: reasonMountFailed, Message: fmt.Sprintf("Pod %s can't mount a volume: %s", active[0].Name, event.Message)}, nil
	}
	return nil, nil
}

// watchObstacles names all that obstacle reads. An Event's name begins with that of its object.
func (s state) watchObstacles() []engines.Watch {
	warningsOf := func(name string) engines.Watch {
		kind := corev1.SchemeGroupVersion.WithKind("Event")
		return engines.Watch{Kind: kind, Namespace: s.job.Namespace, FieldSelector: "type=" + corev1.EventTypeWarning, NamePrefix: name}
	}
	watches := []engines.Watch{s.watchPods(), warningsOf(s.job.Name)}
	for _, pod := range s.pods.Active() {
		watches = append(watches, warningsOf(pod.Name))
	}
	return watches
}

func (s state) watchPods() engines.Watch {
	return engines.Watch{Kind: engines.PodKind, Namespace: s.job.Namespace, Labels: map[string]string{batchv1.JobNameLabel: s.job.Name}}
}

// hasSandbox is true once a Pod's volumes are mounted.
func hasSandbox(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReadyToStartContainers && condition.Status == corev1.ConditionTrue
	})
}
