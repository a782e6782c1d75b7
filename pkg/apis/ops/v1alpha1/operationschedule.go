package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationSchedule creates an Operation at set times, such as a nightly Backup.
// Whoever writes its spec is checked as if creating that Operation, and becomes
// the requester of each one. Deleting a schedule deletes no Operation and no backup.
type OperationSchedule struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The name holds at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// What to run, and when.
	// +required
	Spec OperationScheduleSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// What has run, and what is next. Written by the server and the controller.
	// +optional
	Status OperationScheduleStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationScheduleList is a list of operation schedules.
type OperationScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The operation schedules.
	Items []OperationSchedule `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// OperationScheduleSpec says what to run, and when.
type OperationScheduleSpec struct {
	// When to run, as a cron expression of five fields, such as "0 2 * * *". A tick waits
	// while the last Operation is unfinished, and of several missed ticks only the last runs.
	// +required
	Schedule string `json:"schedule" protobuf:"bytes,1,opt,name=schedule"`
	// The IANA time zone of the schedule, such as Europe/Berlin. Defaults to UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty" protobuf:"bytes,2,opt,name=timeZone"`
	// The spec of each Operation. It can't carry a decision, a claim or cancel.
	// +required
	Operation OperationSpec `json:"operation" protobuf:"bytes,3,opt,name=operation"`
	// Creates no Operations while true; the ticks of that time are not made up. Defaults to false.
	// +optional
	Suspend bool `json:"suspend,omitempty" protobuf:"varint,4,opt,name=suspend"`
	// How many seconds late a tick may still run. By default there is no limit.
	// +optional
	StartingDeadlineSeconds *int64 `json:"startingDeadlineSeconds,omitempty" protobuf:"varint,5,opt,name=startingDeadlineSeconds"`
	// How many succeeded Operations to keep. With operation.deletionPolicy Delete, older backups
	// are deleted too, but never the newest good one. Defaults to 3.
	// +default=3
	// +optional
	SuccessfulHistoryLimit *int32 `json:"successfulHistoryLimit,omitempty" protobuf:"varint,6,opt,name=successfulHistoryLimit"`
	// How many failed or cancelled Operations to keep. Defaults to 1.
	// +default=1
	// +optional
	FailedHistoryLimit *int32 `json:"failedHistoryLimit,omitempty" protobuf:"varint,7,opt,name=failedHistoryLimit"`
	// Which of the backups that this schedule took to keep. The others are deleted with their data. Needs the verb delete
	// on operations/backup.
	// +optional
	Retention *Retention `json:"retention,omitempty" protobuf:"bytes,8,opt,name=retention"`
}

// OperationScheduleStatus reports what has run, and what is next.
type OperationScheduleStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// Ready says whether the schedule is creating its Operations and, if not, why.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// The last tick for which an Operation was created.
	// +optional
	LastScheduleTime *metav1.Time `json:"lastScheduleTime,omitempty" protobuf:"bytes,3,opt,name=lastScheduleTime"`
	// When one of its Operations last succeeded.
	// +optional
	LastSuccessfulTime *metav1.Time `json:"lastSuccessfulTime,omitempty" protobuf:"bytes,4,opt,name=lastSuccessfulTime"`
	// The next tick. It lies in the past while it waits for the last Operation, and is unset while suspended.
	// +optional
	NextScheduleTime *metav1.Time `json:"nextScheduleTime,omitempty" protobuf:"bytes,5,opt,name=nextScheduleTime"`
	// Who last wrote the spec, suspend aside. Each Operation needs this user's rights, with
	// the groups recorded here. Set by the server.
	// +optional
	RequestedBy *Requester `json:"requestedBy,omitempty" protobuf:"bytes,6,opt,name=requestedBy"`
	// The UID of the namespace that this object was created in. Set by the server.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty" protobuf:"bytes,7,opt,name=namespaceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
}
