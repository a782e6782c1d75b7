package policy

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// AwaitsRestore reports whether nothing may be installed for an instance, because the data of its spec.restoreFrom isn't in place.
func AwaitsRestore(status *appsv1alpha1.ApplicationInstanceStatus) bool {
	return status.Restore != nil && status.Restore.Phase == appsv1alpha1.RestorePending
}

// RestorePointOf returns the RestorePoint that an instance's spec.restoreFrom names. The field must be set.
func RestorePointOf(instance *appsv1alpha1.ApplicationInstance) types.NamespacedName {
	from := instance.Spec.RestoreFrom
	return types.NamespacedName{Namespace: cmp.Or(from.Namespace, instance.Namespace), Name: from.Name}
}

// RestoreParameters are all the parameters of the Restore that spec.restoreFrom calls for. The engine reads the rest from the instance.
type RestoreParameters struct {
	InPlace      bool   `json:"inPlace"`
	RestorePoint string `json:"restorePoint"`
}

// RestoreFor returns that Restore, without a name, on the engine that holds the RestorePoint.
func RestoreFor(instance *appsv1alpha1.ApplicationInstance, engine opsv1alpha1.OperationEngine) *opsv1alpha1.Operation {
	// A bool and a string always encode.
	parameters, _ := json.Marshal(RestoreParameters{InPlace: true, RestorePoint: instance.Spec.RestoreFrom.Name})
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: instance.Namespace, Labels: map[string]string{opsv1alpha1.RestoreFromLabel: string(instance.UID)},
		},
		Spec: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeRestore, Engine: engine, Parameters: &runtime.RawExtension{Raw: parameters},
			TargetRef: opsv1alpha1.TargetReference{
				APIVersion: appsv1alpha1.SchemeGroupVersion.String(), Kind: "ApplicationInstance", Name: instance.Name,
			},
		},
	}
}
