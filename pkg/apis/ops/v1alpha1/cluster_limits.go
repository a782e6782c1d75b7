package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// NamespaceLimits bounds what one namespace may keep in the server. A FleetOperation's Operations don't count.
type NamespaceLimits struct {
	// How many Operations may be pending or running. Defaults to 2000.
	// +optional
	UnfinishedOperations *int32 `json:"unfinishedOperations,omitempty" protobuf:"varint,1,opt,name=unfinishedOperations"`
	// How much the namespace's objects may hold beyond the first 8 KiB of each. Defaults to 64Mi.
	// +optional
	StoredBytes *resource.Quantity `json:"storedBytes,omitempty" protobuf:"bytes,2,opt,name=storedBytes"`
}

// OperationHistory bounds how long finished Operations stay, from when each finished.
type OperationHistory struct {
	// Until this has passed, a tenant's deletion or TTL waits. A namespace's deletion doesn't.
	// +optional
	KeepAtLeast appsv1alpha1.Duration `json:"keepAtLeast,omitempty" protobuf:"bytes,1,opt,name=keepAtLeast,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// After this, the controller deletes the Operation, but never its backup, nor one that a GitOps tool would create
	// again.
	// +optional
	KeepAtMost appsv1alpha1.Duration `json:"keepAtMost,omitempty" protobuf:"bytes,2,opt,name=keepAtMost,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
}
