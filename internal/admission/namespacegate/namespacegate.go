// Package namespacegate keeps this API to the namespaces that are labelled for it.
package namespacegate

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// New returns the plugin.
func New(reader lookup.Reader) admission.Interface {
	check := func(ctx context.Context, r rule.Request[client.Object]) error {
		if r.GetNamespace() == "" || r.Old != nil && onlyLetsGo(r.Object, r.Old) {
			return nil
		}
		namespace, err := reader.Namespace(ctx, r.GetNamespace())
		if err != nil {
			return err
		}
		if refusal := policy.CheckGate(namespace); refusal != nil {
			return r.Forbid("%w", refusal)
		}
		return nil
	}
	// A creation meets the gate first, since the other rules would only report what follows from it.
	return admission.NewChainHandler(rule.Early(check, admission.Create), rule.Late(check, admission.Update))
}

// onlyLetsGo reports whether an update does nothing but cancel, or drop finalizers or owners.
func onlyLetsGo(object, old client.Object) bool {
	if !maps.Equal(object.GetLabels(), old.GetLabels()) || !rule.SameAnnotations(object, old) ||
		len(rule.Added(object.GetFinalizers(), old.GetFinalizers())) > 0 ||
		len(rule.Added(object.GetOwnerReferences(), old.GetOwnerReferences())) > 0 {
		return false
	}
	op, isOperation := object.(*opsv1alpha1.Operation)
	if !isOperation {
		return object.GetGeneration() == old.GetGeneration()
	}
	spec, was := op.Spec, old.(*opsv1alpha1.Operation).Spec
	spec.Cancel = was.Cancel
	if policy.Denied(op) {
		spec.Approvals = was.Approvals
	}
	return equality.Semantic.DeepEqual(spec, was)
}
