package v1alpha1

// RetentionHeldAnnotation keeps the retention of an OperationSchedule or a FleetOperation from deleting anything, whatever its
// value. Backups go on. The server sets it after a restore of its store, which may have brought back a stricter retention.
const RetentionHeldAnnotation = "ops.vworkspace.io/retention-held"

// The reasons of a retention's Events, which are about its OperationSchedule or FleetOperation.
const (
	// ReasonBackupPruned means that no rule keeps a restore point, and its data is being deleted.
	ReasonBackupPruned = "BackupPruned"
	// ReasonPruneFailing means that such a point can't be deleted, and is tried again.
	ReasonPruneFailing = "PruneFailing"
	// ReasonRetentionHeld means that RetentionHeldAnnotation keeps points that no rule does.
	ReasonRetentionHeld = "RetentionHeld"
)
