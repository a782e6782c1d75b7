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
)
