package validation

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxHistoryLimit     = 1000
	minStartingDeadline = 10
)

// ValidateOperationSchedule checks a schedule's shape, and that of its Operation.
func ValidateOperationSchedule(schedule *opsv1alpha1.OperationSchedule) field.ErrorList {
	spec := &schedule.Spec
	errs := slices.Concat(
		apivalidation.ValidateObjectMeta(&schedule.ObjectMeta, true, apivalidation.NameIsDNSLabel, field.NewPath("metadata")),
		fieldcheck.Cron(spec.Schedule, specPath.Child("schedule")),
		fieldcheck.TimeZone(spec.TimeZone, specPath.Child("timeZone")),
		validateRetention(spec.Retention, spec.Operation.Type, spec.Operation.DeletionPolicy),
		validateHistoryLimit(spec.SuccessfulHistoryLimit, specPath.Child("successfulHistoryLimit")),
		validateHistoryLimit(spec.FailedHistoryLimit, specPath.Child("failedHistoryLimit")))
	if deadline := spec.StartingDeadlineSeconds; deadline != nil && (*deadline < minStartingDeadline || *deadline > int64(maxTimeout.Seconds())) {
		errs = append(errs, field.Invalid(specPath.Child("startingDeadlineSeconds"), *deadline, "must be between 10 seconds and a year; with less, ticks would be missed"))
	}

	path := specPath.Child("operation")
	errs = append(errs, validateOperationSpec(&spec.Operation, path)...)
	approvals := ptr.Deref(spec.Operation.Approvals, opsv1alpha1.Approvals{})
	const ofOne = "belongs to a single Operation; set it there once it exists"
	if approvals.Decision != "" || approvals.ApprovedBy != "" || approvals.ApprovedAt != nil {
		errs = append(errs, field.Forbidden(path.Child("approvals", "decision"), ofOne))
	}
	if approvals.Claim != "" {
		errs = append(errs, field.Forbidden(path.Child("approvals", "claim"), ofOne))
	}
	if spec.Operation.CancelRequested() {
		errs = append(errs, field.Forbidden(path.Child("cancel"), ofOne))
	}
	return errs
}

// ValidateOperationScheduleStatus checks a schedule's status.
func ValidateOperationScheduleStatus(schedule *opsv1alpha1.OperationSchedule) field.ErrorList {
	return metavalidation.ValidateConditions(schedule.Status.Conditions, field.NewPath("status", "conditions"))
}

func validateHistoryLimit(limit *int32, path *field.Path) field.ErrorList {
	if limit != nil && (*limit < 0 || *limit > maxHistoryLimit) {
		return field.ErrorList{field.Invalid(path, *limit, utilvalidation.InclusiveRangeError(0, maxHistoryLimit))}
	}
	return nil
}
