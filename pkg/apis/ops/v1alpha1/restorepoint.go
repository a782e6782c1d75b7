package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +genclient:method=GetManifest,verb=get,subresource=manifest,result=RestorePointManifest
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// RestorePoint stands for one stored backup of one instance. The controller keeps these in step with
// what the engines hold, so they outlive their Operations, and go when the backup goes.
type RestorePoint struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// Whether the backup is kept, and whether it may be deleted.
	// +optional
	Spec RestorePointSpec `json:"spec,omitempty" protobuf:"bytes,2,opt,name=spec"`
	// Where the backup is from, and what it holds. Written by the controller.
	// +optional
	Status RestorePointStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// RestorePointList is a list of restore points.
type RestorePointList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The restore points.
	Items []RestorePoint `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// RestorePointSpec says what may become of a backup.
type RestorePointSpec struct {
	// Keeps the backup whatever its expiry, a retention or its Operation's deletion says.
	// Refused where the engine's expiry can't be extended. Defaults to false.
	// +optional
	Pinned bool `json:"pinned,omitempty" protobuf:"varint,1,opt,name=pinned"`
	// Deleting a RestorePoint needs Delete here, and deletes the stored data. Setting it needs delete
	// on operations/backup. A namespace's deletion never asks an engine to delete data. Defaults to Retain.
	// +default="Retain"
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,2,opt,name=deletionPolicy,casttype=DeletionPolicy"`
}

// RestorePointStatus describes a backup.
type RestorePointStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// Restorable says whether the backup can be restored now, and Verified whether a restore has proved it. Each gives the reason when not.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// Where the backup is from.
	// +optional
	Source RestorePointSource `json:"source,omitempty" protobuf:"bytes,3,opt,name=source"`
	// The engine that holds the backup.
	// +optional
	Engine OperationEngine `json:"engine,omitempty" protobuf:"bytes,4,opt,name=engine,casttype=OperationEngine"`
	// The engine's object that stands for the backup.
	// +optional
	EngineRef *ObjectReference `json:"engineRef,omitempty" protobuf:"bytes,5,opt,name=engineRef"`
	// When the backup was begun.
	// +optional
	TakenAt *metav1.Time `json:"takenAt,omitempty" protobuf:"bytes,6,opt,name=takenAt"`
	// When the engine will delete the backup. Unset if it won't.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty" protobuf:"bytes,7,opt,name=expiresAt"`
	// The sum of the volumes' sizeBytes.
	// +optional
	SizeBytes int64 `json:"sizeBytes,omitempty" protobuf:"varint,8,opt,name=sizeBytes"`
	// The claims whose data the backup holds.
	// +listType=atomic
	// +optional
	Volumes []RestorePointVolume `json:"volumes,omitempty" protobuf:"bytes,9,rep,name=volumes"`
	// The chart that was running, and so wrote the data. Unset for a placeholder.
	// +optional
	Chart *RestorePointChart `json:"chart,omitempty" protobuf:"bytes,10,opt,name=chart"`
	// The images of the application's workloads.
	// +listType=atomic
	// +optional
	Images []string `json:"images,omitempty" protobuf:"bytes,11,rep,name=images"`
	// How the application was paused for the backup.
	// +optional
	Consistency Consistency `json:"consistency,omitempty" protobuf:"bytes,12,opt,name=consistency,casttype=Consistency"`
	// Whether the backup survives the loss of the storage system.
	// +optional
	Offsite bool `json:"offsite" protobuf:"varint,13,opt,name=offsite"`
	// Whether the backup holds the whole application, or only volumes.
	// +optional
	Contents RestorePointContents `json:"contents,omitempty" protobuf:"bytes,14,opt,name=contents,casttype=RestorePointContents"`
	// The backup's Secrets that this namespace now has other data in, or lacks.
	// +listType=atomic
	// +optional
	ChangedSecrets []string `json:"changedSecrets,omitempty" protobuf:"bytes,15,rep,name=changedSecrets"`
	// The UID of the namespace that this object was created in. Set by the server.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty" protobuf:"bytes,16,opt,name=namespaceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
}

