package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ApplicationInstanceStatus reports what is running.
type ApplicationInstanceStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// The instance's state: Ready, Reconciling, Degraded, Suspended, Blocked, Deleting and
	// Warning. Ready is True only when this generation's chart version and values are deployed.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// The Flux HelmRelease that is kept for this instance, once it exists.
	// +optional
	HelmReleaseRef *HelmReleaseReference `json:"helmReleaseRef,omitempty" protobuf:"bytes,3,opt,name=helmReleaseRef"`
	// The chart that was last handed to Flux. During an upgrade it is ahead of deployedVersion.
	// +optional
	LastAppliedChart *AppliedChart `json:"lastAppliedChart,omitempty" protobuf:"bytes,4,opt,name=lastAppliedChart"`
	// The chart version that is running now.
	// +optional
	DeployedVersion string `json:"deployedVersion,omitempty" protobuf:"bytes,5,opt,name=deployedVersion"`
	// When the controller last found something to change. It stands still while all is at rest.
	// +optional
	LastReconcileTime *metav1.Time `json:"lastReconcileTime,omitempty" protobuf:"bytes,6,opt,name=lastReconcileTime"`
	// Where the application can be reached, from the release's Ingresses, HTTPRoutes and Services.
	// +listType=atomic
	// +optional
	Endpoints []Endpoint `json:"endpoints,omitempty" protobuf:"bytes,7,rep,name=endpoints"`
	// A ConfigMap that lists the release's objects. Set when the controller runs with --track-inventory.
	// +optional
	Inventory *InventoryReference `json:"inventory,omitempty" protobuf:"bytes,8,opt,name=inventory"`
}

// HelmReleaseReference names a Flux HelmRelease.
type HelmReleaseReference struct {
	// The HelmRelease's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The HelmRelease's namespace.
	// +required
	Namespace string `json:"namespace" protobuf:"bytes,2,opt,name=namespace"`
}

// AppliedChart records a chart's coordinates.
type AppliedChart struct {
	// The kind of repository.
	// +required
	SourceType ChartSourceType `json:"sourceType" protobuf:"bytes,1,opt,name=sourceType,casttype=ChartSourceType"`
	// The repository's address.
	// +required
	URL string `json:"url" protobuf:"bytes,2,opt,name=url"`
	// The chart's name.
	// +required
	Name string `json:"name" protobuf:"bytes,3,opt,name=name"`
	// The chart's version.
	// +required
	Version string `json:"version" protobuf:"bytes,4,opt,name=version"`
}

// Endpoint is one address of an application.
type Endpoint struct {
	// The name of the object that provides the address.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The address, as a URL.
	// +required
	URL string `json:"url" protobuf:"bytes,2,opt,name=url"`
	// The kind of that object: ingress, httproute or service.
	// +optional
	Type string `json:"type,omitempty" protobuf:"bytes,3,opt,name=type"`
	// What else a reader should know, such as that the address works only inside the cluster.
	// +optional
	Notes string `json:"notes,omitempty" protobuf:"bytes,4,opt,name=notes"`
}

// InventoryReference names an object in the instance's namespace.
type InventoryReference struct {
	// The object's kind: ConfigMap.
	// +required
	Kind string `json:"kind" protobuf:"bytes,1,opt,name=kind"`
	// The object's name.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
}
