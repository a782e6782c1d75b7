// Package view lays out instances and Operations for people to read. It does no I/O.
package view

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const none = "-"

// State sums an object up.
type State struct {
	Style terminal.Style
	// Word is the state's name, such as Running.
	Word            string
	Reason, Message string
}

// String returns the state as a sentence.
func (s State) String() string {
	if s.Message == "" {
		return s.Brief()
	}
	return s.Brief() + ": " + s.Message
}

// Brief returns the state without its message.
func (s State) Brief() string {
	if s.Reason == "" || s.Reason == s.Word {
		return s.Word
	}
	return s.Word + " (" + s.Reason + ")"
}

func holding(conditions []metav1.Condition, name string) *metav1.Condition {
	if meta.IsStatusConditionTrue(conditions, name) {
		return meta.FindStatusCondition(conditions, name)
	}
	return nil
}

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
	if ptr.Deref(op.Spec.Cancel, false) {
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

// LastBackup returns the Backup that last ended in a phase, or nil.
func LastBackup(ops []opsv1alpha1.Operation, phase opsv1alpha1.OperationPhase) *opsv1alpha1.Operation {
	var last *opsv1alpha1.Operation
	for i := range ops {
		op := &ops[i]
		if op.Spec.Type == opsv1alpha1.TypeBackup && op.Status.Phase == phase && op.Status.FinishedAt != nil && op.DeletionTimestamp == nil &&
			(last == nil || !op.Status.FinishedAt.Before(last.Status.FinishedAt)) {
			last = op
		}
	}
	return last
}

// History adds a table of Operations.
func History(page *terminal.Page, ops []opsv1alpha1.Operation, now time.Time) {
	rows := []terminal.Row{terminal.Header("NAME", "TEMPLATE", "REQUESTED BY", "APPROVED BY", "AGE", "TOOK", "OUTCOME")}
	for i := range ops {
		op, state := &ops[i], OperationState(&ops[i])
		rows = append(rows, terminal.Row{
			{Text: op.Name}, {Text: op.Spec.Template}, {Text: requester(op)}, {Text: approver(op)},
			{Text: since(op.CreationTimestamp, now)}, {Text: took(op, now)}, {Style: state.Style, Text: state.Brief()},
		})
	}
	page.Table(rows...)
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

// Admitted adds all that an Operation will run from. Nothing is stripped or shortened:
// values are in JSON, with invisible characters as escapes.
func Admitted(page *terminal.Page, op *opsv1alpha1.Operation) error {
	admitted := op.Status.Admitted
	if admitted == nil {
		return fmt.Errorf("%s has no status.admitted, so it will never run", op.Name)
	}
	var rows []terminal.Row
	add := func(label, value string) {
		rows = append(rows, terminal.Field(terminal.Reveal(label), terminal.Plain, terminal.Reveal(value)))
	}
	add("Work:", fmt.Sprintf("%s of %s in namespace %s", op.Spec.Type, op.Spec.TargetRef.Name, op.Namespace))
	add("Template:", fmt.Sprintf("%s (engine %s)", op.Spec.Template, op.Spec.Engine))
	add("Requested by:", requester(op))
	add("Target UID:", string(admitted.TargetUID))
	add("Timeout:", string(admitted.Timeout))
	if admitted.WholeNamespace {
		add("Scope:", "the whole namespace")
	}
	if admitted.Exclusive {
		add("Exclusive:", "no other Operation runs on the instance meanwhile")
	}
	if op.ApprovalRequired() {
		add("Approval:", "required")
	}
	page.Table(rows...)

	var parameters map[string]json.RawMessage
	if admitted.Parameters != nil {
		if err := json.Unmarshal(admitted.Parameters.Raw, &parameters); err != nil {
			return fmt.Errorf("reading status.admitted.parameters: %w", err)
		}
	}
	shown := map[string]string{}
	for key, raw := range parameters {
		value, err := readable(raw)
		if err != nil {
			return fmt.Errorf("reading status.admitted.parameters: %w", err)
		}
		shown[key] = value
	}
	verbatim(page, "Parameters:", shown)
	verbatim(page, "Checked on admission:", admitted.Facts)
	return nil
}

// readable undoes the escapes that servers put on <, > and &, which scripts are full of.
func readable(raw json.RawMessage) (string, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// verbatim adds lines, because a table would wrap at spaces and so hide them.
func verbatim(page *terminal.Page, title string, values map[string]string) {
	if len(values) > 0 {
		page.Line(terminal.Bold, title)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		page.Line(terminal.Plain, terminal.Reveal("  "+key+": "+values[key]))
	}
}
