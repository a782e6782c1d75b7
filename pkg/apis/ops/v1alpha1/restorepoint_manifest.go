package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// RestorePointManifest is what it takes to ask for an application again, as the controller recorded
// it with a backup. It holds no Secret's data: spec.restoreFrom brings those back.
type RestorePointManifest struct {
	metav1.TypeMeta `json:",inline"`
	// The RestorePoint's name, namespace and UID.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The instance, with the chart version and the values that were running.
	// +required
	Instance appsv1alpha1.ApplicationInstance `json:"instance" protobuf:"bytes,2,opt,name=instance"`
	// The schedules whose target it was.
	// +listType=atomic
	// +optional
	Schedules []OperationSchedule `json:"schedules,omitempty" protobuf:"bytes,3,rep,name=schedules"`
	// The labels of its namespace.
	// +optional
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty" protobuf:"bytes,4,rep,name=namespaceLabels"`
	// Those annotations of its namespace that set this API's policy.
	// +optional
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty" protobuf:"bytes,5,rep,name=namespaceAnnotations"`
	// The host names that the application served.
	// +listType=atomic
	// +optional
	Hosts []string `json:"hosts,omitempty" protobuf:"bytes,6,rep,name=hosts"`
}
