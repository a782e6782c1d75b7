// Package general holds the admission rules that apply to every kind, and those for the Cluster and for templates.
package general

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Gate returns the plugin that keeps this API to the namespaces that are labelled for it.
func Gate(reader lookup.Reader) admission.Interface {
	check := func(ctx context.Context, r rule.Request[client.Object]) error {
		// The gate is the first stage of a new Operation's admission, and imported history needs none.
		_, isOperation := r.Object.(*opsv1alpha1.Operation)
		isNewOperation := isOperation && r.Old == nil
		// Restore points are the controller's to place, and it lists some in its own namespace.
		_, isPoint := r.Object.(*opsv1alpha1.RestorePoint)
		if r.GetNamespace() == "" || isNewOperation || isPoint || r.Old != nil && onlyWindsDown(r.Object, r.Old) {
			return nil
		}
		namespace, err := reader.Namespace(ctx, r.GetNamespace())
		if err != nil {
			return err
		}
		return rule.FromPolicy(policy.CheckGate(namespace))
	}
	// A creation meets the gate first, since the other rules would only report what follows from it.
	return admission.NewChainHandler(rule.Early(check, admission.Create), rule.Late(check, admission.Update))
}

// onlyWindsDown reports whether an update does nothing but cancel, deny, prepare an instance's deletion, or drop finalizers or owners.
func onlyWindsDown(object, old client.Object) bool {
	if !maps.Equal(object.GetLabels(), old.GetLabels()) || !rule.SameAnnotations(object, old) ||
		len(rule.Added(object.GetFinalizers(), old.GetFinalizers())) > 0 ||
		len(rule.Added(object.GetOwnerReferences(), old.GetOwnerReferences())) > 0 {
		return false
	}
	if instance, isInstance := object.(*appsv1alpha1.ApplicationInstance); isInstance {
		spec, was := instance.Spec, old.(*appsv1alpha1.ApplicationInstance).Spec
		spec.DeletionPolicy, spec.DeletionProtection = was.DeletionPolicy, was.DeletionProtection
		return equality.Semantic.DeepEqual(spec, was)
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
