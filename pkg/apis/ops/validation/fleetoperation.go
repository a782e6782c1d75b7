package validation

import (
	"fmt"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxFleetStages   = 32
	maxFleetParallel = 10000
	// maxSelectorBytes holds a list of a thousand namespaces. Each selector is matched against every instance.
	maxSelectorBytes = 64 << 10

	maxListedInstances = 50
	maxFailedVersions  = 20
)

// ValidateFleetOperation checks a FleetOperation's shape. Its parameters' meaning is for the template to judge.
func ValidateFleetOperation(fleet *opsv1alpha1.FleetOperation) field.ErrorList {
	spec := &fleet.Spec
	errs := slices.Concat(
		apivalidation.ValidateObjectMeta(&fleet.ObjectMeta, false, apivalidation.NameIsDNSLabel, field.NewPath("metadata")),
		validateFleetSelector(&spec.Selector, specPath.Child("selector")),
		validateFleetWork(&spec.Operation, specPath.Child("operation")),
		validateFleetStages(spec.Stages, specPath.Child("stages")),
		validateRange(spec.MaxParallel, 1, maxFleetParallel, specPath.Child("maxParallel")),
		fieldcheck.TimeZone(spec.TimeZone, specPath.Child("timeZone")),
		validateRetention(spec.Retention, spec.Operation.Type, opsv1alpha1.DeletionPolicyRetain),
		validateFleetApprovals(spec.Approvals))
	if spec.MaxFailures != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(*spec.MaxFailures), specPath.Child("maxFailures"))...)
	}
	if spec.Schedule != "" {
		errs = append(errs, fieldcheck.Cron(spec.Schedule, specPath.Child("schedule"))...)
	}
	return errs
}

// ValidateFleetOperationUpdate checks a change to a FleetOperation, after admission has settled its approval.
func ValidateFleetOperationUpdate(fleet, old *opsv1alpha1.FleetOperation) field.ErrorList {
	errs := ValidateFleetOperation(fleet)
	if old.Spec.Cancel && !fleet.Spec.Cancel {
		errs = append(errs, field.Invalid(specPath.Child("cancel"), false,
			"can't be set back once it is true; create a new FleetOperation instead"))
	}
	return errs
}

// ValidateFleetOperationStatusUpdate checks a change to a FleetOperation's status.
func ValidateFleetOperationStatusUpdate(fleet, old *opsv1alpha1.FleetOperation) field.ErrorList {
	path, status := field.NewPath("status"), &fleet.Status
	errs := slices.Concat(
		fieldcheck.Enum(status.Phase, path.Child("phase"), opsv1alpha1.FleetPending, opsv1alpha1.FleetRunning, opsv1alpha1.FleetHalted,
			opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetFailed, opsv1alpha1.FleetCancelled),
		apivalidation.ValidateNonnegativeField(status.ObservedGeneration, path.Child("observedGeneration")),
		validateLength(len(status.Failures), maxListedInstances, path.Child("failures")),
		validateLength(len(status.Skips), maxListedInstances, path.Child("skips")),
		validateLength(len(status.FailedVersions), maxFailedVersions, path.Child("failedVersions")),
		metavalidation.ValidateConditions(status.Conditions, path.Child("conditions")))
	number, was := ptr.Deref(status.Run, opsv1alpha1.FleetRun{}).Number, ptr.Deref(old.Status.Run, opsv1alpha1.FleetRun{}).Number
	if number < was {
		errs = append(errs, field.Invalid(path.Child("run", "number"), number,
			fmt.Sprintf("can't follow %d: no run takes place twice", was)))
	}
	return errs
}

func validateFleetSelector(selector *opsv1alpha1.FleetSelector, path *field.Path) field.ErrorList {
	errs := validateLabelSelectors(selector.NamespaceSelector, selector.InstanceSelector, path)
	if selector.CatalogID != "" {
		errs = append(errs, fieldcheck.Text(selector.CatalogID, path.Child("catalogId"), utilvalidation.DNS1123SubdomainMaxLength)...)
	}
	return errs
}

