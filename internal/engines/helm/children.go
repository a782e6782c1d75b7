package helm

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func childName(run engines.Run, operationType opsv1alpha1.OperationType) string {
	return run.ObjectName(string(operationType))
}

// createChild creates the child of a type, unless it exists. The server adds its owner, requester and approval.
func createChild(ctx context.Context, run engines.Run, operationType opsv1alpha1.OperationType, parameters *runtime.RawExtension) (string, error) {
	parent, name := run.Operation, childName(run, operationType)
	if existing, err := readChild(ctx, run, operationType); existing != nil || err != nil {
		return name, err
	}
	child := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: name, Labels: run.Labels()},
		Spec: opsv1alpha1.OperationSpec{
			TargetRef:  parent.Spec.TargetRef,
			Type:       operationType,
			Engine:     opsv1alpha1.OperationEngine(parent.Status.Admitted.Facts[engines.FactStepEngine]),
			Parameters: parameters,
			Timeout:    parent.Status.Admitted.Timeout,
		},
	}
	child.Labels[opsv1alpha1.ParentOperationLabel] = string(parent.UID)
	return name, run.Client.Create(ctx, child)
}

// readChild returns nil if there is no such child. It goes by the parent label, which no tenant can set.
func readChild(ctx context.Context, run engines.Run, operationType opsv1alpha1.OperationType) (*opsv1alpha1.Operation, error) {
	child := &opsv1alpha1.Operation{}
	err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: childName(run, operationType)}, child)
	if err != nil || child.Labels[opsv1alpha1.ParentOperationLabel] != string(run.Operation.UID) {
		return nil, client.IgnoreNotFound(err)
	}
	return child, nil
}

// ending says how a finished child ended.
func ending(child *opsv1alpha1.Operation) string {
	condition := ptr.Deref(meta.FindStatusCondition(child.Status.Conditions, string(child.Status.Phase)), metav1.Condition{})
	return fmt.Sprintf("%s ended %s: %s", child.Name, child.Status.Phase, condition.Message)
}
