// Package validation holds the rules that one object of ops.vworkspace.io must satisfy by itself.
package validation

import (
	"fmt"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxTimeout     = 365 * 24 * time.Hour
	maxClaimLength = 4096
	createAnother  = "create a new Operation instead"
)

var (
	specPath      = field.NewPath("spec")
	approvalsPath = specPath.Child("approvals")

	operationTypes = []opsv1alpha1.OperationType{
		opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore, opsv1alpha1.TypeUpgrade,
		opsv1alpha1.TypeMigration, opsv1alpha1.TypeRunCommand, opsv1alpha1.TypeRunbook,
	}
	operationEngines = []opsv1alpha1.OperationEngine{
		opsv1alpha1.EngineVelero, opsv1alpha1.EngineWorkflow, opsv1alpha1.EngineJob, opsv1alpha1.EngineHelm,
		opsv1alpha1.EngineHelmHookJob, opsv1alpha1.EngineVolSync, opsv1alpha1.EngineSnapshot,
	}
	stepStates = []opsv1alpha1.StepState{
		opsv1alpha1.StepPending, opsv1alpha1.StepRunning, opsv1alpha1.StepSucceeded, opsv1alpha1.StepFailed,
		opsv1alpha1.StepStopped, opsv1alpha1.StepUndoing, opsv1alpha1.StepUndone, opsv1alpha1.StepUndoFailed,
	}
)

// ValidateOperation checks an Operation's shape. Its parameters' meaning is for its template to judge.
func ValidateOperation(op *opsv1alpha1.Operation) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&op.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	// Only the server can name an approver, so a decision without one came from the client.
	if approvals := op.Spec.Approvals; approvals != nil && approvals.Decision != "" && approvals.ApprovedBy == "" {
		errs = append(errs, field.Forbidden(approvalsPath.Child("decision"), "can't be given on create; a second person sets it afterwards"))
	}
	return append(errs, validateOperationSpec(&op.Spec, specPath)...)
}

func validateOperationSpec(spec *opsv1alpha1.OperationSpec, path *field.Path) field.ErrorList {
	target := path.Child("targetRef")
	errs := fieldcheck.Enum(spec.TargetRef.APIVersion, target.Child("apiVersion"), appsv1alpha1.SchemeGroupVersion.String())
	errs = append(errs, fieldcheck.Enum(spec.TargetRef.Kind, target.Child("kind"), "ApplicationInstance")...)
	errs = append(errs, fieldcheck.Name(spec.TargetRef.Name, target.Child("name"), utilvalidation.IsDNS1123Subdomain,
		"the name of an ApplicationInstance in this namespace")...)
	return append(errs, validateWork(spec, path)...)
}

// validateWork checks all of a spec but its target.
func validateWork(spec *opsv1alpha1.OperationSpec, path *field.Path) field.ErrorList {
	errs := validateType(spec.Type, path.Child("type"))
	if spec.Engine != "" {
		errs = append(errs, fieldcheck.Enum(spec.Engine, path.Child("engine"), operationEngines...)...)
	}
	if spec.Template != "" {
		errs = append(errs, validateTemplateName(spec.Template, path.Child("template"))...)
	}
	errs = append(errs, freeform.Validate(spec.Parameters, freeform.MaxParametersBytes, path.Child("parameters"))...)
	errs = append(errs, fieldcheck.Duration(spec.Timeout, path.Child("timeout"), maxTimeout)...)
	errs = append(errs, fieldcheck.Duration(spec.WaitTimeout, path.Child("waitTimeout"), maxTimeout)...)
	return append(errs, validateMutable(spec, path)...)
}

// ValidateOperationUpdate checks a change to an Operation, after omitted fields have taken their stored values.
func ValidateOperationUpdate(op, old *opsv1alpha1.Operation) field.ErrorList {
	spec, was := &op.Spec, &old.Spec
	errs := validateMutable(spec, specPath)
	immutable := func(name string, value, stored any) {
		errs = append(errs, fieldcheck.Immutable(value, stored, specPath.Child(name), createAnother)...)
	}
	immutable("targetRef", spec.TargetRef, was.TargetRef)
	immutable("type", spec.Type, was.Type)
	immutable("engine", spec.Engine, was.Engine)
	immutable("template", spec.Template, was.Template)
	immutable("parameters", spec.Parameters, was.Parameters)
	immutable("timeout", spec.Timeout, was.Timeout)
	immutable("waitTimeout", spec.WaitTimeout, was.WaitTimeout)
	if was.CancelRequested() && !spec.CancelRequested() {
		errs = append(errs, field.Invalid(specPath.Child("cancel"), false, "can't be set back once it is true; "+createAnother))
	}
	for _, label := range []string{
		opsv1alpha1.ParentOperationLabel, opsv1alpha1.ScheduleLabel, opsv1alpha1.RestoreFromLabel, opsv1alpha1.EditLabel,
		opsv1alpha1.FleetOperationLabel, appsv1alpha1.InstanceLabel, opsv1alpha1.ExcludeFromBackupLabel,
	} {
		errs = append(errs, fieldcheck.Immutable(op.Labels[label], old.Labels[label], field.NewPath("metadata", "labels").Key(label), "leave this label as it is")...)
	}
	return append(errs, validateApprovalsUpdate(ptr.Deref(spec.Approvals, opsv1alpha1.Approvals{}), ptr.Deref(was.Approvals, opsv1alpha1.Approvals{}))...)
}

