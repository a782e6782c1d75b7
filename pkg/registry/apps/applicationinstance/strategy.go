package applicationinstance

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
)

var rules = store.Rules[instance]{
	Finalizer:     appsv1alpha1.Finalizer,
	Spec:          wishOf,
	TakeStamps:    takeStamps,
	PrepareCreate: prepareCreate,
	PrepareUpdate: func(i, old instance) {
		freeform.Normalize(inline(i), inline(old))
		keepEditorCredentials(i, old)
	},
	ValidateCreate: func(_ context.Context, i instance) field.ErrorList {
		return appsvalidation.ValidateApplicationInstance(i)
	},
	ValidateUpdate: func(_ context.Context, i, old instance) field.ErrorList {
		return appsvalidation.ValidateApplicationInstanceUpdate(i, old)
	},
}

var statusRules = store.StatusRules[instance]{
	CopySpec:   func(to, from instance) { to.Spec = from.Spec },
	CopyStatus: func(to, from instance) { to.Status = from.Status },
	Prepare: func(i, old instance) {
		keepRestoreStamps(i, old)
		keepEditorCredentials(i, old)
	},
	Validate: func(i, _ instance) field.ErrorList { return appsvalidation.ValidateApplicationInstanceStatus(i) },
}

func prepareCreate(i instance) {
	freeform.Normalize(inline(i), nil)
	// Admission has stamped parts of this over whatever the client sent.
	stamped := &appsv1alpha1.ApplicationInstance{Status: i.Status}
	// Without any condition, kstatus would call a new object ready.
	i.Status = appsv1alpha1.ApplicationInstanceStatus{Health: appsv1alpha1.HealthUnknown, Conditions: []metav1.Condition{{
		Type:               appsv1alpha1.ConditionReady,
		Status:             metav1.ConditionUnknown,
		Reason:             appsv1alpha1.ReasonReconciling,
		Message:            "Waiting for the controller",
		ObservedGeneration: i.Generation,
		LastTransitionTime: i.CreationTimestamp,
	}}}
	takeStamps(i, stamped)
	if i.Spec.RestoreFrom != nil {
		i.Status.Restore = stamped.Status.Restore
	}
}

func inline(i instance) *runtime.RawExtension {
	if i.Spec.Values == nil {
		return nil
	}
	return i.Spec.Values.Inline
}
