package v1alpha1

// Condition types of an Operation.
const (
	ConditionAccepted  = "Accepted"
	ConditionRunning   = "Running"
	ConditionSucceeded = "Succeeded"
	ConditionFailed    = "Failed"
	ConditionCancelled = "Cancelled"
	ConditionBlocked   = "Blocked"
)

// Reasons of the Blocked condition. Each clears by itself.
const (
	ReasonAwaitingApproval         = "AwaitingApproval"
	ReasonConflictingOperation     = "ConflictingOperation"
	ReasonTargetNotReady           = "TargetNotReady"
	ReasonTargetStopped            = "TargetStopped"
	ReasonDependencyMissing        = "DependencyMissing"
	ReasonOutsideMaintenanceWindow = "OutsideMaintenanceWindow"
	ReasonNamespaceNotGated        = "NamespaceNotGated"
)

// Reasons of the Failed condition that any engine's Operation can have.
const (
	ReasonTargetReplaced   = "TargetReplaced"
	ReasonExternalDeletion = "ExternalDeletion"
)

// ConditionControllersHealthy is the condition type of a Cluster.
const ConditionControllersHealthy = "ControllersHealthy"

// ConditionReady is the condition type of an OperationSchedule.
const ConditionReady = "Ready"

// Reasons of an OperationSchedule's Ready condition. It is True for the first two.
const (
	ReasonScheduled        = "Scheduled"
	ReasonSuspended        = "Suspended"
	ReasonTargetNotFound   = "TargetNotFound"
	ReasonOperationRefused = "OperationRefused"
	ReasonTickMissed       = "TickMissed"
)
