package view

import (
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// outcome is OperationState with hindsight: an Operation whose target then failed the soak keeps the phase Succeeded.
func outcome(op *opsv1alpha1.Operation) State {
	if op.Annotations[opsv1alpha1.SoakFailedAnnotation] != "" {
		return State{Style: terminal.Bad, Word: "SoakFailed"}
	}
	return OperationState(op)
}

// soakNotes adds, below a table of Operations, why each failed soak failed and what each rollback takes back.
func soakNotes(page *terminal.Page, ops []opsv1alpha1.Operation, withNamespace bool) {
	var rows []terminal.Row
	for i := range ops {
		op := &ops[i]
		label := op.Name + ":"
		if withNamespace {
			label = op.Namespace + "/" + label
		}
		if why := op.Annotations[opsv1alpha1.SoakFailedAnnotation]; why != "" {
			rows = append(rows, terminal.Field(label, terminal.Bad, why))
		}
		if fleet.IsRollback(op) {
			text := fmt.Sprintf("A rollback of %s, which failed its soak. It restores no data.", op.Annotations[opsv1alpha1.RollsBackAnnotation])
			rows = append(rows, terminal.Field(label, terminal.Warn, text))
		}
	}
	if len(rows) > 0 {
		page.Line(terminal.Plain, "")
		page.Table(rows...)
	}
}
