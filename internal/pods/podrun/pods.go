package podrun

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// ReasonWaitingForPods says that the work is over, but a Pod of it has not yet ended.
const ReasonWaitingForPods = "WaitingForPods"

// Reasons why a Pod can't begin.
const (
	reasonImagePullFailed      = "ImagePullFailed"
	reasonContainerCannotStart = "ContainerCannotStart"
	ReasonPodUnschedulable     = "PodUnschedulable"
)

// Pods are the Pods of one Job or Workflow, oldest first.
type Pods []corev1.Pod

// List returns the Pods in the Operation's namespace whose label holds the name of its object.
func List(ctx context.Context, run engines.Run, label string) (Pods, error) {
	list := &corev1.PodList{}
	if err := run.Client.List(ctx, list, client.InNamespace(run.Operation.Namespace), client.MatchingLabels{label: run.ObjectName()}); err != nil {
		return nil, fmt.Errorf("listing the Pods of %s: %w", run.ObjectName(), err)
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return list.Items, nil
}

// Active returns the Pods in which something runs, or may yet run.
func (p Pods) Active() Pods {
	return slices.DeleteFunc(slices.Clone(p), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

// Settle returns the final result once no Pod is active. Until then the Operation must keep its place.
func (p Pods) Settle(final engines.Result) engines.Result {
	active := p.Active()
	if len(active) == 0 {
		return final
	}
	waiting := engines.Report(engines.Running, ReasonWaitingForPods, "Waiting for Pod %s to end", active[0].Name)
	waiting.WakeOn = []engines.Watch{{Kind: engines.PodKind, Namespace: active[0].Namespace, NamePrefix: active[0].Name}}
	return waiting
}

// DeleteActive ends the Pods that nothing else will, such as those of an owner that was deleted without them.
func (p Pods) DeleteActive(ctx context.Context, run engines.Run) error {
	p.Active().KeepLogs(ctx, run)
	for _, pod := range p.Active() {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if err := run.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

// Obstacle is what keeps a Pod from beginning. Kubernetes tries again forever, and never calls it a failure.
type Obstacle struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Obstacle returns what holds up the first Pod that is held up, or nil.
func (p Pods) Obstacle() *Obstacle {
	for _, pod := range p.Active() {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			waiting := container.State.Waiting
			if waiting == nil {
				continue
			}
			switch waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable":
				return &Obstacle{reasonImagePullFailed, fmt.Sprintf("Pod %s can't pull image %q: %s: %s", pod.Name, container.Image, waiting.Reason, waiting.Message)}
			case "CreateContainerConfigError", "CreateContainerError":
				return &Obstacle{reasonContainerCannotStart, fmt.Sprintf("Pod %s can't start container %s: %s", pod.Name, container.Name, waiting.Message)}
			}
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return &Obstacle{ReasonPodUnschedulable, fmt.Sprintf("Pod %s can't be scheduled: %s", pod.Name, condition.Message)}
			}
		}
	}
	return nil
}
