package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Render adds the plan to a page.
func (p *Plan) Render(page *terminal.Page, place view.Place, now time.Time) {
	section := func(title string, header terminal.Row, rows []terminal.Row) {
		if len(rows) > 0 {
			page.Line(terminal.Bold, title)
			page.Table(append([]terminal.Row{header}, rows...)...)
			page.Line(terminal.Plain, "")
		}
	}
	section("Namespaces:", terminal.Header("NAME", "ACTION", "RECOVERS", "OF CLUSTER", "LABELS"), p.namespaceRows())
	section("Applications:", terminal.Header("NAME", "ACTION", "RESTORE POINT", "AGE", "VERSION", "VALUES", "BACKUP SCHEDULES"),
		p.applicationRows(now))
	var notes, toReview, omissions []terminal.Row
	for _, application := range p.Applications {
		for _, note := range application.Notes {
			notes = append(notes, terminal.Row{{Text: application.String()}, {Style: terminal.Warn, Text: note}})
		}
		for _, schedule := range application.ToReview {
			work := schedule.Spec.Operation
			toReview = append(toReview, terminal.Row{
				{Text: schedule.Namespace + "/" + schedule.Name}, {Text: string(work.Type)},
				{Text: cmp.Or(work.Template, string(work.Engine), "-")}, {Text: schedule.Spec.Schedule}, {Text: application.Point.Name},
			})
		}
	}
	for _, omission := range p.Omissions {
		style := terminal.Warn
		if omission.IsFailure {
			style = terminal.Bad
		}
		omissions = append(omissions, terminal.Row{{Text: omission.Subject}, terminal.Marked(style, omission.Why)})
	}
	section("Notes:", terminal.Header("NAME", "NOTE"), notes)
	section("Schedules to review, which are not written because they would run with your rights:",
		terminal.Header("NAME", "TYPE", "TEMPLATE", "SCHEDULE", "RESTORE POINT"), toReview)
	if len(toReview) > 0 {
		manifest := "get --raw /apis/" + opsv1alpha1.SchemeGroupVersion.String() + "/namespaces/NAMESPACE/restorepoints/POINT/manifest"
		page.Line(terminal.Plain, "Their owners can read them, and write them again: "+place.Kubectl(manifest))
		page.Line(terminal.Plain, "")
	}
	section("Passed over:", terminal.Header("NAME", "WHY"), omissions)
	if p.Present > 0 {
		page.Line(terminal.Faint, fmt.Sprintf("Instances that were never lost, and are left as they are: %d.", p.Present))
	}
}

func (p *Plan) namespaceRows() (rows []terminal.Row) {
	for _, namespace := range p.Namespaces {
		action, labelled := terminal.Text{Text: "create"}, labels.FormatLabels(namespace.Object.Labels)
		if namespace.Exists() {
			action, labelled = terminal.Text{Style: terminal.Warn, Text: "annotate"}, "as they are"
		}
		rows = append(rows, terminal.Row{
			{Text: namespace.Object.Name}, action, {Text: string(namespace.Former.NamespaceUID)},
			{Text: cmp.Or(namespace.Former.ClusterID, "-")}, {Text: labelled},
		})
	}
	return rows
}

func (p *Plan) applicationRows(now time.Time) (rows []terminal.Row) {
	for _, application := range p.Applications {
		action, values := "create", "inline"
		if application.Exists {
			action = "exists"
		}
		if reference, isReferenced := flux.ValuesReference(application.Instance); isReferenced {
			values = reference.Kind + " " + reference.Name
		}
		for _, source := range flux.SecretValues(application.Instance) {
			if secret := ", Secret " + source.Name; !strings.Contains(", "+values+",", secret+",") {
				values += secret
			}
		}
		var schedules []string
		for _, schedule := range application.Schedules {
			schedules = append(schedules, schedule.Name)
		}
		slices.Sort(schedules)
		point := application.Point
		rows = append(rows, terminal.Row{
			{Text: application.String()}, {Text: action}, {Text: point.Name}, {Text: view.PointAge(point, now)},
			{Text: view.PointVersion(point)}, {Text: values}, {Text: cmp.Or(strings.Join(schedules, ", "), "-")},
		})
	}
	return rows
}
