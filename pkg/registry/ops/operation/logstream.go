package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// podPollInterval is how often a follower looks for the next container.
	podPollInterval = time.Second
	// Argo names the container that runs the user's step in this annotation.
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
)

// logStream writes the logs of an Operation's containers, one after another, in the order of their Pods' creation.
type logStream struct {
	options *opsv1alpha1.OperationLogOptions
	pods    corev1client.PodInterface
	read    func(context.Context) (object, error)
	uid     types.UID
}

type logSource struct {
	pod, container string
}

func (*logStream) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (s *logStream) DeepCopyObject() runtime.Object { return new(*s) }

// InputStream implements rest.ResourceStreamer.
func (s *logStream) InputStream(ctx context.Context, _, _ string) (io.ReadCloser, bool, string, error) {
	reader, writer := io.Pipe()
	go func() {
		// The response has begun, so only its body can carry an error.
		if err := s.writeAll(ctx, writer); err != nil && ctx.Err() == nil {
			_, _ = fmt.Fprintf(writer, "\nthe log ends early: %v\n", err)
		}
		_ = writer.Close()
	}()
	return reader, s.options.Follow, "text/plain", nil
}

func (s *logStream) writeAll(ctx context.Context, out io.Writer) error {
	written := sets.New[logSource]()
	return wait.PollUntilContextCancel(ctx, podPollInterval, true, func(ctx context.Context) (bool, error) {
		op, sources, err := s.look(ctx)
		if apierrors.IsNotFound(err) || err == nil && op.UID != s.uid {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for _, source := range sources {
			if written.Has(source) {
				continue
			}
			if len(sources) > 1 || written.Len() > 0 {
				if _, err := fmt.Fprintf(out, "==> %s/%s <==\n", source.pod, source.container); err != nil {
					return false, err
				}
			}
			written.Insert(source)
			if err := s.write(ctx, out, source); err != nil {
				return false, err
			}
		}
		return !s.options.Follow || op.Status.Phase.Terminal(), nil
	})
}

func (s *logStream) write(ctx context.Context, out io.Writer, source logSource) error {
	logs, err := s.pods.GetLogs(source.pod, &corev1.PodLogOptions{Container: source.container, Follow: s.options.Follow, TailLines: s.options.TailLines}).Stream(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = io.Copy(out, logs)
	return errors.Join(err, logs.Close())
}

// look returns the Operation, and the containers that have started. It reads the Operation
// first, so that for a finished one no container is missed.
func (s *logStream) look(ctx context.Context) (object, []logSource, error) {
	op, err := s.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	ref := op.Status.LogsRef
	if ref == nil || cmp.Or(ref.Namespace, op.Namespace) != op.Namespace {
		return op, nil, nil
	}
	list, err := s.pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, apierrors.NewServiceUnavailable(fmt.Sprintf("listing the Operation's Pods: %v", err))
	}
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	var sources []logSource
	for _, pod := range list.Items {
		if slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == ref.Kind && o.Name == ref.Name }) {
			sources = append(sources, startedContainers(&pod)...)
		}
	}
	return op, sources, nil
}

func startedContainers(pod *corev1.Pod) []logSource {
	var sources []logSource
	only := pod.Annotations[defaultContainerAnnotation]
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		started := status.ContainerID != "" && (status.State.Waiting == nil || status.LastTerminationState.Terminated != nil)
		if started && (only == "" || status.Name == only) {
			sources = append(sources, logSource{pod.Name, status.Name})
		}
	}
	return sources
}
