package validation

import (
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxStoredBytes is far beyond any store, and keeps sums of bytes within 64 bits.
var maxStoredBytes = resource.MustParse("1Ti")

func validateLimits(limits *opsv1alpha1.NamespaceLimits, path *field.Path) field.ErrorList {
	if limits == nil {
		return nil
	}
	var errs field.ErrorList
	if count := limits.UnfinishedOperations; count != nil && *count < 1 {
		errs = append(errs, field.Invalid(path.Child("unfinishedOperations"), *count,
			"must be at least 1; to allow no Operation, leave allowedOperationTemplates empty"))
	}
	if size := limits.StoredBytes; size != nil && !isByteCount(size.DeepCopy()) {
		errs = append(errs, field.Invalid(path.Child("storedBytes"), field.OmitValueType{},
			"must be a whole number of bytes from 0 to 1Ti, such as 64Mi; the suffix m means thousandths"))
	}
	return errs
}

func isByteCount(size resource.Quantity) bool {
	// Cmp would write out a huge exponent in full.
	isInRange := size.Sign() >= 0 && size.AsApproximateFloat64() <= maxStoredBytes.AsApproximateFloat64()
	return isInRange && size.MilliValue()%1000 == 0
}

func validateHistory(history *opsv1alpha1.OperationHistory, path *field.Path) field.ErrorList {
	if history == nil {
		return nil
	}
	errs := append(fieldcheck.Duration(history.KeepAtLeast, path.Child("keepAtLeast"), maxRetention),
		fieldcheck.Duration(history.KeepAtMost, path.Child("keepAtMost"), maxRetention)...)
	if len(errs) == 0 && history.KeepAtMost != "" && history.KeepAtMost.Value() < history.KeepAtLeast.Value() {
		errs = append(errs, field.Invalid(path.Child("keepAtMost"), history.KeepAtMost, "must not be shorter than keepAtLeast"))
	}
	return errs
}
