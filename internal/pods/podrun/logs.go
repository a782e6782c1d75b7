package podrun

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// keepTimeout leaves most of an engine's call for its work, however many Pods there are.
	keepTimeout = 10 * time.Second
	keepWorkers = 8
)

// KeepLogs comes before anything that removes the Pods. A log that can't be kept holds nothing up:
// work must stop, and a claim must come free, although a node doesn't answer.
func (p Pods) KeepLogs(ctx context.Context, run engines.Run) {
	if run.KeepLog == nil || run.Operation.DeletionTimestamp != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, keepTimeout)
	defer cancel()
	workqueue.ParallelizeUntil(ctx, keepWorkers, len(p), func(i int) {
		if err := run.KeepLog(ctx, run.Operation, &p[i]); err != nil {
			klog.FromContext(ctx).Error(err, "The log of a Pod is not kept", "pod", klog.KObj(&p[i]))
		}
	})
}

// Terminating returns the Pods that are being deleted.
func (p Pods) Terminating() Pods {
	return slices.DeleteFunc(slices.Clone(p), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
}

// OperationOf returns the Operation that a Pod was run for, or nil.
func OperationOf(ctx context.Context, reader client.Reader, pod *corev1.Pod) (*opsv1alpha1.Operation, error) {
	uid, owner := pod.Labels[opsv1alpha1.OperationLabel], metav1.GetControllerOf(pod)
	// A WorkflowTemplate that names its own account leaves its Pods without our label.
	isOfWorkflow := owner != nil && owner.Kind == "Workflow"
	if uid == "" && !isOfWorkflow {
		return nil, nil
	}
	var operations opsv1alpha1.OperationList
	if err := reader.List(ctx, &operations, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("looking for the Operation of Pod %s: %w", pod.Name, err)
	}
	for i := range operations.Items {
		op := &operations.Items[i]
		if uid == string(op.UID) || isOfWorkflow && owner.Name == (engines.Run{Operation: op}).ObjectName() {
			return op.DeepCopy(), nil
		}
	}
	return nil, nil
}