func validateLabelSelectors(namespaces, instances *metav1.LabelSelector, path *field.Path) field.ErrorList {
	validate := func(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
		if selector.Size() > maxSelectorBytes {
			return field.ErrorList{field.TooLong(path, nil, maxSelectorBytes)}
		}
		return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
	}
	return append(validate(namespaces, path.Child("namespaceSelector")), validate(instances, path.Child("instanceSelector"))...)
}

func validateFleetWork(work *opsv1alpha1.FleetWork, path *field.Path) field.ErrorList {
	if work.Parameters != nil && len(work.Parameters.Raw) > freeform.MaxFleetParametersBytes {
		return field.ErrorList{field.TooLong(path.Child("parameters"), nil, freeform.MaxFleetParametersBytes)}
	}
	errs := validateWork(&opsv1alpha1.OperationSpec{
		Type: work.Type, Engine: work.Engine, Template: work.Template, Parameters: work.Parameters,
		Timeout: work.Timeout, WaitTimeout: work.WaitTimeout, TTLSecondsAfterFinished: work.TTLSecondsAfterFinished,
	}, path)
	if policy := work.DeletionPolicy; policy != "" && policy != opsv1alpha1.DeletionPolicyRetain {
		errs = append(errs, field.Invalid(path.Child("deletionPolicy"), policy,
			"can only be Retain, since old Operations are pruned; to delete old backups, set spec.retention"))
	}
	if approvals := work.Approvals; approvals != nil && *approvals != (opsv1alpha1.Approvals{Required: approvals.Required}) {
		errs = append(errs, field.Forbidden(path.Child("approvals"),
			"can only have required; a second person approves all Operations in spec.approvals.decision"))
	}
	return errs
}

func validateFleetStages(stages []opsv1alpha1.FleetStage, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	return fieldcheck.Each(stages, path, maxFleetStages, func(stage opsv1alpha1.FleetStage, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			fieldcheck.Name(stage.Name, path.Child("name"), utilvalidation.IsDNS1123Label, "a name for the stage, such as canary"),
			validateLabelSelectors(stage.NamespaceSelector, stage.InstanceSelector, path),
			validateRange(stage.Percent, 1, 100, path.Child("percent")),
			fieldcheck.Duration(stage.Soak, path.Child("soak"), maxTimeout))
		switch {
		case stage.Name == opsv1alpha1.FleetStageRest:
			errs = append(errs, field.Invalid(path.Child("name"), stage.Name,
				"is the stage of the instances that no other takes; choose another"))
		case names.Has(stage.Name):
			errs = append(errs, field.Duplicate(path.Child("name"), stage.Name))
		}
		names.Insert(stage.Name)
		if stage.Count != nil && *stage.Count < 1 {
			errs = append(errs, field.Invalid(path.Child("count"), *stage.Count, "must be at least 1; leave it out to take all that match"))
		}
		if stage.Count != nil && stage.Percent != nil {
			errs = append(errs, field.Forbidden(path.Child("percent"), "can't be set together with count; give one of the two"))
		}
		return errs
	})
}

func validateFleetApprovals(approvals *opsv1alpha1.Approvals) field.ErrorList {
	var errs field.ErrorList
	if approvals == nil {
		return nil
	}
	if approvals.Decision != "" {
		errs = fieldcheck.Enum(approvals.Decision, approvalsPath.Child("decision"), opsv1alpha1.DecisionApproved, opsv1alpha1.DecisionDenied)
	}
	if approvals.Claim != "" {
		errs = append(errs, field.Forbidden(approvalsPath.Child("claim"),
			"would hold for whatever this FleetOperation is edited to; have an approver set spec.approvals.decision instead"))
	}
	return errs
}

// validateRange checks a number, if it is set.
func validateRange(value *int32, lowest, highest int32, path *field.Path) field.ErrorList {
	if value != nil && (*value < lowest || *value > highest) {
		return field.ErrorList{field.Invalid(path, *value, utilvalidation.InclusiveRangeError(int(lowest), int(highest)))}
	}
	return nil
}

func validateLength(length, most int, path *field.Path) field.ErrorList {
	if length > most {
		return field.ErrorList{field.TooMany(path, length, most)}
	}
	return nil
}
