package v1alpha1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// OperationStatus reports how the work is going.
type OperationStatus struct {
	// Where the Operation is in its life. It never goes back, and never leaves a final phase.
	// +optional
	Phase OperationPhase `json:"phase,omitempty" protobuf:"bytes,1,opt,name=phase,casttype=OperationPhase"`
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,2,opt,name=observedGeneration"`
	// The details of the phase: Accepted, Running, Succeeded, Failed, Cancelled and Blocked.
	// Blocked says what a pending Operation waits for.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,3,rep,name=conditions"`
	// When the work began.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty" protobuf:"bytes,4,opt,name=startedAt"`
	// When the Operation reached its final phase.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty" protobuf:"bytes,5,opt,name=finishedAt"`
	// How much of the work is done, where the engine can tell.
	// +optional
	Progress *Progress `json:"progress,omitempty" protobuf:"bytes,6,opt,name=progress"`
	// What the work produced, such as backupName. The keys depend on the template.
	// +optional
	Outputs map[string]string `json:"outputs,omitempty" protobuf:"bytes,7,rep,name=outputs"`
	// The object that does the work, such as a Job or a Velero Backup.
	// +optional
	EngineRef *ObjectReference `json:"engineRef,omitempty" protobuf:"bytes,8,opt,name=engineRef"`
	// The object whose Pods hold the logs that the log subresource streams.
	// +optional
	LogsRef *ObjectReference `json:"logsRef,omitempty" protobuf:"bytes,9,opt,name=logsRef"`
	// The ServiceAccount of this namespace that the work runs as, if that account may create
	// child Operations. Set for a workflow whose template names its own account.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty" protobuf:"bytes,10,opt,name=serviceAccountName"`
	// What the engine must remember across a restart of the controller. Its kind and version
	// name its format. The rest is private to the engine, and may change between releases.
	// +optional
	Checkpoint *runtime.RawExtension `json:"checkpoint,omitempty" protobuf:"bytes,11,opt,name=checkpoint"`
	// Who asked for the work; for a child, who asked for its parent. Set by the server on create. Immutable.
	// +optional
	RequestedBy *Requester `json:"requestedBy,omitempty" protobuf:"bytes,12,opt,name=requestedBy"`
	// What was admitted. The controller runs from this alone, so editing the template
	// later changes nothing. Set by the server on create. Immutable.
	// +optional
	Admitted *Admitted `json:"admitted,omitempty" protobuf:"bytes,13,opt,name=admitted"`
	// Whether the work is being started, stopped or undone. Set only while the phase is Running.
	// +optional
	Execution *Execution `json:"execution,omitempty" protobuf:"bytes,14,opt,name=execution"`
	// The steps of work that has several, such as an Upgrade, in order.
	// +optional
	// +listType=map
	// +listMapKey=name
	Steps []StepStatus `json:"steps,omitempty" protobuf:"bytes,15,rep,name=steps"`
	// The UID of the namespace that this object was created in. Set by the server.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty" protobuf:"bytes,16,opt,name=namespaceUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
}

// OperationPhase is a stage of an Operation's life.
// +enum
type OperationPhase string

const (
	// PhasePending means that the work has not begun.
	PhasePending OperationPhase = "Pending"
	// PhaseRunning means that the work has begun and has not yet stopped.
	PhaseRunning OperationPhase = "Running"
	// PhaseSucceeded means that all of the work was done.
	PhaseSucceeded OperationPhase = "Succeeded"
	// PhaseFailed means that some or all of the work was not done.
	PhaseFailed OperationPhase = "Failed"
	// PhaseCancelled means that the work was called off.
	PhaseCancelled OperationPhase = "Cancelled"
)

// Terminal reports whether the phase is a final one.
func (p OperationPhase) Terminal() bool {
	return p == PhaseSucceeded || p == PhaseFailed || p == PhaseCancelled
}