// ValidateOperationStatusUpdate checks a change to an Operation's status.
func ValidateOperationStatusUpdate(op, old *opsv1alpha1.Operation) field.ErrorList {
	path := field.NewPath("status")
	phase, was := op.Status.Phase, old.Status.Phase
	errs := fieldcheck.Enum(phase, path.Child("phase"), opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning,
		opsv1alpha1.PhaseSucceeded, opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseCancelled)
	if phase != was && (was.Terminal() || phase == opsv1alpha1.PhasePending) {
		errs = append(errs, field.Invalid(path.Child("phase"), phase, fmt.Sprintf("can't follow %s: an Operation runs at most once", was)))
	}
	errs = append(errs, apivalidation.ValidateNonnegativeField(op.Status.ObservedGeneration, path.Child("observedGeneration"))...)
	if execution := op.Status.Execution; execution != nil && execution.Stop != nil {
		stopPhase := path.Child("execution", "stop", "phase")
		errs = append(errs, fieldcheck.Enum(execution.Stop.Phase, stopPhase, opsv1alpha1.PhaseCancelled, opsv1alpha1.PhaseFailed)...)
	}
	errs = append(errs, validateSteps(op.Status.Steps, path.Child("steps"))...)
	return append(errs, metavalidation.ValidateConditions(op.Status.Conditions, path.Child("conditions"))...)
}

func validateSteps(steps []opsv1alpha1.StepStatus, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	seen := map[string]bool{}
	for i, step := range steps {
		switch name := path.Index(i).Child("name"); {
		case step.Name == "":
			errs = append(errs, field.Required(name, "name the step"))
		case seen[step.Name]:
			errs = append(errs, field.Duplicate(name, step.Name))
		}
		seen[step.Name] = true
		errs = append(errs, fieldcheck.Enum(step.State, path.Index(i).Child("state"), stepStates...)...)
	}
	return errs
}

func validateMutable(spec *opsv1alpha1.OperationSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if spec.DeletionPolicy != "" {
		errs = fieldcheck.Enum(spec.DeletionPolicy, path.Child("deletionPolicy"), opsv1alpha1.DeletionPolicyRetain, opsv1alpha1.DeletionPolicyDelete)
	}
	if ttl := spec.TTLSecondsAfterFinished; ttl != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(*ttl), path.Child("ttlSecondsAfterFinished"))...)
	}
	if approvals := spec.Approvals; approvals != nil {
		if approvals.Decision != "" {
			errs = append(errs, fieldcheck.Enum(approvals.Decision, path.Child("approvals", "decision"), opsv1alpha1.DecisionApproved, opsv1alpha1.DecisionDenied)...)
		}
		if len(approvals.Claim) > maxClaimLength {
			errs = append(errs, field.TooLong(path.Child("approvals", "claim"), nil, maxClaimLength))
		}
	}
	return errs
}

func validateApprovalsUpdate(approvals, was opsv1alpha1.Approvals) field.ErrorList {
	var errs field.ErrorList
	if ptr.Deref(was.Required, false) && !ptr.Deref(approvals.Required, false) {
		errs = append(errs, field.Invalid(approvalsPath.Child("required"), false, "can't be unset; "+createAnother))
	}
	if was.Decision != "" {
		fix := fmt.Sprintf("%q has already decided %s", was.ApprovedBy, was.Decision)
		errs = append(errs, fieldcheck.Immutable(approvals.Decision, was.Decision, approvalsPath.Child("decision"), fix)...)
		errs = append(errs, fieldcheck.Immutable(approvals.Claim, was.Claim, approvalsPath.Child("claim"), fix)...)
	}
	return errs
}

func validateType(operationType opsv1alpha1.OperationType, path *field.Path) field.ErrorList {
	return fieldcheck.Enum(operationType, path, operationTypes...)
}
