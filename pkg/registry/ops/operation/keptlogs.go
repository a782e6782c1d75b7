package operation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
)

// WithKeptLogs has a subresource from NewLogREST serve the logs that the controller has kept of removed Pods, too.
// Rights says whether a caller may read pods/log, and must not cache its answers.
func WithKeptLogs(log rest.Storage, secrets corev1client.SecretInterface, rights authorizer.UnconditionalAuthorizer) rest.Storage {
	extended := *log.(*logREST)
	extended.secrets, extended.checker = secrets, &access.Checker{Authorizer: rights}
	return &extended
}

// podLogs is the containers of one Pod that have a log.
type podLogs struct {
	pod     *corev1.Pod
	sources []logSource
}

// addKept adds to the live Pods those that are kept, and notes which of their containers are served from there.
func (s *logStream) addKept(ctx context.Context, seen *logState, pods []podLogs) ([]podLogs, error) {
	if s.secrets == nil || seen.op.Status.StartedAt == nil {
		return pods, nil
	}
	logs, err := keptlog.List(ctx, s.secrets, seen.op)
	if err != nil {
		return nil, apierrors.NewServiceUnavailable(err.Error())
	}
	seen.kept = map[logSource]keptlog.Container{}
	for _, log := range logs {
		kept := podLogs{pod: &corev1.Pod{ObjectMeta: log.Pod}}
		ref := logsRef(seen.op)
		isOwn := ref != nil && ownedBy(kept.pod, ref)
		if !isOwn {
			if isShown, err := s.showsOthersPod(ctx, seen, log.Pod.Name); err != nil {
				return nil, err
			} else if !isShown {
				continue
			}
		}
		// The node forgets a Pod's containers some time before the Pod is gone.
		live := slices.IndexFunc(pods, func(other podLogs) bool { return other.pod.Name == log.Pod.Name })
		if live >= 0 && (pods[live].pod.DeletionTimestamp == nil || isRunning(pods[live].pod)) {
			continue
		}
		for _, container := range log.Containers {
			if source := (logSource{log.Pod.Name, container.Name}); !isOwn || isShownContainer(kept.pod, container.Name) {
				kept.sources, seen.kept[source] = append(kept.sources, source), container
			}
		}
		if live >= 0 {
			pods[live] = kept
		} else {
			pods = append(pods, kept)
		}
	}
	return pods, nil
}

// showsOthersPod decides about a Pod that doesn't run the requester's own command: one of the application, of a hook or of an engine.
// Its log is as secret as it was under pods/log.
func (s *logStream) showsOthersPod(ctx context.Context, seen *logState, pod string) (bool, error) {
	// What is kept can still be replaced, and a follower is sent each log once.
	if s.options.Follow && !seen.op.Status.Phase.Terminal() {
		return false, nil
	}
	mayRead := false
	if caller, isKnown := request.UserFrom(ctx); isKnown {
		var err error
		mayRead, err = s.rights.Holds(ctx, caller, access.Right{Verb: "get", Resource: "pods", Subresource: "log", Namespace: s.namespace})
		if err != nil {
			return false, err
		}
	}
	if !mayRead {
		seen.withheld = append(seen.withheld, pod)
	}
	return mayRead, nil
}

func isRunning(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
}

func (s *logStream) whyWithheld(pod string) string {
	return fmt.Sprintf("the log of Pod %s is kept, and reading it needs the verb get on pods/log in namespace %s", pod, s.namespace)
}

// keptText returns as many of a kept log's last lines as the caller asks for.
func (s *logStream) keptText(container keptlog.Container) ([]byte, error) {
	text, err := container.Text()
	if err != nil || s.options.TailLines == nil {
		return text, err
	}
	lines := slices.Collect(bytes.Lines(text))
	return bytes.Join(lines[max(0, int64(len(lines))-*s.options.TailLines):], nil), nil
}

// inOrderOfCreation lists the sources of Pods.
func inOrderOfCreation(pods []podLogs) (sources []logSource) {
	slices.SortFunc(pods, func(a, b podLogs) int {
		return cmp.Or(a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	for _, pod := range pods {
		sources = append(sources, pod.sources...)
	}
	return sources
}
