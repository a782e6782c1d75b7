package velero

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// defaultTTL is Velero's, unless its server is given another.
	defaultTTL = 720 * time.Hour
	// retainedTTL stands for never, which Velero has no word for: it takes a ttl of zero for its default, and
	// adds any other to the time of day. Unlike a pin, a ttl reaches the bucket, and so holds in every cluster.
	retainedTTL = 100 * 365 * day
)

var _ engines.Expiring = Engine{}

// Lifetime implements engines.Expiring.
func (Engine) Lifetime(op *opsv1alpha1.Operation) time.Duration {
	if ttl, isSet := ttlOf(op); isSet {
		return ttl
	}
	return defaultTTL
}

// HasOwnLifetime implements engines.Expiring.
func (Engine) HasOwnLifetime(op *opsv1alpha1.Operation) bool {
	_, isSet := parameterTTL(op)
	return isSet
}

// ttlOf returns the ttl of an Operation's Velero Backup. It reports false if that is left to Velero.
func ttlOf(op *opsv1alpha1.Operation) (ttl time.Duration, isSet bool) {
	if op.Status.Admitted.Retained {
		return retainedTTL, true
	}
	return parameterTTL(op)
}

func parameterTTL(op *opsv1alpha1.Operation) (ttl time.Duration, isSet bool) {
	var p backupParameters
	if err := (engines.Run{Operation: op}).Parameters(&p); err != nil {
		return 0, false
	}
	return parseTTL(p.TTL)
}

// expiryOf returns when Velero will delete a Backup, or nil if it won't. It goes by the date that Velero itself goes by.
func expiryOf(object *storedBackup, takenAt time.Time) *metav1.Time {
	expiry := object.Status.Expiration
	// Velero reads the clock twice, for the start and for the expiry.
	const slack = 365 * day
	if expiry.IsZero() || expiry.Sub(takenAt) > retainedTTL-slack {
		return nil
	}
	return new(expiry.Rfc3339Copy())
}
