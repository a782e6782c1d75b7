package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// unfinished returns the instance's unfinished Operations. They must not be changed.
func (p *pass) unfinished(ctx context.Context) ([]opsv1alpha1.Operation, error) {
	var list opsv1alpha1.OperationList
	err := p.client.List(ctx, &list, client.InNamespace(p.instance.Namespace),
		client.MatchingFields{unfinishedIndex: string(p.instance.UID)}, client.UnsafeDisableDeepCopy)
	// A plan leaves the instance alone, so nothing waits for it.
	return slices.DeleteFunc(list.Items, func(op opsv1alpha1.Operation) bool { return policy.IsPlanOnly(&op) }), err
}

// unfinishedOperations names them for a message, and is empty if there are none.
func (p *pass) unfinishedOperations(ctx context.Context) (string, error) {
	operations, err := p.unfinished(ctx)
	if err != nil || len(operations) == 0 {
		return "", err
	}
	first := slices.MinFunc(operations, func(a, b opsv1alpha1.Operation) int { return strings.Compare(a.Name, b.Name) })
	if len(operations) == 1 {
		return "Operation " + first.Name, nil
	}
	return fmt.Sprintf("Operation %s and %d more", first.Name, len(operations)-1), nil
}

// running returns, of the instance's running Operations of a type, the first by name, or nil.
func (p *pass) running(ctx context.Context, operationType opsv1alpha1.OperationType) (first *opsv1alpha1.Operation, err error) {
	operations, err := p.unfinished(ctx)
	for i := range operations {
		operation := &operations[i]
		runs := operation.Spec.Type == operationType && operation.Status.Phase == opsv1alpha1.PhaseRunning
		if runs && (first == nil || operation.Name < first.Name) {
			first = operation
		}
	}
	return first, err
}
