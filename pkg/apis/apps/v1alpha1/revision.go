package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Revision is one change of an instance's chart or values.
type Revision struct {
	// Counts the instance's changes, from 1.
	// +required
	Number int64 `json:"number" protobuf:"varint,1,opt,name=number"`
	// The chart version.
	// +required
	Version string `json:"version" protobuf:"bytes,2,opt,name=version"`
	// The user who made the change, or who asked for the Operation that made it.
	// It is empty for a spec from before revisions were recorded.
	// +optional
	By string `json:"by,omitempty" protobuf:"bytes,3,opt,name=by"`
	// When the change was made.
	// +required
	At metav1.Time `json:"at" protobuf:"bytes,4,opt,name=at"`
	// What came of it.
	// +required
	Outcome RevisionOutcome `json:"outcome" protobuf:"bytes,5,opt,name=outcome,casttype=RevisionOutcome"`
	// The Operation that made the change, or that guards it.
	// +optional
	Operation string `json:"operation,omitempty" protobuf:"bytes,6,opt,name=operation"`
	// Stands for the chart and the values. Revisions that have the same are equal.
	// +optional
	Digest string `json:"digest,omitempty" protobuf:"bytes,7,opt,name=digest"`
}

// RevisionOutcome says what came of a change.
// +enum
type RevisionOutcome string

const (
	// RevisionPending means that it is waiting, or being deployed.
	RevisionPending RevisionOutcome = "Pending"
	// RevisionDeployed means that it has been deployed. It may have been replaced since.
	RevisionDeployed RevisionOutcome = "Deployed"
	// RevisionFailed means that it could not be deployed.
	RevisionFailed RevisionOutcome = "Failed"
	// RevisionSuperseded means that the next change came before it had ended.
	RevisionSuperseded RevisionOutcome = "Superseded"
)

// UpgradePolicy is the guards around each change of an instance's chart or values.
type UpgradePolicy struct {
	// Runs a Backup first, and changes nothing unless it succeeds. Defaults to false.
	// +optional
	BackupFirst bool `json:"backupFirst,omitempty" protobuf:"varint,1,opt,name=backupFirst"`
	// What a failed change does. RollbackAndRestore implies backupFirst. Rollback if not set.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty" protobuf:"bytes,2,opt,name=onFailure,casttype=FailurePolicy"`
}

// FailurePolicy says what is put back when a change fails.
// +enum
type FailurePolicy string

const (
	// OnFailureRollback puts the release back.
	OnFailureRollback FailurePolicy = "Rollback"
	// OnFailureRollbackAndRestore puts the release back, and then the data from before the change.
	OnFailureRollbackAndRestore FailurePolicy = "RollbackAndRestore"
)

// HeldEdit is a guarded edit that spec holds, and that is not deployed.
type HeldEdit struct {
	// The edit's number in status.revisions. Set by the server.
	// +required
	Revision int64 `json:"revision" protobuf:"varint,1,opt,name=revision"`
	// Who made the edit. Its Upgrade needs this user's rights. Set by the server.
	// +optional
	RequestedBy *RestoreRequester `json:"requestedBy,omitempty" protobuf:"bytes,2,opt,name=requestedBy"`
	// The guards of its Upgrade: the stricter of the policies before and after the edit. Set by the server.
	// +optional
	Policy UpgradePolicy `json:"policy,omitempty" protobuf:"bytes,3,opt,name=policy"`
	// Whether the edit may still be deployed.
	// +optional
	Phase HeldEditPhase `json:"phase,omitempty" protobuf:"bytes,4,opt,name=phase,casttype=HeldEditPhase"`
	// The Upgrade that deploys the edit.
	// +optional
	Operation string `json:"operation,omitempty" protobuf:"bytes,5,opt,name=operation"`
	// Why the edit has failed.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
	// What Flux is given meanwhile.
	// +required
	Released ReleaseInputs `json:"released" protobuf:"bytes,7,opt,name=released"`
	// What the condition Ready would be, if spec held what is released.
	// +optional
	ReleasedReady *metav1.Condition `json:"releasedReady,omitempty" protobuf:"bytes,8,opt,name=releasedReady"`
}

// HeldEditPhase says whether a guarded edit may still be deployed.
// +enum
type HeldEditPhase string

const (
	// HeldEditPending means that its Upgrade has yet to end.
	HeldEditPending HeldEditPhase = "Pending"
	// HeldEditFailed means that nothing is tried until the next edit or retry.
	HeldEditFailed HeldEditPhase = "Failed"
)

// ReleaseInputs is the part of an instance that decides what Helm renders.
type ReleaseInputs struct {
	// As spec.appRef.catalogId, which decides what the integrations stand for.
	// +optional
	CatalogID string `json:"catalogId,omitempty" protobuf:"bytes,1,opt,name=catalogId"`
	// As spec.chart.
	// +optional
	Chart *ChartSpec `json:"chart,omitempty" protobuf:"bytes,2,opt,name=chart"`
	// As spec.values.
	// +optional
	Values *ValuesSpec `json:"values,omitempty" protobuf:"bytes,3,opt,name=values"`
	// As spec.secretValues.
	// +listType=atomic
	// +optional
	SecretValues []SecretValue `json:"secretValues,omitempty" protobuf:"bytes,4,rep,name=secretValues"`
	// As spec.integrations.
	// +optional
	Integrations *Integrations `json:"integrations,omitempty" protobuf:"bytes,5,opt,name=integrations"`
	// As status.catalogValues.enforced.
	// +optional
	Enforced *runtime.RawExtension `json:"enforced,omitempty" protobuf:"bytes,6,opt,name=enforced"`
}

// The reasons of Ready while a guarded edit is held: Unknown while it may still be deployed, and False once it has failed.
const (
	ReasonAwaitingUpgrade = "AwaitingUpgrade"
	ReasonEditFailed      = "EditFailed"
)
