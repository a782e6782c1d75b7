package engines

import (
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Expiring is an Engine that deletes each backup after a time.
type Expiring interface {
	// Lifetime says how long the backup of an admitted Operation is kept.
	Lifetime(op *opsv1alpha1.Operation) time.Duration
	// HasOwnLifetime reports whether the parameter ttl sets that time, be it the requester's or the template's.
	HasOwnLifetime(op *opsv1alpha1.Operation) bool
}
