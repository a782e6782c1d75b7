package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of this API group.
const GroupName = "ops.vworkspace.io"

// SchemeGroupVersion is the group and version of this package's kinds.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// Resource qualifies a resource name with this group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// Kind qualifies a kind with this group.
func Kind(kind string) schema.GroupKind {
	return SchemeGroupVersion.WithKind(kind).GroupKind()
}

// AddToScheme registers this package's kinds and their defaults.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Operation{}, &OperationList{}, &OperationLogOptions{}, &OperationPlan{},
		&OperationSchedule{}, &OperationScheduleList{},
		&OperationTemplate{}, &OperationTemplateList{},
		&RestorePoint{}, &RestorePointList{}, &RestorePointManifest{},
		&FleetOperation{}, &FleetOperationList{},
		&Cluster{}, &ClusterList{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return RegisterDefaults(scheme)
}
