package v1alpha1

import "strings"

// Labels on Operations and on the objects that their engines create.
const (
	// OperationLabel holds the UID of the Operation that an engine's object belongs to.
	OperationLabel = "ops.vworkspace.io/operation"
	// ParentOperationLabel holds the UID of the Operation that this one is a step of.
	ParentOperationLabel = "ops.vworkspace.io/parent-operation"
	// ScheduleLabel holds the UID of the OperationSchedule that created an Operation.
	ScheduleLabel = "ops.vworkspace.io/schedule"
	// EditLabel holds the UID of the instance whose guarded edit an Upgrade deploys.
	EditLabel = "ops.vworkspace.io/edit-of"
	// ExcludeFromBackupLabel keeps an object out of Velero's backups, from which it would run again.
	ExcludeFromBackupLabel = "velero.io/exclude-from-backup"
)

// ScheduledAtAnnotation holds the tick that an Operation was created for, in RFC 3339.
const ScheduledAtAnnotation = "ops.vworkspace.io/scheduled-at"

// AllowedTypesAnnotation lists the only types that may run in the namespace that it is on, comma-separated.
const AllowedTypesAnnotation = "ops.vworkspace.io/allowed-types"

// ImportedAnnotation marks a finished Operation that was loaded as history, and holds the time, in
// RFC 3339, at which it was first created. Creating one needs the verb import on operations, cluster-wide.
const ImportedAnnotation = "ops.vworkspace.io/imported"

// Finalizer holds an Operation until its engine has stopped.
const Finalizer = "ops.vworkspace.io/finalizer"

// RunnerServiceAccount runs Jobs and Workflows that name no account of their own.
const RunnerServiceAccount = "vworkspace-operation-runner"

// Subresource returns the name under which RBAC rules grant this type, as in operations/backup.
func (t OperationType) Subresource() string {
	return strings.ToLower(string(t))
}

// CapabilityAnnotation returns the annotation in which an instance lists its engines for this type.
func (t OperationType) CapabilityAnnotation() string {
	return GroupName + "/" + t.Subresource()
}
