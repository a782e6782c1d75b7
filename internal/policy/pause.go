package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// FactStops is the key in status.admitted.facts that marks a Backup which stops its target.
const FactStops = "stops"

// The reasons of a Backup's condition Running while it has its application paused. They also name its steps.
const (
	ReasonPausing  = "PausingApplication"
	ReasonCutting  = "CuttingData"
	ReasonResuming = "ResumingApplication"
)

// HasPaused reports whether an Operation is a Backup that has its application paused, or is about to.
func HasPaused(operation *opsv1alpha1.Operation) bool {
	return isRunningWith(operation, ReasonPausing, ReasonCutting, ReasonResuming)
}

// IsWithinPause reports whether a Backup's pause is still bounded by its quiesce.timeoutSeconds.
func IsWithinPause(operation *opsv1alpha1.Operation) bool {
	return isRunningWith(operation, ReasonPausing, ReasonCutting)
}

func isRunningWith(operation *opsv1alpha1.Operation, reasons ...string) bool {
	running := meta.FindStatusCondition(operation.Status.Conditions, opsv1alpha1.ConditionRunning)
	isRunningBackup := operation.Spec.Type == opsv1alpha1.TypeBackup && operation.Status.Phase == opsv1alpha1.PhaseRunning
	return isRunningBackup && running != nil && slices.Contains(reasons, running.Reason)
}
