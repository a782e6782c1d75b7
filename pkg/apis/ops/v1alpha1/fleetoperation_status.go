package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FleetOperationStatus reports on the current run, or else the last.
type FleetOperationStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// The details of the phase: Running, Blocked, Succeeded, Failed and Cancelled. Blocked says why nothing starts.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// Where the run is. With a schedule, each tick brings it back to Running.
	// +optional
	Phase FleetPhase `json:"phase,omitempty" protobuf:"bytes,3,opt,name=phase,casttype=FleetPhase"`
	// The stage that the run is in. That of the instances which no stage takes is called rest.
	// +optional
	Stage string `json:"stage,omitempty" protobuf:"bytes,4,opt,name=stage"`
	// How many of the run's instances are in each state.
	// +optional
	Counts FleetCounts `json:"counts,omitempty" protobuf:"bytes,5,opt,name=counts"`
	// The first 50 instances that have failed.
	// +listType=atomic
	// +optional
	Failures []FleetInstance `json:"failures,omitempty" protobuf:"bytes,6,rep,name=failures"`
	// The first 50 instances that are skipped.
	// +listType=atomic
	// +optional
	Skips []FleetInstance `json:"skips,omitempty" protobuf:"bytes,7,rep,name=skips"`
	// The run, once one has begun.
	// +optional
	Run *FleetRun `json:"run,omitempty" protobuf:"bytes,8,opt,name=run"`
	// The last tick for which a run was begun.
	// +optional
	LastScheduleTime *metav1.Time `json:"lastScheduleTime,omitempty" protobuf:"bytes,9,opt,name=lastScheduleTime"`
	// The next tick. It lies in the past while it waits for the run, and is unset while suspended.
	// +optional
	NextScheduleTime *metav1.Time `json:"nextScheduleTime,omitempty" protobuf:"bytes,10,opt,name=nextScheduleTime"`
	// The last 20 chart versions whose failure has halted a run for good. Later runs skip them. An edit of spec.operation
	// clears the list.
	// +listType=atomic
	// +optional
	FailedVersions []FleetVersion `json:"failedVersions,omitempty" protobuf:"bytes,11,rep,name=failedVersions"`
	// Who last wrote the request. Set by the server.
	// +optional
	RequestedBy *Requester `json:"requestedBy,omitempty" protobuf:"bytes,12,opt,name=requestedBy"`
	// The rights that the requester held at that write. The Operations rest on these, so they go on when the requester has
	// left. Set by the server.
	// +listType=atomic
	// +optional
	Grants []Grant `json:"grants,omitempty" protobuf:"bytes,13,rep,name=grants"`
}

// FleetPhase is where a FleetOperation's run is.
// +enum
type FleetPhase string

const (
	// FleetPending means that no run has begun.
	FleetPending FleetPhase = "Pending"
	// FleetRunning means that a run is under way.
	FleetRunning FleetPhase = "Running"
	// FleetHalted means that more than maxFailures instances have failed, and that nothing more starts.
	FleetHalted FleetPhase = "Halted"
	// FleetSucceeded means that the run has ended, and that no instance has failed.
	FleetSucceeded FleetPhase = "Succeeded"
	// FleetFailed means that the run has ended, and that an instance has failed.
	FleetFailed FleetPhase = "Failed"
	// FleetCancelled means that the FleetOperation was called off.
	FleetCancelled FleetPhase = "Cancelled"
)

// Unfinished reports whether a run has begun and has not ended.
func (p FleetPhase) Unfinished() bool {
	return p == FleetRunning || p == FleetHalted
}

// FleetRun is one pass over the selected instances.
type FleetRun struct {
	// Counts the runs, from 1. Each Operation has it in the annotation ops.vworkspace.io/fleet-run.
	// +required
	Number int64 `json:"number" protobuf:"varint,1,opt,name=number"`
	// When the run began. An instance that is created later waits for the next run.
	// +required
	StartedAt metav1.Time `json:"startedAt" protobuf:"bytes,2,opt,name=startedAt"`
	// When the run ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty" protobuf:"bytes,3,opt,name=finishedAt"`
	// When the current stage's soak began. Set only during a soak.
	// +optional
	SoakingSince *metav1.Time `json:"soakingSince,omitempty" protobuf:"bytes,4,opt,name=soakingSince"`
	// A hash of spec.operation as the run began with it.
	// +optional
	WorkHash string `json:"workHash,omitempty" protobuf:"bytes,5,opt,name=workHash"`
}

// FleetCounts counts a run's instances. The total is the sum of the others.
type FleetCounts struct {
	// The selected instances.
	// +optional
	Total int32 `json:"total" protobuf:"varint,1,opt,name=total"`
	// Those whose Operation is pending, or is yet to be created.
	// +optional
	Waiting int32 `json:"waiting" protobuf:"varint,2,opt,name=waiting"`
	// Those whose Operation is running.
	// +optional
	Running int32 `json:"running" protobuf:"varint,3,opt,name=running"`
	// Those whose Operation has succeeded.
	// +optional
	Succeeded int32 `json:"succeeded" protobuf:"varint,4,opt,name=succeeded"`
	// Those whose Operation was refused or has failed, or that didn't stay Healthy during a soak.
	// +optional
	Failed int32 `json:"failed" protobuf:"varint,5,opt,name=failed"`
	// Those that the run leaves alone.
	// +optional
	Skipped int32 `json:"skipped" protobuf:"varint,6,opt,name=skipped"`
}

// FleetInstance is an instance that has failed or is skipped.
type FleetInstance struct {
	// The instance's namespace.
	// +required
	Namespace string `json:"namespace" protobuf:"bytes,1,opt,name=namespace"`
	// The instance's name.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// The cause in one word.
	// +required
	Reason string `json:"reason" protobuf:"bytes,3,opt,name=reason"`
	// The cause, for people.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,4,opt,name=message"`
	// The name of its Operation, if it has one.
	// +optional
	Operation string `json:"operation,omitempty" protobuf:"bytes,5,opt,name=operation"`
}

// FleetVersion is a version of one application.
type FleetVersion struct {
	// The application's catalogId.
	// +required
	CatalogID string `json:"catalogId" protobuf:"bytes,1,opt,name=catalogId"`
	// The chart's version.
	// +required
	Version string `json:"version" protobuf:"bytes,2,opt,name=version"`
}

// Grant is one right, in the terms of RBAC.
type Grant struct {
	// The verb.
	// +required
	Verb string `json:"verb" protobuf:"bytes,1,opt,name=verb"`
	// The resource's API group.
	// +optional
	Group string `json:"group,omitempty" protobuf:"bytes,2,opt,name=group"`
	// The resource.
	// +required
	Resource string `json:"resource" protobuf:"bytes,3,opt,name=resource"`
	// The subresource, if any.
	// +optional
	Subresource string `json:"subresource,omitempty" protobuf:"bytes,4,opt,name=subresource"`
	// The object's name. If it is empty, all.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,5,opt,name=name"`
	// The namespace. If it is empty, all.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,6,opt,name=namespace"`
}
