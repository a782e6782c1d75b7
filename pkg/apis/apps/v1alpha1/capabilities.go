package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ApplicationInstanceCapabilities tells the caller which Operations they may
// request on an instance. It is the answer of the capabilities subresource.
type ApplicationInstanceCapabilities struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. It holds the instance's name and namespace.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// One answer for each OperationTemplate, in order of name.
	// +listType=atomic
	// +required
	Items []Capability `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// Capability says whether the caller may use one template.
type Capability struct {
	// The OperationTemplate's name.
	// +required
	Template string `json:"template" protobuf:"bytes,1,opt,name=template"`
	// The type of Operation that the template runs.
	// +required
	Type string `json:"type" protobuf:"bytes,2,opt,name=type"`
	// The engine that the template runs on.
	// +required
	Engine string `json:"engine" protobuf:"bytes,3,opt,name=engine"`
	// Whether the request would be admitted, given parameters that are valid and need no further rights.
	// +required
	Allowed bool `json:"allowed" protobuf:"varint,4,opt,name=allowed"`
	// Why not: NamespaceNotGated, Forbidden, CapabilityMissing, TypeNotAllowed or TemplateNotAllowed.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,5,opt,name=reason"`
	// The rule, label or permission that would allow it.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
	// Whether the Operation would wait for a second person's approval.
	// +required
	RequiresApproval bool `json:"requiresApproval" protobuf:"varint,7,opt,name=requiresApproval"`
}
