package operation

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"regexp"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons that the life cycle itself gives.
const (
	reasonAdmitted           = "Admitted"
	reasonUnblocked          = "Unblocked"
	reasonStartingEngine     = "StartingEngine"
	reasonTakingOver         = "TakingOver"
	reasonInProgress         = "InProgress"
	reasonCancelRequested    = "CancelRequested"
	reasonDenied             = "ApprovalDenied"
	reasonDeleted            = "OperationDeleted"
	reasonTargetDeleted      = "TargetDeleted"
	reasonRestoreFromRemoved = "RestoreFromRemoved"
	reasonParentStopped      = "ParentStopped"
	reasonTimedOut           = "TimedOut"
	reasonWaitTimedOut       = "WaitTimedOut"
	reasonRestored           = "RestoredFromBackup"
	reasonStartInterrupted   = "StartInterrupted"
	reasonEngineError        = "EngineError"
	reasonNotAdmitted        = "NotAdmitted"

	// These are reasons of Events only.
	reasonStarted        = "Started"
	reasonStopping       = "Stopping"
	reasonNeededByParent = "NeededByParent"
	reasonLeftBehind     = "LeftBehind"
)

const (
	// maxMessage is the most that an Event's note holds.
	maxMessage = 1024
	maxOutput  = 16 << 10
)

var validReason = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,127}$`)

func clean(message string) string {
	return oneline.Of(message, maxMessage)
}

// cleanReason keeps a reason that an engine passed on from making the status invalid, or passing for a start lease.
func cleanReason(reason, fallback string) string {
	if !validReason.MatchString(reason) || reason == reasonStartingEngine || reason == reasonTakingOver {
		return fallback
	}
	return reason
}

// save edits the status of a live Operation and, if that changed it, writes it under an
// optimistic lock. Op becomes what was stored, and is untouched after an error.
func (r *reconciler) save(ctx context.Context, op *opsv1alpha1.Operation, edit func(status)) error {
	next := op.DeepCopy()
	s := status{&next.Status, metav1.NewTime(r.clock.Now())}
	if op.Status.Admitted != nil && !meta.IsStatusConditionTrue(s.Conditions, opsv1alpha1.ConditionAccepted) {
		s.set(opsv1alpha1.ConditionAccepted, metav1.ConditionTrue, reasonAdmitted, "The request was admitted")
	}
	if s.Phase == opsv1alpha1.PhaseRunning {
		s.Execution = new(executionOf(s.OperationStatus))
	}
	edit(s)
	s.deriveConditions()
	s.ObservedGeneration = op.Generation
	for i := range s.Conditions {
		s.Conditions[i].ObservedGeneration = op.Generation
	}
	if equality.Semantic.DeepEqual(op.Status, next.Status) {
		return nil
	}
	if err := r.live.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	r.announce(op, next)
	*op = *next
	return nil
}

// status is an Operation's status while it is being edited. Execution is never nil in the phase Running.
type status struct {
	*opsv1alpha1.OperationStatus
	now metav1.Time
}

func (s status) set(name string, value metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{Type: name, Status: value, Reason: reason, Message: clean(message), LastTransitionTime: s.now})
}

func (s status) setRunning(reason, message string) {
	s.set(opsv1alpha1.ConditionRunning, metav1.ConditionTrue, reason, message)
}

func (s status) unblock() {
	s.set(opsv1alpha1.ConditionBlocked, metav1.ConditionFalse, reasonUnblocked, "The Operation waits for nothing")
}

// finish enters a final phase. Each has a condition of its name.
func (s status) finish(end ending) {
	policy.Finish(s.OperationStatus, end.phase, s.now)
	s.unblock()
	s.set(opsv1alpha1.ConditionRunning, metav1.ConditionFalse, end.reason, "The Operation has finished")
	for _, name := range []string{opsv1alpha1.ConditionSucceeded, opsv1alpha1.ConditionFailed, opsv1alpha1.ConditionCancelled} {
		if name == string(end.phase) {
			s.set(name, metav1.ConditionTrue, end.reason, end.message)
		} else {
			meta.RemoveStatusCondition(&s.Conditions, name)
		}
	}
}

// record copies what an engine reported, and says whether the checkpoint moved.
func (s status) record(result engines.Result, checkpoint *runtime.RawExtension) bool {
	for key, value := range result.Outputs {
		if s.Outputs == nil {
			s.Outputs = map[string]string{}
		}
		s.Outputs[key] = oneline.Of(value, maxOutput)
	}
	s.Progress = cmp.Or(result.Progress, s.Progress).DeepCopy()
	s.EngineRef = cmp.Or(result.EngineRef, s.EngineRef).DeepCopy()
	s.LogsRef = cmp.Or(result.LogsRef, s.LogsRef).DeepCopy()
	s.ServiceAccountName = cmp.Or(result.ServiceAccountName, s.ServiceAccountName)
	if result.Steps != nil {
		s.Steps = result.Steps
	}
	if checkpoint == nil {
		return false
	}
	// The server may have put the keys in another order. What doesn't decode differs.
	stored, _ := freeform.Decode(s.Checkpoint)
	if wanted, _ := freeform.Decode(checkpoint); reflect.DeepEqual(stored, wanted) {
		return false
	}
	s.Checkpoint = checkpoint.DeepCopy()
	return true
}

func encodeCheckpoint(result engines.Result) (*runtime.RawExtension, error) {
	checkpoint, err := engines.EncodeCheckpoint(result.Checkpoint)
	if err != nil || checkpoint == nil {
		return nil, err
	}
	if _, err := freeform.Decode(checkpoint); err != nil {
		return nil, fmt.Errorf("the engine's checkpoint %w", err)
	}
	return checkpoint, nil
}

// runningCondition is empty for an Operation that has none.
func runningCondition(status *opsv1alpha1.OperationStatus) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(status.Conditions, opsv1alpha1.ConditionRunning), metav1.Condition{})
}

func blockedMessage(op *opsv1alpha1.Operation) string {
	if policy.BlockedReason(op) == "" {
		return ""
	}
	return meta.FindStatusCondition(op.Status.Conditions, opsv1alpha1.ConditionBlocked).Message
}
