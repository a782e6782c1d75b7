package velero

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// validateInPlace refuses what would restore more than volumes, which could not be undone, or less.
func (p restoreParameters) validateInPlace() field.ErrorList {
	var errs field.ErrorList
	for _, parameter := range []struct {
		key string
		set bool
	}{
		{"scope", p.Scope == scopeNamespace}, {"restorePVs", isFalse(p.RestorePVs)},
		{"existingResourcePolicy", p.ExistingResourcePolicy == policyUpdate},
		{"includedResources", len(p.Included) > 0}, {"excludedResources", len(p.Excluded) > 0},
	} {
		if p.InPlace && parameter.set {
			errs = append(errs, field.Forbidden(engines.ParametersPath(parameter.key),
				"inPlace restores the target's volumes and nothing else; "+
					"restore objects with another Restore that sets restorePVs to false"))
		}
	}
	return errs
}
