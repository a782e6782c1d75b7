package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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
	// How the application is now, whatever generation is deployed.
	// +optional
	Health Health `json:"health,omitempty" protobuf:"bytes,9,opt,name=health,casttype=Health"`
	// The Pod that was seen to fail in the install or upgrade that is under way or has
	// failed. It is recorded here because a rollback removes the Pod.
	// +optional
	FailedPod *FailedPod `json:"failedPod,omitempty" protobuf:"bytes,10,opt,name=failedPod"`
	// The newest backup of this instance that can be restored.
	// +optional
	LastRestorePoint *LastRestorePoint `json:"lastRestorePoint,omitempty" protobuf:"bytes,11,opt,name=lastRestorePoint"`
	// What has come of spec.restoreFrom.
	// +optional
	Restore *RestoreStatus `json:"restore,omitempty" protobuf:"bytes,12,opt,name=restore"`
	// The UID of the namespace that this object was created in. Set by the server.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty" protobuf:"bytes,13,opt,name=namespaceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The newest chart version that policy allows, if the catalog knows of one that is newer than the instance's.
	// +optional
	AvailableVersion string `json:"availableVersion,omitempty" protobuf:"bytes,14,opt,name=availableVersion"`
	// The last ten changes of the chart or the values, the oldest first.
	// +listType=atomic
	// +optional
	Revisions []Revision `json:"revisions,omitempty" protobuf:"bytes,15,rep,name=revisions"`
	// The catalog's values as this instance has them: the defaults of when it was created, and
	// the enforced values of its last change of chart or values. Set by the server.
	// +optional
	CatalogValues *CatalogValues `json:"catalogValues,omitempty" protobuf:"bytes,16,opt,name=catalogValues"`
	// Set while spec holds a guarded edit that is not deployed.
	// +optional
	HeldEdit *HeldEdit `json:"heldEdit,omitempty" protobuf:"bytes,17,opt,name=heldEdit"`
	// When a restore last proved one of this instance's restore points.
	// +optional
	LastVerifiedTime *metav1.Time `json:"lastVerifiedTime,omitempty" protobuf:"bytes,18,opt,name=lastVerifiedTime"`
}

// LastRestorePoint names a RestorePoint of the instance's namespace.
type LastRestorePoint struct {
	// The RestorePoint's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// When its backup was taken.
	// +required
	TakenAt metav1.Time `json:"takenAt" protobuf:"bytes,2,opt,name=takenAt"`
}

// Health says how an application is now.
// +enum
type Health string

const (
	// HealthHealthy means that each Deployment, StatefulSet and DaemonSet has its replicas available.
	HealthHealthy Health = "Healthy"
	// HealthProgressing means that an install, upgrade, roll-out or restore is under way.
	HealthProgressing Health = "Progressing"
	// HealthDegraded means that a workload has lacked some replicas for 30 seconds, or that a claim in use is being deleted.
	HealthDegraded Health = "Degraded"
	// HealthDown means that a workload that wants replicas has had none available for 30 seconds.
	HealthDown Health = "Down"
	// HealthStopped means that spec.stopped has taken effect.
	HealthStopped Health = "Stopped"
	// HealthUnknown is a placeholder's health, and that of an instance with nothing installed.
	HealthUnknown Health = "Unknown"
)

// FailedPod is a Pod that kept an install or upgrade from succeeding.
type FailedPod struct {
	// The Pod's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The kind and name of the workload, Job or hook that the Pod belongs to.
	// +required
	Owner string `json:"owner" protobuf:"bytes,2,opt,name=owner"`
	// What was wrong with it, with the container and its exit code if it had one.
	// +required
	State string `json:"state" protobuf:"bytes,3,opt,name=state"`
	// The Helm revision that it belongs to.
	// +required
	Revision int32 `json:"revision" protobuf:"varint,4,opt,name=revision"`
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
