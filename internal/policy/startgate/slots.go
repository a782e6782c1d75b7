package startgate

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// TakesSlot reports whether a FleetOperation has created an Operation. A child works within its parent's slot.
func TakesSlot(op *opsv1alpha1.Operation) bool {
	return fleet.UIDOf(op) != "" && op.Status.Admitted != nil && op.Status.Admitted.Fleet != nil
}

// Slots returns how many of a FleetOperation's Operations may run at once.
func Slots(fleetOp *opsv1alpha1.FleetOperation) int {
	// The server fills in the default.
	return int(ptr.Deref(fleetOp.Spec.MaxParallel, 1))
}

// Failures counts a FleetOperation's failed Operations by the number of their run.
type Failures map[int64]int32

// Paused returns why a FleetOperation keeps one of its Operations from starting, or nil. The FleetOperation is nil if it is gone.
// Failures holds those that its status may not show yet.
func Paused(op *opsv1alpha1.Operation, fleetOp *opsv1alpha1.FleetOperation, failures Failures) *policy.Wait {
	var why string
	switch {
	case fleetOp == nil:
		why = "no longer exists"
	case fleet.IsRollback(op):
		return nil
	case fleetOp.DeletionTimestamp != nil:
		why = "is being deleted"
	case fleet.IsCalledOff(fleetOp):
		why = "was called off"
	case fleetOp.Spec.Suspend:
		why = "is suspended"
	case fleet.AwaitsApproval(fleetOp):
		why = "waits for approval"
	case fleet.Halts(&fleetOp.Spec, max(failures[fleet.RunOf(op)], failures[CurrentRun(fleetOp)], fleetOp.Status.Counts.Failed)):
		why = "has more failures than its spec.maxFailures allows"
	default:
		return nil
	}
	return &policy.Wait{Reason: opsv1alpha1.ReasonFleetPaused, Message: "FleetOperation " + op.Status.Admitted.Fleet.Name + " " + why}
}

// IgnoresWindows reports whether a second person has let a FleetOperation, which may be nil, start its Operations at any time.
func IgnoresWindows(fleetOp *opsv1alpha1.FleetOperation) bool {
	return fleetOp != nil && fleetOp.Spec.IgnoreWindows && fleet.Decision(fleetOp) == opsv1alpha1.DecisionApproved
}

// CurrentRun returns the number of a FleetOperation's latest run, or zero.
func CurrentRun(fleetOp *opsv1alpha1.FleetOperation) int64 {
	return ptr.Deref(fleetOp.Status.Run, opsv1alpha1.FleetRun{}).Number
}

// AwaitSlot returns a Wait if a FleetOperation's slots are taken by these running Operations.
func AwaitSlot(fleetOp *opsv1alpha1.FleetOperation, running []*opsv1alpha1.Operation) *policy.Wait {
	taken := 0
	for _, other := range running {
		if fleet.UIDOf(other) == fleetOp.UID {
			taken++
		}
	}
	if taken < Slots(fleetOp) {
		return nil
	}
	return fleetBusy(fleetOp)
}

// fleetBusy names no number, which would have each step of the line rewrite the status of all in it.
func fleetBusy(fleetOp *opsv1alpha1.FleetOperation) *policy.Wait {
	return &policy.Wait{
		Reason:  opsv1alpha1.ReasonFleetBusy,
		Message: fmt.Sprintf("FleetOperation %s has as many Operations under way as its spec.maxParallel allows", fleetOp.Name),
	}
}
