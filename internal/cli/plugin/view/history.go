package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// event is one row of the history.
type event struct {
	at        time.Time
	row       terminal.Row
	revisions []appsv1alpha1.Revision
}

// History adds a table of Operations and edits, the oldest first. A revision that one of the Operations made or guards is in its row.
func History(page *terminal.Page, ops []opsv1alpha1.Operation, revisions []appsv1alpha1.Revision, now time.Time) {
	var events []event
	ofOperation := map[string][]appsv1alpha1.Revision{}
	for _, revision := range revisions {
		if slices.ContainsFunc(ops, func(op opsv1alpha1.Operation) bool { return op.Name == revision.Operation }) {
			ofOperation[revision.Operation] = append(ofOperation[revision.Operation], revision)
		} else {
			events = append(events, event{revision.At.Time, editRow(revision, now), []appsv1alpha1.Revision{revision}})
		}
	}
	for i := range ops {
		events = append(events, event{ops[i].CreationTimestamp.Time, operationRow(&ops[i], now), ofOperation[ops[i].Name]})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })

	rows := []terminal.Row{terminal.Header("NAME", "TEMPLATE", "REQUESTED BY", "APPROVED BY", "AGE", "TOOK", "OUTCOME", "REVISION")}
	for _, event := range events {
		rows = append(rows, append(event.row, terminal.Text{Text: describeRevisions(event.revisions)}))
	}
	page.Table(rows...)
}

func operationRow(op *opsv1alpha1.Operation, now time.Time) terminal.Row {
	state := OperationState(op)
	return terminal.Row{
		{Text: op.Name}, {Text: op.Spec.Template}, {Text: requester(op)}, {Text: approver(op)},
		{Text: since(op.CreationTimestamp, now)}, {Text: took(op, now)}, {Style: state.Style, Text: state.Brief()},
	}
}

func editRow(revision appsv1alpha1.Revision, now time.Time) terminal.Row {
	name := "(edit)"
	switch {
	case revision.Operation != "":
		name = "(" + revision.Operation + ")"
	case revision.Number == 1:
		name = "(install)"
	}
	style := map[appsv1alpha1.RevisionOutcome]terminal.Style{
		appsv1alpha1.RevisionPending: terminal.Busy, appsv1alpha1.RevisionDeployed: terminal.Good,
		appsv1alpha1.RevisionFailed: terminal.Bad, appsv1alpha1.RevisionSuperseded: terminal.Faint,
	}[revision.Outcome]
	return terminal.Row{
		{Text: name}, {Text: none}, {Text: cmp.Or(revision.By, none)}, {Text: none},
		{Text: since(revision.At, now)}, {Text: none}, {Style: style, Text: string(revision.Outcome)},
	}
}

// describeRevisions names the outcomes only where one row has several, as after stops or a way back.
func describeRevisions(revisions []appsv1alpha1.Revision) string {
	var parts []string
	for _, revision := range revisions {
		detail := revision.Version
		if len(revisions) > 1 && revision.Outcome != appsv1alpha1.RevisionDeployed {
			detail += ", " + string(revision.Outcome)
		}
		parts = append(parts, fmt.Sprintf("%d (%s)", revision.Number, detail))
	}
	return cmp.Or(strings.Join(parts, ", "), none)
}
