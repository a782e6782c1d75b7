package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Plan adds what an Upgrade would change, with the problems last, where a terminal leaves them in sight.
// The text comes from a tenant's chart, and an approver decides on it. So nothing is stripped: invisible characters show as escapes.
func Plan(page *terminal.Page, plan *opsv1alpha1.OperationPlan) {
	p := planPage{page}
	p.line(terminal.Bold, "Plan: %s", route(plan))
	if len(plan.Objects) > 0 {
		page.Line(terminal.Plain, "")
	}
	for _, object := range plan.Objects {
		p.object(object)
	}
	if len(plan.EnforcedValues) > 0 {
		p.heading(terminal.Bold, "The catalog's enforced values change:")
	}
	for _, field := range plan.EnforcedValues {
		p.line(terminal.Plain, "  %s", describeField(field))
	}
	p.list(terminal.Bold, "Notes:", plan.Notes)
	p.list(terminal.Warn, "Claims that leave the release; they are kept, but no longer used:", plan.DroppedClaims)
	p.list(terminal.Warn, "Keys that look mistyped:", describeFindings(plan.UnknownValues))
	p.list(terminal.Bad, "The chart's schema refuses:", describeFindings(plan.SchemaErrors))
	p.list(terminal.Bad, "The cluster would refuse:", describeFindings(plan.Refusals))
	if plan.Failure != "" {
		p.list(terminal.Bad, "What would change is unknown:", strings.Split(strings.TrimSpace(plan.Failure), "\n"))
	} else {
		p.heading(terminal.Bold, tally(plan.Objects))
	}
	if plan.ValuesWithheld {
		page.Line(terminal.Faint, "Values could come from a Secret, so they are shown only to someone who may list the namespace's Secrets.")
	}
}

type planPage struct{ page *terminal.Page }

func (p planPage) line(style terminal.Style, format string, args ...any) {
	p.page.Line(style, terminal.Reveal(fmt.Sprintf(format, args...)))
}

func (p planPage) heading(style terminal.Style, text string) {
	p.page.Line(terminal.Plain, "")
	p.page.Line(style, text)
}

func (p planPage) list(style terminal.Style, heading string, items []string) {
	if len(items) > 0 {
		p.heading(style, heading)
	}
	for _, item := range items {
		p.line(terminal.Plain, "  %s", item)
	}
}

func (p planPage) object(object opsv1alpha1.PlannedObject) {
	name := object.Kind + "/" + object.Name
	if object.Namespace != "" {
		name += " in namespace " + object.Namespace
	}
	switch object.Action {
	case opsv1alpha1.PlanAdd:
		p.line(terminal.Good, "+ %s", name)
	case opsv1alpha1.PlanRemove:
		p.line(terminal.Bad, "- %s", name)
	case opsv1alpha1.PlanRunHook:
		p.line(terminal.Busy, "> %s runs as a hook", name)
	default:
		p.line(terminal.Warn, "~ %s", name)
	}
	for _, image := range object.Images {
		change := "changes"
		if image.From != "" || image.To != "" {
			change = fromTo(image.From, image.To)
		}
		p.line(terminal.Bold, "    image of %s: %s", image.Container, change)
	}
	for _, field := range object.Fields {
		p.line(terminal.Plain, "    %s", describeField(field))
	}
}

func route(plan *opsv1alpha1.OperationPlan) string {
	switch {
	case plan.FromVersion == plan.ToVersion && plan.ToVersion != "":
		return "version " + plan.ToVersion + " stays"
	case len(plan.Stops) > 0:
		return "version " + fromTo(plan.FromVersion, plan.ToVersion) + ", by way of " + strings.Join(plan.Stops, ", ")
	}
	return "version " + fromTo(plan.FromVersion, plan.ToVersion)
}

func fromTo(from, to string) string {
	return cmp.Or(from, "(none)") + " -> " + cmp.Or(to, "(none)")
}

func describeField(field opsv1alpha1.PlannedField) string {
	switch {
	case field.Volatile:
		return field.Path + ": differs at every render"
	case field.Hidden:
		return field.Path + ": changes (not shown)"
	}
	return field.Path + ": " + fromTo(field.From, field.To)
}

func describeFindings(findings []opsv1alpha1.PlanFinding) []string {
	lines := make([]string, len(findings))
	for i, finding := range findings {
		lines[i] = strings.TrimPrefix(finding.Subject+": ", ": ") + finding.Message
	}
	return lines
}

func tally(objects []opsv1alpha1.PlannedObject) string {
	counts := map[opsv1alpha1.PlanAction]int{}
	for _, object := range objects {
		counts[object.Action]++
	}
	if counts[opsv1alpha1.PlanRunHook] == len(objects) {
		return "No object changes."
	}
	return fmt.Sprintf("%d to add, %d to change, %d to remove.",
		counts[opsv1alpha1.PlanAdd], counts[opsv1alpha1.PlanChange], counts[opsv1alpha1.PlanRemove])
}
