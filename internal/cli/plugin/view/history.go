package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// History is a table of Operations and edits, the oldest first.
type History struct {
	Operations []opsv1alpha1.Operation
	// Instances give the revisions. One that an Operation in the table made or guards is in that Operation's row.
	Instances []*appsv1alpha1.ApplicationInstance
	// Since leaves out the edits before it.
	Since time.Time
	// WithNamespace and WithInstance each add a column.
	WithNamespace, WithInstance bool
}

// event is one row of the history.
type event struct {
	at                  time.Time
	namespace, instance string
	row                 terminal.Row
	revisions           []appsv1alpha1.Revision
}

func (h History) events(now time.Time) []*event {
	var ofOperations, ofEdits []*event
	byName := map[types.NamespacedName]*event{}
	for i := range h.Operations {
		op := &h.Operations[i]
		row := &event{op.CreationTimestamp.Time, op.Namespace, op.Spec.TargetRef.Name, operationRow(op, now), nil}
		ofOperations, byName[types.NamespacedName{Namespace: op.Namespace, Name: op.Name}] = append(ofOperations, row), row
	}
	for _, instance := range h.Instances {
		for _, revision := range instance.Status.Revisions {
			row := byName[types.NamespacedName{Namespace: instance.Namespace, Name: revision.Operation}]
			if row == nil {
				if revision.At.Time.Before(h.Since) {
					continue
				}
				row = &event{revision.At.Time, instance.Namespace, instance.Name, editRow(revision, now), nil}
				ofEdits = append(ofEdits, row)
			}
			row.revisions = append(row.revisions, revision)
		}
	}
	events := slices.Concat(ofEdits, ofOperations)
	slices.SortStableFunc(events, func(a, b *event) int { return a.at.Compare(b.at) })
	return events
}

// Render adds the table to a page, unless it has no rows.
func (h History) Render(page *terminal.Page, now time.Time) {
	events := h.events(now)
	if len(events) == 0 {
		return
	}
	subject := func(style terminal.Style, namespace, instance string) (cells terminal.Row) {
		if h.WithNamespace {
			cells = append(cells, terminal.Text{Style: style, Text: namespace})
		}
		if h.WithInstance {
			cells = append(cells, terminal.Text{Style: style, Text: instance})
		}
		return cells
	}
	header := terminal.Header("NAME", "TEMPLATE", "REQUESTED BY", "APPROVED BY", "AGE", "TOOK", "OUTCOME", "REVISION")
	rows := []terminal.Row{slices.Concat(subject(terminal.Bold, "NAMESPACE", "INSTANCE"), header)}
	for _, event := range events {
		revisions := terminal.Row{{Text: describeRevisions(event.revisions)}}
		rows = append(rows, slices.Concat(subject(terminal.Plain, event.namespace, event.instance), event.row, revisions))
	}
	page.Table(rows...)
	soakNotes(page, h.Operations, h.WithNamespace)
}

func operationRow(op *opsv1alpha1.Operation, now time.Time) terminal.Row {
	state := outcome(op)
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
