package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A follower lists the Pods again after each change, but at most this often.
const looksPerSecond, looksInBurst = 2, 5

// logStream writes the logs of an Operation's containers, one after another, in the order of their Pods' creation.
type logStream struct {
	options         *opsv1alpha1.OperationLogOptions
	operations      *store.REST
	pods            corev1client.PodInterface
	namespace, name string
	uid             types.UID
	// secrets and rights are nil unless kept logs are served.
	secrets corev1client.SecretInterface
	rights  *access.Session
}

type logSource struct {
	pod, container string
}

// logState is an Operation and its started containers at one time.
type logState struct {
	op      object
	sources []logSource
	// kept holds those of the sources whose Pod is gone.
	kept map[logSource]keptlog.Container
	// withheld names the Pods whose kept logs the caller may not read.
	withheld []string
	// These are the resource versions of the two lists. The second is empty if the Operation has no Pods to list.
	operationsVersion, podsVersion string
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
	looks := flowcontrol.NewTokenBucketRateLimiter(looksPerSecond, looksInBurst)
	for {
		if err := looks.Wait(ctx); err != nil {
			return err
		}
		seen, err := s.look(ctx)
		if apierrors.IsNotFound(err) || err == nil && seen.op.UID != s.uid {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.writeNew(ctx, out, seen, written); err != nil {
			return err
		}
		if !s.options.Follow || seen.op.Status.Phase.Terminal() {
			return nil
		}
		// A list's version can expire while a long log is written; looking again gets a new one.
		if err := s.awaitChange(ctx, seen); err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
	}
}

// writeNew writes the sources that are not among those written, and adds them.
func (s *logStream) writeNew(ctx context.Context, out io.Writer, seen logState, written sets.Set[logSource]) error {
	for _, source := range seen.sources {
		if written.Has(source) {
			continue
		}
		// Nothing else says whose log it is, where the Operation has no Pods of its own.
		if len(seen.sources) > 1 || written.Len() > 0 || logsRef(seen.op) == nil {
			if _, err := fmt.Fprintf(out, "==> %s/%s <==\n", source.pod, source.container); err != nil {
				return err
			}
		}
		written.Insert(source)
		if err := s.write(ctx, out, seen, source); err != nil {
			return err
		}
	}
	for _, pod := range seen.withheld {
		if _, err := fmt.Fprintf(out, "==> %s <==\n", s.whyWithheld(pod)); err != nil {
			return err
		}
	}
	return nil
}

// awaitChange returns once the Operation or one of its Pods has changed since it was seen, or a watch has ended.
func (s *logStream) awaitChange(ctx context.Context, seen logState) error {
	operations, err := s.operations.WatchSince(ctx, s.namespace, s.byName(), seen.operationsVersion)
	if err != nil {
		return fmt.Errorf("watching the Operation: %w", err)
	}
	defer operations.Stop()
	var podEvents <-chan watch.Event
	if logsRef(seen.op) != nil {
		pods, err := s.pods.Watch(ctx, metav1.ListOptions{ResourceVersion: seen.podsVersion})
		if err != nil {
			return fmt.Errorf("watching the Operation's Pods: %w", err)
		}
		defer pods.Stop()
		podEvents = pods.ResultChan()
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-operations.ResultChan():
			return nil
		case event := <-podEvents:
			if pod, isPod := event.Object.(*corev1.Pod); !isPod || ownedBy(pod, logsRef(seen.op)) {
				return nil
			}
		}
	}
}

func (s *logStream) write(ctx context.Context, out io.Writer, seen logState, source logSource) error {
	if container, isKept := seen.kept[source]; isKept {
		text, err := s.keptText(container)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	}
	options := &corev1.PodLogOptions{Container: source.container, Follow: s.options.Follow, TailLines: s.options.TailLines}
	logs, err := s.pods.GetLogs(source.pod, options).Stream(ctx)
	if apierrors.IsNotFound(err) {
		// The Pod has just been removed.
		seen, err = s.look(ctx)
		if _, isKept := seen.kept[source]; isKept {
			return s.write(ctx, out, seen, source)
		}
		return client.IgnoreNotFound(err)
	} else if err != nil {
		return err
	}
	_, err = io.Copy(out, logs)
	return errors.Join(err, logs.Close())
}

// look reads the Operation before its Pods, so that for a finished one no container is missed.
func (s *logStream) look(ctx context.Context) (logState, error) {
	// Unlike an object's own version, a list's is recent enough to watch from.
	listed, err := s.operations.LiveList(ctx, s.namespace, s.byName())
	if err != nil {
		return logState{}, err
	}
	operations := listed.(*opsv1alpha1.OperationList)
	if len(operations.Items) == 0 {
		return logState{}, apierrors.NewNotFound(opsv1alpha1.Resource("operations"), s.name)
	}
	seen := logState{op: &operations.Items[0], operationsVersion: operations.ResourceVersion}
	var own []podLogs
	if ref := logsRef(seen.op); ref != nil {
		pods, err := s.pods.List(ctx, metav1.ListOptions{})
		if err != nil {
			return logState{}, apierrors.NewServiceUnavailable(fmt.Sprintf("listing the Operation's Pods: %v", err))
		}
		seen.podsVersion = pods.ResourceVersion
		for _, pod := range pods.Items {
			if ownedBy(&pod, ref) {
				own = append(own, podLogs{pod: &pod, sources: startedContainers(&pod)})
			}
		}
	}
	// A log is kept before its Pod is removed, so in this order none is missed.
	all, err := s.addKept(ctx, &seen, own)
	seen.sources = inOrderOfCreation(all)
	return seen, err
}

func (s *logStream) byName() fields.Selector {
	return fields.OneTermEqualSelector("metadata.name", s.name)
}

// logsRef returns the owner of the Operation's Pods, or nil. Pods of another namespace are never shown.
func logsRef(op object) *opsv1alpha1.ObjectReference {
	if ref := op.Status.LogsRef; ref != nil && cmp.Or(ref.Namespace, op.Namespace) == op.Namespace {
		return ref
	}
	return nil
}

func ownedBy(pod *corev1.Pod, ref *opsv1alpha1.ObjectReference) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == ref.Kind && owner.Name == ref.Name
	})
}

func startedContainers(pod *corev1.Pod) []logSource {
	var sources []logSource
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if keptlog.HasLog(status) && isShownContainer(pod, status.Name) {
			sources = append(sources, logSource{pod.Name, status.Name})
		}
	}
	return sources
}

// isShownContainer leaves out the containers that Argo adds to a step.
func isShownContainer(pod *corev1.Pod, name string) bool {
	only := pod.Annotations[keptlog.DefaultContainerAnnotation]
	return only == "" || name == only
}
