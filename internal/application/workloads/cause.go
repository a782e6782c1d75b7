package workloads

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podevents"
)

const maxCause = 512

// Cause says why a workload that Read returned lacks replicas or can't roll out, or nothing if no cause is known.
// The reader must be able to list Pods and Events. With withhold, nothing is quoted that could come from a Secret.
func Cause(ctx context.Context, reader client.Reader, workload Workload, withhold bool) string {
	selector, err := metav1.LabelSelectorAsSelector(workload.selector)
	if err != nil {
		return ""
	}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(workload.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return "its Pods can't be listed"
	}
	return Examiner{Now: time.Now(), Withhold: withhold}.Cause(ctx, reader, workload, pods.Items)
}

// Cause is the function of that name for a caller who has the Pods. It reads Events only if the Pods don't tell.
func (e Examiner) Cause(ctx context.Context, events client.Reader, workload Workload, pods []corev1.Pod) string {
	pod, trouble := e.Worst(pods, workload.Runs)
	if pod != nil {
		return fmt.Sprintf("Pod %s %s", pod.Name, e.Explain(ctx, events, pod, trouble))
	}
	if refusal := e.Refusal(ctx, events, workload); refusal != "" {
		return "its Pods can't be created: " + refusal
	}
	return ""
}

// Worst returns, of the Pods that meet a test, the one with the most certain trouble, or nil if none has any.
// Among equals it is the first by name, so that the answer doesn't change with the order of a cache.
func (e Examiner) Worst(pods []corev1.Pod, test func(*corev1.Pod) bool) (worst *corev1.Pod, trouble Trouble) {
	for i := range pods {
		pod := &pods[i]
		if !test(pod) {
			continue
		}
		found := e.Trouble(pod)
		if found.Certainty > trouble.Certainty || worst != nil && found.Certainty == trouble.Certainty && pod.Name < worst.Name {
			worst, trouble = pod, found
		}
	}
	return worst, trouble
}

// Explain returns a trouble's State as one bounded line, and for a Vague one what the Pod's Events add.
func (e Examiner) Explain(ctx context.Context, events client.Reader, pod *corev1.Pod, trouble Trouble) string {
	state := trouble.State
	if trouble.Certainty == Vague && pod.Status.Phase == corev1.PodPending {
		if message := lastMessage(ctx, events, pod.Namespace, pod.UID, "FailedMount", "FailedAttachVolume"); message != "" {
			state = "can't mount a volume: " + message
		}
	}
	return oneline.Of(state, maxCause)
}

// Refusal returns the API server's reason for refusing a workload's Pods, if it does.
func (e Examiner) Refusal(ctx context.Context, events client.Reader, workload Workload) string {
	message := workload.refusal
	if workload.Kind != KindDeployment && workload.LacksReplicas() {
		message = lastMessage(ctx, events, workload.Namespace, workload.UID, "FailedCreate")
	}
	// The Pod's name comes first, and differs with every try.
	if _, reason, found := strings.Cut(message, " is forbidden: "); found {
		message = reason
	}
	// Only a quota's words are sure to quote nothing of the Pod's spec.
	byQuota := strings.HasPrefix(message, "exceeded quota: ") || strings.HasPrefix(message, "failed quota: ")
	if message != "" && e.Withhold && !byQuota {
		return "the cluster refuses them, for a reason that is withheld because it could quote values from a Secret"
	}
	return oneline.Of(message, maxCause)
}

// lastMessage returns nothing if Events can't be read: a cause is an aid, and must not hold up the news that it explains.
func lastMessage(ctx context.Context, reader client.Reader, namespace string, object types.UID, reasons ...string) string {
	event, err := podevents.Last(ctx, reader, &metav1.ObjectMeta{Namespace: namespace, UID: object}, reasons...)
	if err != nil || event == nil {
		return ""
	}
	return event.Message
}
