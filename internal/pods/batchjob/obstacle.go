package batchjob

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// patience is how long a Pod may be refused, or be unable to start, before the Job is
// given up. It covers three attempts to pull an image.
const patience = time.Minute

// memory is the checkpoint. A Job that is stopped or passes its deadline deletes its
// Pod, and with it the only sign of why nothing ran.
type memory struct {
	Obstacle *podrun.Obstacle `json:"obstacle,omitempty"`
	Since    metav1.Time      `json:"since,omitzero"`
	GivenUp  bool             `json:"givenUp,omitempty"`
}

// after returns the memory once an obstacle, or none, has been seen.
func (m memory) after(obstacle *podrun.Obstacle, now time.Time) memory {
	if obstacle == nil {
		return memory{}
	}
	if m.Obstacle == nil || m.Obstacle.Reason != obstacle.Reason {
		m.Since = metav1.NewTime(now)
	}
	m.Obstacle = obstacle
	// A node or a volume can take many minutes to arrive, so those get the whole timeout.
	slow := obstacle.Reason == podrun.ReasonPodUnschedulable || obstacle.Reason == reasonMountFailed
	m.GivenUp = !slow && now.Sub(m.Since.Time) >= patience
	return m
}

// explanation is a clause to end a message with, if something held the Job up.
func (m memory) explanation() string {
	if m.Obstacle == nil {
		return ""
	}
	return "; " + m.Obstacle.Message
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
		return s.memory.Obstacle, nil
	case len(active) == 0:
		event, err := lastEvent(ctx, reader, s.job, "FailedCreate")
		// A Pod that came later shows that the refusal has passed.
		if event == nil || len(s.pods) > 0 && !s.pods[len(s.pods)-1].CreationTimestamp.Before(&event.LastTimestamp) {
			return nil, err
		}
		return &podrun.Obstacle{Reason: reasonPodRefused, Message: fmt.Sprintf("The cluster refused the Pod of Job %s: %s", s.job.Name, event.Message)}, nil
	case active[0].DeletionTimestamp != nil:
		return s.memory.Obstacle, nil
	case active[0].Status.Phase == corev1.PodPending && !hasSandbox(active[0]):
		event, err := lastEvent(ctx, reader, &active[0], "FailedMount", "FailedAttachVolume")
		if event == nil {
			return nil, err
		}
		return &podrun.Obstacle{Reason: reasonMountFailed, Message: fmt.Sprintf("Pod %s can't mount a volume: %s", active[0].Name, event.Message)}, nil
	}
	return nil, nil
}

// hasSandbox is true once a Pod's volumes are mounted.
func hasSandbox(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReadyToStartContainers && condition.Status == corev1.ConditionTrue
	})
}

// lastEvent returns an object's newest Event with one of the reasons, or nil.
func lastEvent(ctx context.Context, reader client.Reader, object metav1.Object, reasons ...string) (*corev1.Event, error) {
	events := &corev1.EventList{}
	if err := reader.List(ctx, events, client.InNamespace(object.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(object.GetUID())}); err != nil {
		return nil, fmt.Errorf("listing the Events of %s: %w", object.GetName(), err)
	}
	var last *corev1.Event
	for _, event := range events.Items {
		if slices.Contains(reasons, event.Reason) && (last == nil || last.LastTimestamp.Before(&event.LastTimestamp)) {
			last = &event
		}
	}
	return last, nil
}
