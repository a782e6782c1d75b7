package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// +genclient
// +genclient:method=GetPlan,verb=get,subresource=plan,result=OperationPlan
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Operation asks for one piece of work on an ApplicationInstance: a backup, a
// restore, an upgrade, a migration, a command or a runbook. It runs at most once.
// Beside the right on operations, a write needs the same right on the type's RBAC
// subresource, such as operations/backup.
type Operation struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The server adds a label with the target's name.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The work to do. Immutable, but for approvals, cancel, deletionPolicy and ttlSecondsAfterFinished.
	// +required
	Spec OperationSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// How the work is going. Written by the server and the controller.
	// +optional
	Status OperationStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationList is a list of operations.
type OperationList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The operations.
	Items []Operation `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// OperationSpec describes one piece of work.
type OperationSpec struct {
	// The instance to work on, which must exist in this namespace. It must list the engine in
	// its annotation ops.vworkspace.io/<type in lower case>. Immutable.
	// +required
	TargetRef TargetReference `json:"targetRef" protobuf:"bytes,1,opt,name=targetRef"`
	// What to do. Immutable.
	// +required
	Type OperationType `json:"type" protobuf:"bytes,2,opt,name=type,casttype=OperationType"`
	// What does the work. Defaults to the template's engine, or to the target's
	// capability annotation when that names one engine. Immutable.
	// +optional
	Engine OperationEngine `json:"engine,omitempty" protobuf:"bytes,3,opt,name=engine,casttype=OperationEngine"`
	// The OperationTemplate to follow. Defaults to the built-in one for the type and
	// engine, such as backup.velero. Immutable.
	// +optional
	Template string `json:"template,omitempty" protobuf:"bytes,4,opt,name=template"`
	// The template's inputs, checked against its inputSchema; unknown keys are refused.
	// At most 256 KiB, nested at most 64 deep. Immutable.
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty" protobuf:"bytes,5,opt,name=parameters"`
	// How long the work may run, such as 30m, before it is stopped and fails.
	// Defaults to the template's timeout. Immutable.
	// +optional
	Timeout appsv1alpha1.Duration `json:"timeout,omitempty" protobuf:"bytes,6,opt,name=timeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// How long the Operation may wait to start before it fails. By default it waits
	// without limit. Immutable.
	// +optional
	WaitTimeout appsv1alpha1.Duration `json:"waitTimeout,omitempty" protobuf:"bytes,7,opt,name=waitTimeout,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// A second person's approval, where this Operation, its template or the namespace's policy requires one.
	// +optional
	Approvals *Approvals `json:"approvals,omitempty" protobuf:"bytes,8,opt,name=approvals"`
	// Set to true to stop the Operation. It stays Running until its engine has stopped.
	// It can't be set back. Needs the verb cancel on the type's subresource.
	// +optional
	Cancel *bool `json:"cancel,omitempty" protobuf:"varint,9,opt,name=cancel"`
	// Whether deleting a Backup Operation deletes what it stored. Defaults to Retain.
	// Setting Delete needs the verb delete on the type's subresource.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,10,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// Deletes the Operation this many seconds after it has finished. By default it is
	// kept. Needs the verb delete on the type's subresource.
	// +optional
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty" protobuf:"varint,11,opt,name=ttlSecondsAfterFinished"`
}

// TargetReference names an ApplicationInstance in the Operation's namespace.
type TargetReference struct {
	// The target's API version. Defaults to apps.vworkspace.io/v1alpha1, the only one allowed.
	// +default="apps.vworkspace.io/v1alpha1"
	// +optional
	APIVersion string `json:"apiVersion,omitempty" protobuf:"bytes,1,opt,name=apiVersion"`
	// The target's kind. Defaults to ApplicationInstance, the only one allowed.
	// +default="ApplicationInstance"
	// +optional
	Kind string `json:"kind,omitempty" protobuf:"bytes,2,opt,name=kind"`
	// The instance's name.
	// +required
	Name string `json:"name" protobuf:"bytes,3,opt,name=name"`
}

