package policy

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// InputsOf returns the part of an instance that decides what Helm renders. It shares memory with the instance.
func InputsOf(instance *appsv1alpha1.ApplicationInstance) appsv1alpha1.ReleaseInputs {
	spec := &instance.Spec
	return appsv1alpha1.ReleaseInputs{
		CatalogID: spec.AppRef.CatalogID, Chart: spec.Chart, Values: spec.Values, SecretValues: spec.SecretValues,
		Integrations: spec.Integrations, Enforced: ptr.Deref(instance.Status.CatalogValues, appsv1alpha1.CatalogValues{}).Enforced,
	}
}

// WithInputs returns a copy of an instance that has other inputs.
func WithInputs(instance *appsv1alpha1.ApplicationInstance, inputs appsv1alpha1.ReleaseInputs) *appsv1alpha1.ApplicationInstance {
	changed, own := instance.DeepCopy(), inputs.DeepCopy()
	spec := &changed.Spec
	spec.AppRef.CatalogID, spec.Chart, spec.Integrations = own.CatalogID, own.Chart, own.Integrations
	spec.Values, spec.SecretValues = own.Values, own.SecretValues
	changed.Status.CatalogValues = WithEnforced(changed.Status.CatalogValues, own.Enforced)
	return changed
}

// WithEnforced returns an instance's status.catalogValues with other enforced values. Nil stands for no values at all.
func WithEnforced(values *appsv1alpha1.CatalogValues, enforced *runtime.RawExtension) *appsv1alpha1.CatalogValues {
	layers := ptr.Deref(values, appsv1alpha1.CatalogValues{})
	if layers.Enforced = enforced; layers == (appsv1alpha1.CatalogValues{}) {
		return nil
	}
	return &layers
}

// SameInputs reports whether two sets of inputs are equal in all that a tenant writes. Inline values must be normalized, as stored ones are.
func SameInputs(a, b appsv1alpha1.ReleaseInputs) bool {
	a.Enforced, b.Enforced = nil, nil
	return equality.Semantic.DeepEqual(a, b)
}

// Released returns an instance as Flux has it. That is the instance itself, unless an edit is held. Then it is a copy
// with the released inputs and their condition Ready, which keeps status.heldEdit and must never be written back.
func Released(instance *appsv1alpha1.ApplicationInstance) *appsv1alpha1.ApplicationInstance {
	if instance == nil || instance.Status.HeldEdit == nil {
		return instance
	}
	released := WithInputs(instance, instance.Status.HeldEdit.Released)
	meta.RemoveStatusCondition(&released.Status.Conditions, appsv1alpha1.ConditionReady)
	if ready := released.Status.HeldEdit.ReleasedReady; ready != nil {
		released.Status.Conditions = append([]metav1.Condition{*ready}, released.Status.Conditions...)
	}
	return released
}
