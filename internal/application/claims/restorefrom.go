package claims

import (
	"slices"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// RestoreFrom returns the spec.restoreFrom that a Restore was created for, or nil for any other Restore.
// Such a Restore fills the claims of an instance that has no release yet, and its point may be another namespace's.
func RestoreFrom(operation *opsv1alpha1.Operation, target *appsv1alpha1.ApplicationInstance) *appsv1alpha1.RestoreFrom {
	if target == nil || !StartsInstance(operation) {
		return nil
	}
	return target.Spec.RestoreFrom
}

// StartsInstance reports whether a Restore was created for spec.restoreFrom. No tenant can set the label that says so.
func StartsInstance(operation *opsv1alpha1.Operation) bool {
	return operation.Spec.Type == opsv1alpha1.TypeRestore && operation.Labels[opsv1alpha1.RestoreFromLabel] != ""
}

// StepSettle is the step of such a Restore after which the claims and Secrets are the instance's for good.
const StepSettle = "SettlingVolumes"

// IsDataInPlace reports whether such a Restore has come so far that the release may be installed. It may yet have hooks to run.
func IsDataInPlace(operation *opsv1alpha1.Operation) bool {
	return operation.Status.Phase == opsv1alpha1.PhaseSucceeded || slices.ContainsFunc(operation.Status.Steps, func(step opsv1alpha1.StepStatus) bool {
		return step.Name == StepSettle && step.State == opsv1alpha1.StepSucceeded
	})
}
