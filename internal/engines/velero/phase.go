package velero

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	phaseCompleted        = "Completed"
	phasePartiallyFailed  = "PartiallyFailed"
	phaseFailed           = "Failed"
	phaseFailedValidation = "FailedValidation"
	phaseDeleting         = "Deleting"
)

// pickUpPatience is how long Velero may take to begin before that is worth a remark. An idle one takes a second or two.
const pickUpPatience = time.Minute

// reason returns one such as VeleroBackupSucceeded.
func reason(kind schema.GroupVersionKind, state string) string {
	return "Velero" + kind.Kind + state
}

// waiting reports whether Velero has not begun, so that deleting the object prevents the work.
func (s status) waiting() bool {
	return s.Phase == "" || s.Phase == "New" || s.Phase == "Queued" || s.Phase == "ReadyToStart"
}

// finished reports whether Velero is done with the object.
func (s status) finished() bool {
	switch s.Phase {
	case phaseCompleted, phasePartiallyFailed, phaseFailed, phaseFailedValidation, phaseDeleting:
		return true
	}
	return false
}

// hasReadObjects reports whether a Backup will read no more of the namespace, though volumes may still be copied.
func (s status) hasReadObjects() bool {
	return s.finished() || strings.HasPrefix(s.Phase, "WaitingForPluginOperations") || strings.HasPrefix(s.Phase, "Finalizing")
}

// result maps a phase. Succeeded is only Velero's word: the caller still has to count the volumes.
func (s status) result(kind schema.GroupVersionKind, name string) engines.Result {
	subject := "Velero " + kind.Kind + " " + name
	var result engines.Result
	switch {
	case s.Phase == phaseCompleted && s.Errors == 0:
		result = engines.Report(engines.Succeeded, reason(kind, "Succeeded"), "%s completed", subject)
		if s.Warnings > 0 {
			result.Message += " with " + engines.Count(s.Warnings, "warning")
		}
	case s.Phase == phaseCompleted, s.Phase == phasePartiallyFailed:
		result = engines.Report(engines.Failed, reason(kind, "PartiallyFailed"), "%s is incomplete, with %s", subject, engines.Count(s.Errors, "error"))
	case s.Phase == phaseFailed:
		result = engines.Report(engines.Failed, reason(kind, "Failed"), "%s failed: %s", subject, s.FailureReason)
	case s.Phase == phaseFailedValidation:
		result = engines.Report(engines.Failed, reason(kind, "FailedValidation"), "%s was refused: %s", subject, strings.Join(s.ValidationErrors, "; "))
	case s.Phase == phaseDeleting:
		result = engines.Vanished("Velero "+kind.Kind, name)
	case s.QueuePosition > 0 && s.waiting():
		result = engines.Report(engines.Running, reason(kind, "Queued"), "%s is number %d in Velero's queue", subject, s.QueuePosition)
	case s.waiting():
		result = engines.Report(engines.Running, reason(kind, "Queued"), "%s is about to begin", subject)
	default:
		// This covers the phases that end in PartiallyFailed but are still at work, and any that a later Velero adds.
		result = engines.Report(engines.Running, reason(kind, "InProgress"), "%s is %s", subject, describePhase(s.Phase))
	}
	if s.Progress.TotalItems > 0 {
		result.Progress = &opsv1alpha1.Progress{Completed: s.Progress.ItemsBackedUp + s.Progress.ItemsRestored, Total: s.Progress.TotalItems}
	}
	return result
}

// resultAt is result for an object of a known age. It says so if Velero is late to begin.
func (s status) resultAt(kind schema.GroupVersionKind, object metav1.ObjectMeta, now time.Time) engines.Result {
	result := s.result(kind, object.Name)
	if !s.waiting() || s.QueuePosition > 0 {
		return result
	}
	if left := pickUpPatience - now.Sub(object.CreationTimestamp.Time); left > 0 {
		result.RecheckAfter = left
	} else {
		result.Message = fmt.Sprintf("Velero %s %s has not begun within a minute: Velero is at other work, or is not running", kind.Kind, object.Name)
	}
	return result
}

// describePhase words a phase in which Velero is at work.
func describePhase(phase string) string {
	switch {
	case phase == "InProgress":
		return "in progress"
	case strings.HasPrefix(phase, "WaitingForPluginOperations"):
		return "waiting for its volumes' snapshots or copies"
	case strings.HasPrefix(phase, "Finalizing"):
		return "finishing"
	}
	return "in phase " + phase
}
