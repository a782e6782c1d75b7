// Package view lays out instances and Operations for people to read. It does no I/O.
package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const none = "-"

// OperationState says how an Operation ended, what it is doing, or what it waits for.
func OperationState(op *opsv1alpha1.Operation) State {
	phase := cmp.Or(op.Status.Phase, opsv1alpha1.PhasePending)
	if blocked := holding(op.Status.Conditions, opsv1alpha1.ConditionBlocked); blocked != nil && !phase.Terminal() && !answered(op, blocked) {
		return State{terminal.Warn, "Waiting", blocked.Reason, blocked.Message}
	}
	state := State{Style: terminal.Busy, Word: string(phase)}
	// Each later phase has a condition of its name.
	if condition := holding(op.Status.Conditions, string(phase)); condition != nil {
		state.Reason, state.Message = condition.Reason, condition.Message
	}
	switch phase {
	case opsv1alpha1.PhasePending:
		state.Message = "waiting for the controller"
	case opsv1alpha1.PhaseSucceeded:
		state.Style, state.Reason = terminal.Good, ""
	case opsv1alpha1.PhaseFailed:
		state.Style = terminal.Bad
	case opsv1alpha1.PhaseCancelled:
		state.Style = terminal.Faint
	case opsv1alpha1.PhaseRunning:
		state.Reason = ""
		// The ending's condition is Unknown while the engine is being stopped.
		for _, name := range []string{opsv1alpha1.ConditionCancelled, opsv1alpha1.ConditionFailed} {
			if ending := meta.FindStatusCondition(op.Status.Conditions, name); ending != nil && ending.Status == metav1.ConditionUnknown {
				return State{terminal.Warn, "Stopping", ending.Reason, state.Message}
			}
		}
	}
	return state
}

// answered reports a wait that a cancellation or a decision has ended, before the controller has seen that.
func answered(op *opsv1alpha1.Operation, blocked *metav1.Condition) bool {
	if op.Spec.CancelRequested() {
		return true
	}
	return blocked.Reason == opsv1alpha1.ReasonAwaitingApproval && op.Spec.Approvals != nil && op.Spec.Approvals.Decision != ""
}

// SortOperations puts the oldest first.
func SortOperations(ops []opsv1alpha1.Operation) {
	slices.SortFunc(ops, func(a, b opsv1alpha1.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
}

// lastFailedBackup returns the Backup that failed last, or nil.
func lastFailedBackup(ops []opsv1alpha1.Operation) *opsv1alpha1.Operation {
	var last *opsv1alpha1.Operation
	for i := range ops {
		op := &ops[i]
		hasFailed := op.Status.Phase == opsv1alpha1.PhaseFailed && op.Status.FinishedAt != nil
		if op.Spec.Type == opsv1alpha1.TypeBackup && hasFailed && op.DeletionTimestamp == nil &&
			(last == nil || !op.Status.FinishedAt.Before(last.Status.FinishedAt)) {
			last = op
		}
	}
	return last
}

func requester(op *opsv1alpha1.Operation) string {
	if op.Status.RequestedBy == nil {
		return none
	}
	return op.Status.RequestedBy.Username
}

func approver(op *opsv1alpha1.Operation) string {
	switch approvals := op.Spec.Approvals; {
	case approvals == nil || approvals.Decision == "":
		return none
	case approvals.Decision == opsv1alpha1.DecisionDenied:
		return "denied by " + approvals.ApprovedBy
	default:
		return approvals.ApprovedBy
	}
}

func since(then metav1.Time, now time.Time) string {
	// The server's clock may be ahead of ours.
	return duration.HumanDuration(max(0, now.Sub(then.Time)))
}

func took(op *opsv1alpha1.Operation, now time.Time) string {
	if op.Status.StartedAt == nil {
		return none
	}
	if op.Status.FinishedAt != nil {
		now = op.Status.FinishedAt.Time
	}
	return since(*op.Status.StartedAt, now)
}

// Outputs adds what an Operation produced.
func Outputs(page *terminal.Page, op *opsv1alpha1.Operation) {
	var rows []terminal.Row
	for _, key := range slices.Sorted(maps.Keys(op.Status.Outputs)) {
		rows = append(rows, terminal.Field("  "+key+":", terminal.Plain, op.Status.Outputs[key]))
	}
	page.Table(rows...)
}
