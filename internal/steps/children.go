package steps

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// CreateChild creates an Operation on the same target. The server gives it the parent's requester
// and approval. The parent's engine is called whenever the child's phase changes.
func CreateChild(ctx context.Context, run engines.Run, name string, spec opsv1alpha1.OperationSpec) error {
	parent := run.Operation
	child := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: name, Labels: run.Labels()}, Spec: spec}
	child.Labels[opsv1alpha1.ParentOperationLabel] = string(parent.UID)
	child.Spec.TargetRef = parent.Spec.TargetRef
	return run.Client.Create(ctx, child)
}

// ReadChild returns nil if the Operation has no child of that name. It goes by the parent label, which no tenant can set.
func ReadChild(ctx context.Context, run engines.Run, name string) (*opsv1alpha1.Operation, error) {
	child := &opsv1alpha1.Operation{}
	err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: name}, child)
	if err != nil || child.Labels[opsv1alpha1.ParentOperationLabel] != string(run.Operation.UID) {
		return nil, client.IgnoreNotFound(err)
	}
	return child, nil
}

// DescribeEnding says how a finished child ended, as in "nightly ended Failed: the volume is gone".
func DescribeEnding(child *opsv1alpha1.Operation) string {
	condition := ptr.Deref(meta.FindStatusCondition(child.Status.Conditions, string(child.Status.Phase)), metav1.Condition{})
	return fmt.Sprintf("%s ended %s: %s", child.Name, child.Status.Phase, condition.Message)
}
