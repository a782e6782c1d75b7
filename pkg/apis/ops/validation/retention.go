package validation

import (
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxRetentionCount = 1000
	// maxRetentionYears stays well within the lifetime that an engine gives a retained backup.
	maxRetentionYears = 50
)

// validateRetention checks spec.retention, which may be nil, and that it suits spec.operation.
// Whether the engine and the parameters allow a retention depends on the template, and is for admission to judge.
func validateRetention(retention *opsv1alpha1.Retention, operationType opsv1alpha1.OperationType, deletion opsv1alpha1.DeletionPolicy,
) field.ErrorList {
	if retention == nil {
		return nil
	}
	path := specPath.Child("retention")
	if operationType != opsv1alpha1.TypeBackup {
		return field.ErrorList{field.Forbidden(path, "only Backups leave restore points to keep; remove it")}
	}
	var errs field.ErrorList
	if *retention == (opsv1alpha1.Retention{}) {
		errs = append(errs, field.Required(path, "set at least one of last, hourly, daily, weekly, monthly and yearly"))
	}
	for _, rule := range []struct {
		name        string
		count, most int32
	}{
		{"last", retention.Last, maxRetentionCount},
		{"hourly", retention.Hourly, maxRetentionCount},
		{"daily", retention.Daily, maxRetentionCount},
		{"weekly", retention.Weekly, maxRetentionCount},
		{"monthly", retention.Monthly, maxRetentionCount},
		{"yearly", retention.Yearly, maxRetentionYears},
	} {
		if rule.count < 0 || rule.count > rule.most {
			errs = append(errs, field.Invalid(path.Child(rule.name), rule.count, utilvalidation.InclusiveRangeError(0, int(rule.most))))
		}
	}
	if deletion == opsv1alpha1.DeletionPolicyDelete {
		errs = append(errs, field.Forbidden(specPath.Child("operation", "deletionPolicy"),
			"Delete would take each backup with its Operation, whatever spec.retention keeps; remove one of the two"))
	}
	return errs
}
