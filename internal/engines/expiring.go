package engines

import (
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Expiring is an Engine that deletes each backup after a time.
type Expiring interface {
	// Lifetime says how long the backup of an admitted Operation is kept.
	Lifetime(op *opsv1alpha1.Operation) time.Duration
}