// Progress counts units of work, such as items or steps.
type Progress struct {
	// The units that are done.
	// +required
	Completed int64 `json:"completed" protobuf:"varint,1,opt,name=completed"`
	// All units known so far.
	// +required
	Total int64 `json:"total" protobuf:"varint,2,opt,name=total"`
}

// ObjectReference names an object of an engine.
type ObjectReference struct {
	// The object's kind.
	// +required
	Kind string `json:"kind" protobuf:"bytes,1,opt,name=kind"`
	// The object's name.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// The object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,3,opt,name=namespace"`
}

// Requester is an authenticated user.
type Requester struct {
	// The user's name.
	// +required
	Username string `json:"username" protobuf:"bytes,1,opt,name=username"`
	// The user's UID, if the authenticator gave one.
	// +optional
	UID string `json:"uid,omitempty" protobuf:"bytes,2,opt,name=uid"`
	// The user's groups at the time of the request.
	// +listType=atomic
	// +optional
	Groups []string `json:"groups,omitempty" protobuf:"bytes,3,rep,name=groups"`
	// What else the authenticator said about the user.
	// +optional
	Extra map[string]ExtraValue `json:"extra,omitempty" protobuf:"bytes,4,rep,name=extra"`
}

// ExtraValue is the values of one key of a Requester's Extra.
// +protobuf.nullable=true
// +protobuf.options.(gogoproto.goproto_stringer)=false
// +listType=atomic
type ExtraValue []string

// String returns the values in brackets. The generated protobuf code needs it.
func (v ExtraValue) String() string {
	return fmt.Sprint([]string(v))
}

// Admitted is the request as the server resolved it.
type Admitted struct {
	// The target's UID. If the instance is deleted and created again, the Operation fails with TargetReplaced.
	// +required
	TargetUID types.UID `json:"targetUID" protobuf:"bytes,1,opt,name=targetUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// The requester's parameters merged with the template's fixed ones, with each alias under its main key.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty" protobuf:"bytes,2,opt,name=parameters"`
	// How long the work may run.
	// +required
	Timeout appsv1alpha1.Duration `json:"timeout" protobuf:"bytes,3,opt,name=timeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// Whether the template forbids other Operations on the target while this one runs.
	// +optional
	Exclusive bool `json:"exclusive,omitempty" protobuf:"varint,4,opt,name=exclusive"`
	// Whether the Operation, its template or the namespace's policy required an approval.
	// +optional
	RequiresApproval bool `json:"requiresApproval,omitempty" protobuf:"varint,5,opt,name=requiresApproval"`
	// Whether the work reads or writes the whole namespace, and so waits for Operations on other instances too.
	// +optional
	WholeNamespace bool `json:"wholeNamespace,omitempty" protobuf:"varint,6,opt,name=wholeNamespace"`
	// What the engine looked up to authorize the request, such as where a backup came from.
	// The work starts only if these facts still hold.
	// +optional
	Facts map[string]string `json:"facts,omitempty" protobuf:"bytes,7,rep,name=facts"`
	// Set if the Operation, or its parent, belongs to a FleetOperation. To change or delete it then needs the right in all
	// namespaces.
	// +optional
	Fleet *AdmittedFleet `json:"fleet,omitempty" protobuf:"bytes,8,opt,name=fleet"`
	// Whether a retention decides how long this Backup's data stays, so that the engine must not let it expire.
	// +optional
	Retained bool `json:"retained,omitempty" protobuf:"varint,9,opt,name=retained"`
}

// AdmittedFleet is the FleetOperation that an Operation belongs to.
type AdmittedFleet struct {
	// The FleetOperation's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The FleetOperation's UID.
	// +required
	UID types.UID `json:"uid" protobuf:"bytes,2,opt,name=uid,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// Whether the Operation may start outside maintenance windows.
	// +optional
	IgnoreWindows bool `json:"ignoreWindows,omitempty" protobuf:"varint,3,opt,name=ignoreWindows"`
}
