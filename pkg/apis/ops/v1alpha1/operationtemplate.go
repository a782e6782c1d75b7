package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:noStatus
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationTemplate says which parameters an Operation takes. The server keeps a
// read-only, built-in template for each pair of type and engine. An administrator's
// template narrows one of those, and RBAC can grant it alone, through resourceNames.
type OperationTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. Names with a dot are reserved for built-in templates.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// What Operations of this template do, and what requesters may choose.
	// +required
	Spec OperationTemplateSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationTemplateList is a list of operation templates.
type OperationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The operation templates.
	Items []OperationTemplate `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// OperationTemplateSpec describes a template. An edit never changes an Operation that is already admitted.
type OperationTemplateSpec struct {
	// The type of the Operations that use this template. Immutable.
	// +required
	Type OperationType `json:"type" protobuf:"bytes,1,opt,name=type,casttype=OperationType"`
	// The engine that runs them. Immutable.
	// +required
	Engine OperationEngine `json:"engine" protobuf:"bytes,2,opt,name=engine,casttype=OperationEngine"`
	// What the template does, for people who choose among templates.
	// +optional
	Description string `json:"description,omitempty" protobuf:"bytes,3,opt,name=description"`
	// A JSON Schema for the requester's parameters, of at most 64 KiB and without remote
	// references. Requesters may set only the keys under its properties; without it, none.
	// +optional
	InputSchema *runtime.RawExtension `json:"inputSchema,omitempty" protobuf:"bytes,4,opt,name=inputSchema"`
	// Fixed parameters, which requesters can't override and need no further rights for.
	// Merged with the requester's, they must satisfy the built-in template. Everyone who is
	// signed in can read them.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty" protobuf:"bytes,5,opt,name=parameters"`
	// Makes each Operation wait for a second person's approval. Defaults to false.
	// +optional
	RequiresApproval bool `json:"requiresApproval,omitempty" protobuf:"varint,6,opt,name=requiresApproval"`
	// Lets no other Operation run on the target at the same time. Defaults to false.
	// +optional
	Exclusive bool `json:"exclusive,omitempty" protobuf:"varint,7,opt,name=exclusive"`
	// The default of an Operation's spec.timeout, such as 30m. Defaults to the built-in template's.
	// +optional
	Timeout appsv1alpha1.Duration `json:"timeout,omitempty" protobuf:"bytes,8,opt,name=timeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
}