// OperationType is a kind of work.
// +enum
type OperationType string

const (
	// TypeBackup stores a copy of the application's data.
	TypeBackup OperationType = "Backup"
	// TypeRestore brings stored data back.
	TypeRestore OperationType = "Restore"
	// TypeUpgrade changes the chart's version or values.
	TypeUpgrade OperationType = "Upgrade"
	// TypeMigration changes the application's data or schema.
	TypeMigration OperationType = "Migration"
	// TypeRunCommand runs one container to its end.
	TypeRunCommand OperationType = "RunCommand"
	// TypeRunbook runs a procedure of several steps.
	TypeRunbook OperationType = "Runbook"
)

// OperationEngine is a system that does an Operation's work.
// +enum
type OperationEngine string

const (
	// EngineVelero backs up and restores with Velero.
	EngineVelero OperationEngine = "velero"
	// EngineWorkflow runs an Argo Workflow from a template.
	EngineWorkflow OperationEngine = "workflow"
	// EngineJob runs a Kubernetes Job.
	EngineJob OperationEngine = "job"
	// EngineHelm upgrades the release through Flux.
	EngineHelm OperationEngine = "helm"
	// EngineHelmHookJob runs a hook Job of the installed release.
	EngineHelmHookJob OperationEngine = "helmHookJob"
	// EngineVolSync copies a volume to or from a restic repository with VolSync.
	EngineVolSync OperationEngine = "volsync"
	// EngineSnapshot takes and restores CSI volume snapshots.
	EngineSnapshot OperationEngine = "snapshot"
)

// DeletionPolicy says what becomes of a backup when its Operation is deleted.
// +enum
type DeletionPolicy string

const (
	// DeletionPolicyRetain keeps the backup.
	DeletionPolicyRetain DeletionPolicy = "Retain"
	// DeletionPolicyDelete deletes the backup, unless the namespace is being deleted.
	DeletionPolicyDelete DeletionPolicy = "Delete"
)

// Approvals records a second person's decision.
type Approvals struct {
	// Makes the Operation wait for approval even where no template or policy does.
	// It can't be unset. Defaults to false.
	// +optional
	Required *bool `json:"required,omitempty" protobuf:"varint,1,opt,name=required"`
	// The approver's decision. It can't be given on create, by the requester, or twice.
	// Needs the verb approve on the type's subresource.
	// +optional
	Decision ApprovalDecision `json:"decision,omitempty" protobuf:"bytes,2,opt,name=decision,casttype=ApprovalDecision"`
	// A token signed by the control plane, vws1.<body>.<mac>, that approves the Operation in
	// place of a decision. Accepted when the server has --approval-claim-secret-file.
	// +optional
	Claim string `json:"claim,omitempty" protobuf:"bytes,3,opt,name=claim"`
	// Who decided. Set by the server; what a client sends is ignored.
	// +optional
	ApprovedBy string `json:"approvedBy,omitempty" protobuf:"bytes,4,opt,name=approvedBy"`
	// When the decision was made. Set by the server; what a client sends is ignored.
	// +optional
	ApprovedAt *metav1.Time `json:"approvedAt,omitempty" protobuf:"bytes,5,opt,name=approvedAt"`
}

// ApprovalDecision is an approver's answer.
// +enum
type ApprovalDecision string

const (
	// DecisionApproved lets the Operation start.
	DecisionApproved ApprovalDecision = "Approved"
	// DecisionDenied cancels the Operation.
	DecisionDenied ApprovalDecision = "Denied"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationLogOptions is the query of an Operation's log subresource.
type OperationLogOptions struct {
	metav1.TypeMeta `json:",inline"`

	// Keeps the stream open until the Operation has finished. Defaults to false.
	// +optional
	Follow bool `json:"follow,omitempty" protobuf:"varint,1,opt,name=follow"`
	// Shows only this many lines from the end of each container's log. By default all are shown.
	// +optional
	TailLines *int64 `json:"tailLines,omitempty" protobuf:"varint,2,opt,name=tailLines"`
}
