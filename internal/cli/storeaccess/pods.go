package storeaccess

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
)

const (
	helperName = "vworkspace-store-access"
	// helperLifetime ends a helper that an interrupted command has left, and so frees the volume.
	helperLifetime = time.Hour
	podPatience    = 10 * time.Minute
	closePatience  = 30 * time.Second
)

func (s *Store) pods() corev1client.PodInterface {
	return s.kube.CoreV1().Pods(s.Namespace())
}

// serverPod returns nil if there is none.
func (s *Store) serverPod(ctx context.Context) (*corev1.Pod, error) {
	list, err := s.pods().List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(s.deployment.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if pod := &list.Items[i]; pod.DeletionTimestamp == nil && !hasEnded(pod) {
			return pod, nil
		}
	}
	return nil, nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func containerStatus(pod *corev1.Pod) corev1.ContainerStatus {
	if pod != nil {
		if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == program }); i >= 0 {
			return pod.Status.ContainerStatuses[i]
		}
	}
	return corev1.ContainerStatus{}
}

func isReady(pod *corev1.Pod) bool {
	return containerStatus(pod).Ready
}

// helperPod has the server's image, volumes and IDs, and none of its rights, ports or selected labels.
func (s *Store) helperPod() *corev1.Pod {
	spec := s.deployment.Spec.Template.Spec.DeepCopy()
	container := serverContainer(spec)
	container.Command, container.Args = []string{program}, []string{"snapshot", "idle"}
	container.Ports, container.StartupProbe, container.ReadinessProbe, container.LivenessProbe = nil, nil, nil, nil
	spec.Containers, spec.InitContainers = []corev1.Container{*container}, nil
	spec.HostNetwork, spec.DNSPolicy, spec.TopologySpreadConstraints = false, corev1.DNSDefault, nil
	spec.RestartPolicy, spec.AutomountServiceAccountToken = corev1.RestartPolicyNever, new(false)
	spec.ActiveDeadlineSeconds, spec.TerminationGracePeriodSeconds = new(int64(helperLifetime.Seconds())), new(int64(1))
	if s.server != nil {
		// The volume is attached there.
		spec.NodeName = s.server.Spec.NodeName
	}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace(), Name: helperName}, Spec: *spec}
}

func (s *Store) startHelper(ctx context.Context) error {
	if s.helper != nil {
		return nil
	}
	if err := s.removeHelper(ctx); err != nil {
		return err
	}
	created, err := s.pods().Create(ctx, s.helperPod(), metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("the server isn't ready, and a Pod on its volume can't be created: %w", err)
	}
	s.helper = created
	return await(ctx, "Pod "+helperName+" to start", func(ctx context.Context) (bool, error) {
		pod, err := s.pods().Get(ctx, helperName, metav1.GetOptions{})
		if err == nil && hasEnded(pod) {
			err = fmt.Errorf("the Pod has ended: %s %s", pod.Status.Reason, pod.Status.Message)
		}
		return err == nil && isReady(pod), err
	})
}

// removeHelper also removes one that an interrupted command has left.
func (s *Store) removeHelper(ctx context.Context) error {
	s.helper = nil
	return await(ctx, "Pod "+helperName+" to go", func(ctx context.Context) (bool, error) {
		err := s.pods().Delete(ctx, helperName, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
}

// Close removes the Pod that was created to reach the volume, if one was.
func (s *Store) Close(ctx context.Context) error {
	if s.helper == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	return s.removeHelper(ctx)
}

// IsScaledDown reports whether the server's Deployment asks for no Pod.
func (s *Store) IsScaledDown() bool {
	return ptr.Deref(s.deployment.Spec.Replicas, 1) == 0
}

// AwaitRestart returns once a server that has started since Find is ready. A ready server restarts by itself when a snapshot is staged.
func (s *Store) AwaitRestart(ctx context.Context) error {
	if err := s.removeHelper(ctx); err != nil {
		return err
	}
	if s.server != nil && !isReady(s.server) {
		// After many crashes, the next start may be minutes away.
		err := s.pods().Delete(ctx, s.server.Name, *metav1.NewPreconditionDeleteOptions(string(s.server.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	before := containerStatus(s.server).ContainerID
	return await(ctx, "Deployment "+deploymentName+" to be ready again", func(ctx context.Context) (bool, error) {
		pod, err := s.serverPod(ctx)
		return isReady(pod) && containerStatus(pod).ContainerID != before, err
	})
}

func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	err := wait.PollUntilContextTimeout(ctx, time.Second, podPatience, true, done)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case wait.Interrupted(err):
		err = errors.New("it has taken too long; kubectl describe says why")
	case err == nil:
		return nil
	}
	return fmt.Errorf("waiting for %s: %w", what, err)
}