// RestorePointSource says where a backup was taken.
type RestorePointSource struct {
	// The cluster's spec.clusterId, if it had one.
	// +optional
	ClusterID string `json:"clusterId,omitempty" protobuf:"bytes,1,opt,name=clusterId"`
	// The namespace's name.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,2,opt,name=namespace"`
	// The namespace's UID, which tells it from a later one of the same name.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty" protobuf:"bytes,3,opt,name=namespaceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The ApplicationInstance's name.
	// +optional
	Instance string `json:"instance,omitempty" protobuf:"bytes,4,opt,name=instance"`
	// The name of the Backup Operation, which may be gone.
	// +optional
	Operation string `json:"operation,omitempty" protobuf:"bytes,5,opt,name=operation"`
	// That Operation's UID, which the engine's objects have in the label ops.vworkspace.io/operation.
	// +optional
	OperationUID types.UID `json:"operationUID,omitempty" protobuf:"bytes,6,opt,name=operationUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The instance's UID, which tells it from a later one of the same name.
	// +optional
	InstanceUID types.UID `json:"instanceUID,omitempty" protobuf:"bytes,7,opt,name=instanceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The UID of the OperationSchedule that took the backup, if one did.
	// +optional
	ScheduleUID types.UID `json:"scheduleUID,omitempty" protobuf:"bytes,8,opt,name=scheduleUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The name of the FleetOperation that took the backup, if one did. To change or delete the point then needs the right
	// in all namespaces.
	// +optional
	FleetOperation string `json:"fleetOperation,omitempty" protobuf:"bytes,9,opt,name=fleetOperation"`
	// That FleetOperation's UID.
	// +optional
	FleetOperationUID types.UID `json:"fleetOperationUID,omitempty" protobuf:"bytes,10,opt,name=fleetOperationUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
}

// RestorePointVolume is one claim in a backup.
type RestorePointVolume struct {
	// The claim's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The size of its files, or of the volume where the engine doesn't look inside.
	// +optional
	SizeBytes int64 `json:"sizeBytes,omitempty" protobuf:"varint,2,opt,name=sizeBytes"`
	// The StorageClass that it had.
	// +optional
	StorageClassName string `json:"storageClassName,omitempty" protobuf:"bytes,3,opt,name=storageClassName"`
}

// RestorePointChart is the chart and the release that a backup is of.
type RestorePointChart struct {
	// The chart's name.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,1,opt,name=name"`
	// The chart's version.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,2,opt,name=version"`
	// The release's name, which the claims' names follow from.
	// +optional
	Release string `json:"release,omitempty" protobuf:"bytes,3,opt,name=release"`
}

// Consistency says how an application was paused for a backup.
// +enum
type Consistency string

const (
	// ConsistencyCrash means that it was not paused. Each volume is as after a power cut, at best, and each of another moment.
	ConsistencyCrash Consistency = "Crash"
	// ConsistencyHooks means that the catalog's beforeBackup hooks had run.
	ConsistencyHooks Consistency = "Hooks"
	// ConsistencyStopped means that its workloads were stopped.
	ConsistencyStopped Consistency = "Stopped"
)

// RestorePointContents says how much of an application a backup holds.
// +enum
type RestorePointContents string

const (
	// ContentsApplication is the volumes, with the instance's manifest, schedules, values and Secrets.
	ContentsApplication RestorePointContents = "Application"
	// ContentsVolumes is the data of status.volumes, and no more.
	ContentsVolumes RestorePointContents = "Volumes"
)

// Condition types of a RestorePoint.
const (
	ConditionRestorable = "Restorable"
	ConditionVerified   = "Verified"
)

// RecoversAnnotation lists, on a namespace, the UIDs of former namespaces of that name, comma-separated. It gets their restore points.
const RecoversAnnotation = "ops.vworkspace.io/recovers"

// RestoreFromLabel holds the UID of the instance whose spec.restoreFrom a Restore was created for. Only the controller may set it.
const RestoreFromLabel = "ops.vworkspace.io/restore-from"
