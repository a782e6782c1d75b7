package v1alpha1

// RenewAnnotation renews a schedule's recorded identity. Whoever gives it a new
// value is checked and recorded like a writer of the spec.
const RenewAnnotation = "ops.vworkspace.io/renew"

// More reasons for which an OperationSchedule's Ready condition is False.
const (
	// ReasonRequesterLapsed means that the authorizer no longer accepts the recorded identity, which holds a credential.
	ReasonRequesterLapsed = "RequesterLapsed"
	// ReasonTickFailing means that a tick met an error, and is being tried again.
	ReasonTickFailing = "TickFailing"
	// ReasonTrimFailing means that an Operation past the history limit can't be deleted.
	ReasonTrimFailing = "TrimFailing"
	// ReasonTickOverdue means that a tick's work has been waiting to start for a whole period.
	ReasonTickOverdue = "TickOverdue"
	// ReasonOperationFailed means that the last Operation to finish has failed.
	ReasonOperationFailed = "OperationFailed"
)

// ConditionLastOperationSucceeded says how the last of a schedule's Operations to finish has ended, cancelled ones aside.
// Its reason is that Operation's phase. A schedule lacks it until one has finished.
const ConditionLastOperationSucceeded = "LastOperationSucceeded"
