package apiserver

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// failUnfinished ends the Operations that a snapshot caught unfinished, before any controller can see
// them. One may have run since, and would start again, or go on from a step that is long past.
func failUnfinished(ctx context.Context, operations *store.REST) error {
	list, err := operations.List(request.WithNamespace(ctx, metav1.NamespaceAll), &metainternal.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the restored Operations: %w", err)
	}
	for _, stored := range list.(*opsv1alpha1.OperationList).Items {
		if stored.Status.Phase.Terminal() {
			continue
		}
		op := stored.DeepCopy()
		message := fmt.Sprintf("The store was restored from a snapshot in which this Operation was %s. "+
			"It may have run since, so it is never run again; check the application before you create another", op.Status.Phase)
		for _, condition := range []metav1.Condition{
			{Type: opsv1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Message: message},
			{Type: opsv1alpha1.ConditionRunning, Status: metav1.ConditionFalse},
			{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionFalse},
		} {
			condition.Reason, condition.ObservedGeneration = policy.ReasonStoreRestored, op.Generation
			meta.SetStatusCondition(&op.Status.Conditions, condition)
		}
		meta.RemoveStatusCondition(&op.Status.Conditions, opsv1alpha1.ConditionCancelled)
		policy.Finish(&op.Status, opsv1alpha1.PhaseFailed, metav1.Now())
		_, _, err := operations.Status.(rest.Updater).Update(request.WithNamespace(ctx, op.Namespace), op.Name,
			rest.DefaultUpdatedObjectInfo(op), rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, &metav1.UpdateOptions{})
		if err != nil {
			return fmt.Errorf("ending restored Operation %s: %w", klog.KObj(op), err)
		}
		klog.InfoS("Ended an Operation that the snapshot caught unfinished", "operation", klog.KObj(op), "phase", stored.Status.Phase)
	}
	return nil
}
