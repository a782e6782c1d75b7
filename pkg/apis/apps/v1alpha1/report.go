package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ApplicationInstanceReport gives the present state of an instance's Flux objects and
// workloads to a caller who has no rights on them. It is the answer of the report subresource.
type ApplicationInstanceReport struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. It holds the instance's name and namespace.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The instance's status.health.
	// +optional
	Health Health `json:"health,omitempty" protobuf:"bytes,2,opt,name=health,casttype=Health"`
	// The HelmRelease, its source and its HelmChart, as far as they exist.
	// +listType=atomic
	// +optional
	FluxObjects []FluxObjectReport `json:"fluxObjects,omitempty" protobuf:"bytes,3,rep,name=fluxObjects"`
	// The release's Deployments, StatefulSets and DaemonSets, in order of kind and name.
	// +listType=atomic
	// +optional
	Workloads []WorkloadReport `json:"workloads,omitempty" protobuf:"bytes,4,rep,name=workloads"`
	// True if Helm's messages could quote a Secret, and are withheld because
	// the caller may not list the namespace's Secrets.
	// +optional
	MessagesWithheld bool `json:"messagesWithheld,omitempty" protobuf:"varint,5,opt,name=messagesWithheld"`
}

// FluxObjectReport is the state of one Flux object.
type FluxObjectReport struct {
	// The object's kind.
	// +required
	Kind string `json:"kind" protobuf:"bytes,1,opt,name=kind"`
	// The object's name.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// Whether Flux has been told to leave it alone.
	// +optional
	Suspended bool `json:"suspended,omitempty" protobuf:"varint,3,opt,name=suspended"`
	// Its conditions, as Flux wrote them.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty" protobuf:"bytes,4,rep,name=conditions"`
}

// WorkloadReport is the state of one workload.
type WorkloadReport struct {
	// Deployment, StatefulSet or DaemonSet.
	// +required
	Kind string `json:"kind" protobuf:"bytes,1,opt,name=kind"`
	// The workload's name.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// How many Pods it should have.
	// +required
	Replicas int32 `json:"replicas" protobuf:"varint,3,opt,name=replicas"`
	// How many of its Pods are available.
	// +required
	AvailableReplicas int32 `json:"availableReplicas" protobuf:"varint,4,opt,name=availableReplicas"`
	// Why it lacks replicas or its roll-out is stuck, if that is known.
	// +optional
	Cause string `json:"cause,omitempty" protobuf:"bytes,5,opt,name=cause"`
}
