package keptlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// DefaultContainerAnnotation is where Argo names the container that runs the user's step.
const DefaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// maxPodBytes keeps a Pod with many containers within what a Secret can hold.
const maxPodBytes = 3 * MaxBytes

// isKubeletsExcuse recognizes what the kubelet sends, as a success, in place of the log of a container that it has removed.
func isKubeletsExcuse(text []byte) bool {
	return bytes.HasPrefix(text, []byte("unable to retrieve container logs for ")) ||
		bytes.HasPrefix(text, []byte("failed to try resolving symlinks in path "))
}

// HasLog reports whether a container has ever started.
func HasLog(status corev1.ContainerStatus) bool {
	return status.ContainerID != "" && (status.State.Waiting == nil || status.LastTerminationState.Terminated != nil)
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// readPod returns, by their containerKey, the gzipped logs that can be read, and an error for the others.
// With follow, it reads until the containers have ended.
func readPod(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod, follow bool) (map[string][]byte, error) {
	var (
		readers sync.WaitGroup
		mutex   sync.Mutex
		errs    []error
	)
	logs := map[string][]byte{}
	statuses := containerStatuses(pod)
	for position, status := range statuses {
		if !HasLog(status) {
			continue
		}
		readers.Go(func() {
			gzipped, err := readContainer(ctx, pods, pod.Name, status, min(MaxBytes, maxPodBytes/len(statuses)), follow)
			mutex.Lock()
			defer mutex.Unlock()
			if err != nil {
				errs = append(errs, fmt.Errorf("reading the log of container %s of Pod %s: %w", status.Name, pod.Name, err))
				return
			}
			logs[containerKey(position, status.Name)] = gzipped
		})
	}
	readers.Wait()
	return logs, errors.Join(errs...)
}

// readContainer returns the last bytes of a container's log, gzipped.
func readContainer(
	ctx context.Context, pods corev1client.PodInterface, pod string, status corev1.ContainerStatus, limit int, follow bool,
) ([]byte, error) {
	read := func(into *tail, previous bool) error {
		// The kubelet counts only lines from the end, and no line is shorter than a byte.
		options := &corev1.PodLogOptions{Container: status.Name, TailLines: new(int64(limit)), Previous: previous, Follow: follow && !previous}
		stream, err := pods.GetLogs(pod, options).Stream(ctx)
		if err != nil {
			return err
		}
		_, err = io.Copy(into, stream)
		if err = errors.Join(err, stream.Close()); err == nil && isKubeletsExcuse(into.last()) {
			return errors.New("the node has removed the container")
		}
		return err
	}
	current := &tail{limit: limit}
	if err := read(current, false); err != nil {
		return nil, err
	}
	// A container that has just been restarted has not yet said why it crashes. Its earlier run may be gone, which is no error.
	whole := &tail{limit: limit}
	wasRestarted := status.State.Running != nil && status.LastTerminationState.Terminated != nil
	if !wasRestarted || read(whole, true) != nil {
		return Compress(current.last())
	}
	whole.add(current.last())
	return Compress(whole.last())
}

// tail is a writer that remembers the last bytes.
type tail struct {
	limit  int
	buffer []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.add(p)
	return len(p), nil
}

func (t *tail) add(p []byte) {
	if t.buffer = append(t.buffer, p...); len(t.buffer) > 2*t.limit {
		t.buffer = append(t.buffer[:0], t.last()...)
	}
}

func (t *tail) last() []byte {
	return t.buffer[max(0, len(t.buffer)-t.limit):]
}
