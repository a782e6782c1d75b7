package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Execution is the controller's record of a running Operation. It is empty while the work goes forward.
type Execution struct {
	// Set from the moment that the Operation becomes Running until its engine has first reported.
	// +optional
	StartLease *StartLease `json:"startLease,omitempty" protobuf:"bytes,1,opt,name=startLease"`
	// Set once the work has been told to stop. The first cause stays.
	// +optional
	Stop *StopRequest `json:"stop,omitempty" protobuf:"bytes,2,opt,name=stop"`
	// When the engine began to undo its work. From then on spec.timeout no longer applies,
	// and the Operation's children go on even if it is cancelled.
	// +optional
	UndoingSince *metav1.Time `json:"undoingSince,omitempty" protobuf:"bytes,3,opt,name=undoingSince"`
	// Set while a child of the Operation waits for its turn at an engine. That time doesn't count against spec.timeout.
	// +optional
	TimeoutPausedAt *metav1.Time `json:"timeoutPausedAt,omitempty" protobuf:"bytes,4,opt,name=timeoutPausedAt"`
	// The time from which spec.timeout counts, once such a wait has moved it.
	// +optional
	TimeoutCountsFrom *metav1.Time `json:"timeoutCountsFrom,omitempty" protobuf:"bytes,5,opt,name=timeoutCountsFrom"`
}

// StartLease says which controller process may start the work.
type StartLease struct {
	// The random identity of the process.
	// +optional
	Holder string `json:"holder,omitempty" protobuf:"bytes,1,opt,name=holder"`
	// When another process revoked the lease. The work is taken over 30 seconds later,
	// once no request of the former holder can still arrive.
	// +optional
	RevokedAt *metav1.Time `json:"revokedAt,omitempty" protobuf:"bytes,2,opt,name=revokedAt"`
}

// StopRequest says why the work is being stopped.
type StopRequest struct {
	// The phase that the Operation ends in, unless the work ends by itself first: Cancelled or Failed.
	// +required
	Phase OperationPhase `json:"phase" protobuf:"bytes,1,opt,name=phase,casttype=OperationPhase"`
	// The cause in one word, such as CancelRequested or TimedOut.
	// +required
	Reason string `json:"reason" protobuf:"bytes,2,opt,name=reason"`
	// The cause, for people.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,3,opt,name=message"`
	// When the controller saw the cause.
	// +required
	RequestedAt metav1.Time `json:"requestedAt" protobuf:"bytes,4,opt,name=requestedAt"`
}

// StepStatus is one step of work that has several.
type StepStatus struct {
	// The step's name, such as BackingUp.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// Where the step stands.
	// +required
	State StepState `json:"state" protobuf:"bytes,2,opt,name=state,casttype=StepState"`
	// How the step ended, or how undoing it did.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,3,opt,name=message"`
	// When the step began.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty" protobuf:"bytes,4,opt,name=startedAt"`
	// When the step ended, or when undoing it did.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty" protobuf:"bytes,5,opt,name=finishedAt"`
}

// StepState is where one step stands.
// +enum
type StepState string

const (
	// StepPending means that the step has not been reached.
	StepPending StepState = "Pending"
	// StepRunning means that the step is being taken.
	StepRunning StepState = "Running"
	// StepSucceeded means that the step was done.
	StepSucceeded StepState = "Succeeded"
	// StepFailed means that the step could not be done.
	StepFailed StepState = "Failed"
	// StepStopped means that the step was stopped before it was done.
	StepStopped StepState = "Stopped"
	// StepUndoing means that the step is being undone.
	StepUndoing StepState = "Undoing"
	// StepUndone means that the step was undone.
	StepUndone StepState = "Undone"
	// StepUndoFailed means that the step could not be undone.
	StepUndoFailed StepState = "UndoFailed"
)
