package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// FleetOperation creates one Operation for each instance that it selects. Once, it is a roll-out.
// On a schedule, it is the platform's backup policy or its automatic updates. Its writer needs the
// Operation's rights in all namespaces. Deleting it deletes no backup.
type FleetOperation struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The name holds at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`
	// What to run, where and when.
	// +required
	Spec FleetOperationSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// How the current or last run is going. Written by the server and the controller.
	// +optional
	Status FleetOperationStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// FleetOperationList is a list of fleet operations.
type FleetOperationList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`
	// The fleet operations.
	Items []FleetOperation `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// FleetOperationSpec says what to run, where and when. An edit of anything but suspend, cancel, maxParallel and
// maxFailures clears the approval, and makes the editor the requester.
type FleetOperationSpec struct {
	// The instances to work on, chosen anew for each run. An empty selector takes all in gated namespaces.
	// +optional
	Selector FleetSelector `json:"selector,omitempty" protobuf:"bytes,1,opt,name=selector"`
	// The spec of each Operation.
	// +required
	Operation FleetWork `json:"operation" protobuf:"bytes,2,opt,name=operation"`
	// The stages, in order. The instances that none takes go last.
	// +listType=atomic
	// +optional
	Stages []FleetStage `json:"stages,omitempty" protobuf:"bytes,3,rep,name=stages"`
	// How many Operations may run at once. One that waits for a window or an approval holds no slot. Defaults to 10.
	// +default=10
	// +optional
	MaxParallel *int32 `json:"maxParallel,omitempty" protobuf:"varint,4,opt,name=maxParallel"`
	// How many instances may fail in a run. Past it nothing more starts, and raising it resumes the run. Without it, none
	// may for Upgrade, Migration and Restore, and any number for other types.
	// +optional
	MaxFailures *int32 `json:"maxFailures,omitempty" protobuf:"varint,5,opt,name=maxFailures"`
	// When to run, as a cron expression of five fields, such as "0 2 * * *". Without it there is one run, at once. An
	// instance is skipped while its last Operation from here is unfinished.
	// +optional
	Schedule string `json:"schedule,omitempty" protobuf:"bytes,6,opt,name=schedule"`
	// The IANA time zone of the schedule, and of the retention's days. Defaults to UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty" protobuf:"bytes,7,opt,name=timeZone"`
	// Which of each instance's backups to keep, of those that this FleetOperation took. The others are deleted with their
	// data. Needs the verb delete on operations/backup.
	// +optional
	Retention *Retention `json:"retention,omitempty" protobuf:"bytes,8,opt,name=retention"`
	// Starts nothing more while true, and lets what runs finish. The ticks of that time are not made up. Defaults to
	// false.
	// +optional
	Suspend bool `json:"suspend,omitempty" protobuf:"varint,9,opt,name=suspend"`
	// Set to true to cancel the unfinished Operations, and end the schedule. It can't be set back. Needs the verb cancel
	// on the type's subresource.
	// +optional
	Cancel bool `json:"cancel,omitempty" protobuf:"varint,10,opt,name=cancel"`
	// A second person's approval, which covers every Operation. The approver needs the right in all namespaces. With
	// required, nothing starts without it.
	// +optional
	Approvals *Approvals `json:"approvals,omitempty" protobuf:"bytes,11,opt,name=approvals"`
	// Lets the Operations start outside maintenance windows. Nothing starts until a second person has approved. Defaults
	// to false.
	// +optional
	IgnoreWindows bool `json:"ignoreWindows,omitempty" protobuf:"varint,12,opt,name=ignoreWindows"`
}

// FleetSelector chooses instances. An instance must match each field that is set.
type FleetSelector struct {
	// The labels of the instance's namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty" protobuf:"bytes,1,opt,name=namespaceSelector"`
	// The instance's own labels, which its tenant can change.
	// +optional
	InstanceSelector *metav1.LabelSelector `json:"instanceSelector,omitempty" protobuf:"bytes,2,opt,name=instanceSelector"`
	// The instance's spec.appRef.catalogId.
	// +optional
	CatalogID string `json:"catalogId,omitempty" protobuf:"bytes,3,opt,name=catalogId"`
}

// FleetWork is an Operation's spec without its target.
type FleetWork struct {
	// What to do.
	// +required
	Type OperationType `json:"type" protobuf:"bytes,1,opt,name=type,casttype=OperationType"`
	// What does the work. Defaults to the template's engine. Without a template, a Backup uses velero,
	// and other types the engine that each target's capability annotation names.
	// +optional
	Engine OperationEngine `json:"engine,omitempty" protobuf:"bytes,2,opt,name=engine,casttype=OperationEngine"`
	// The OperationTemplate to follow. Defaults to the built-in one for the type and engine.
	// +optional
	Template string `json:"template,omitempty" protobuf:"bytes,3,opt,name=template"`
	// The template's inputs. A velero Backup's scope is Application.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty" protobuf:"bytes,4,opt,name=parameters"`
	// How long each Operation may run. Defaults to the template's timeout.
	// +optional
	Timeout appsv1alpha1.Duration `json:"timeout,omitempty" protobuf:"bytes,5,opt,name=timeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// How long each Operation may wait to start before it fails. By default it waits without limit.
	// +optional
	WaitTimeout appsv1alpha1.Duration `json:"waitTimeout,omitempty" protobuf:"bytes,6,opt,name=waitTimeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// With required, each Operation waits for an approval: its own, or that of the FleetOperation. No other field can be
	// set.
	// +optional
	Approvals *Approvals `json:"approvals,omitempty" protobuf:"bytes,7,opt,name=approvals"`
	// Only Retain is allowed, since old Operations are pruned. To delete old backups, set spec.retention.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,8,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// Deletes each Operation this many seconds after it has finished, but not before its run has.
	// +optional
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty" protobuf:"varint,9,opt,name=ttlSecondsAfterFinished"`
}

// FleetStage is one step of a run. It takes from the instances that are not skipped, and that no earlier stage has
// taken.
type FleetStage struct {
	// The stage's name, such as canary. Unique in the list.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// Takes only instances whose namespace has these labels.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty" protobuf:"bytes,2,opt,name=namespaceSelector"`
	// Takes only instances with these labels.
	// +optional
	InstanceSelector *metav1.LabelSelector `json:"instanceSelector,omitempty" protobuf:"bytes,3,opt,name=instanceSelector"`
	// Takes at most this many. It can't be set together with percent.
	// +optional
	Count *int32 `json:"count,omitempty" protobuf:"varint,4,opt,name=count"`
	// Takes at most this share, from 1 to 100, of the run's instances that are not skipped, rounded up.
	// +optional
	Percent *int32 `json:"percent,omitempty" protobuf:"varint,5,opt,name=percent"`
	// How long the stage's instances must stay Healthy, once its Operations have finished, before the run goes on. One
	// that doesn't has failed, and its Upgrade is rolled back.
	// +optional
	Soak appsv1alpha1.Duration `json:"soak,omitempty" protobuf:"bytes,6,opt,name=soak,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
}
