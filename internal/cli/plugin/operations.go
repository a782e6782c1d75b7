package plugin

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
)

// operationsPerPage bounds what is held at once of a history that is mostly left out.
const operationsPerPage = 5000

// operationLister lists the Operations that the options select, and keeps those that fit.
func operationLister(options metav1.ListOptions, fits func(*opsv1alpha1.Operation) bool) lister[opsv1alpha1.Operation] {
	return func(ctx context.Context, client versioned.Interface, namespace string) ([]opsv1alpha1.Operation, error) {
		var kept []opsv1alpha1.Operation
		page := options
		page.Limit = operationsPerPage
		for {
			list, err := client.OpsV1alpha1().Operations(namespace).List(ctx, page)
			if err != nil {
				return nil, err
			}
			for i := range list.Items {
				if fits(&list.Items[i]) {
					kept = append(kept, list.Items[i])
				}
			}
			if page.Continue = list.Continue; page.Continue == "" {
				return kept, nil
			}
		}
	}
}

// ofInstance selects the Operations of the instances of one name, or all for "".
func ofInstance(name string) metav1.ListOptions {
	if name == "" {
		return metav1.ListOptions{}
	}
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.targetRef.name", name).String()}
}

// isDiscardedPlan reports an Operation that --diff has just deleted. It lingers until the controller has seen that.
func isDiscardedPlan(op *opsv1alpha1.Operation) bool {
	return policy.IsPlanOnly(op) && op.DeletionTimestamp != nil
}

// operationsOf lists an instance's Operations, the oldest first.
func (s *session) operationsOf(ctx context.Context, instance string) ([]opsv1alpha1.Operation, error) {
	list := operationLister(ofInstance(instance), func(op *opsv1alpha1.Operation) bool { return !isDiscardedPlan(op) })
	ops, err := list(ctx, s.client, s.namespace)
	view.SortOperations(ops)
	return ops, err
}
