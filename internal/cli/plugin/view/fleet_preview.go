package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// previewedPerGroup is how many instances a short preview shows of each stage, and of each reason to skip.
const previewedPerGroup = 5

// FleetPreview adds whom a run would touch and whom it would skip, one instance a line, and the sums.
// Unless it is to be whole, a long group is cut short.
func FleetPreview(page *terminal.Page, items []fleet.Item, whole bool) {
	if len(items) == 0 {
		return
	}
	var touched, skipped []*previewGroup
	groups := map[previewKey]*previewGroup{}
	hasVersions := false
	for _, item := range items {
		key, list := previewKey{name: item.Stage}, &touched
		if item.Skip != nil {
			key, list = previewKey{name: item.Skip.Reason, isSkipped: true}, &skipped
		}
		if groups[key] == nil {
			groups[key] = &previewGroup{previewKey: key}
			*list = append(*list, groups[key])
		}
		groups[key].items = append(groups[key].items, item)
		hasVersions = hasVersions || item.From != "" || item.To != ""
	}

	row := func(style terminal.Style, namespace, name, stage, from, to, why string) terminal.Row {
		cells := terminal.Row{{Style: style, Text: namespace}, {Style: style, Text: name}, {Style: style, Text: stage}}
		if hasVersions {
			cells = append(cells, terminal.Text{Style: style, Text: from}, terminal.Text{Style: style, Text: to})
		}
		if len(skipped) > 0 {
			cells = append(cells, terminal.Text{Style: style, Text: why})
		}
		return cells
	}
	rows, isCut := []terminal.Row{row(terminal.Bold, "NAMESPACE", "NAME", "STAGE", "FROM", "TO", "WHY")}, false
	for _, group := range append(touched, skipped...) {
		stage := group.name
		if group.isSkipped {
			stage = "skipped"
		}
		for i, item := range group.items {
			if more := len(group.items) - i; !whole && i == previewedPerGroup && more > 1 {
				rows, isCut = append(rows, row(terminal.Faint, "...", fmt.Sprintf("%d more", more), stage, "", "", "")), true
				break
			}
			to, why := cmp.Or(item.To, none), ""
			if item.Skip != nil {
				to, why = none, brief(item.Skip.Reason+": "+item.Skip.Message)
			}
			rows = append(rows, row(terminal.Plain, item.Namespace, item.Name, stage, cmp.Or(item.From, none), to, why))
		}
	}
	page.Line(terminal.Plain, "")
	page.Columns(rows...)
	page.Line(terminal.Plain, "")
	page.Line(terminal.Bold, fmt.Sprintf("Touches %s. Skips %s.", sum(touched), sum(skipped)))
	if isCut {
		page.Line(terminal.Faint, "With --dry-run, every instance is shown.")
	}
}

// previewKey names a stage, or a reason to skip.
type previewKey struct {
	name      string
	isSkipped bool
}

type previewGroup struct {
	previewKey
	items []fleet.Item
}

// sum counts groups, as in "12 instances (canary 1, rest 11)".
func sum(groups []*previewGroup) string {
	var total int
	var parts []string
	for _, group := range groups {
		total, parts = total+len(group.items), append(parts, fmt.Sprintf("%s %d", group.name, len(group.items)))
	}
	if total == 0 {
		return "none"
	}
	if hasNoStages := len(groups) == 1 && groups[0].name == opsv1alpha1.FleetStageRest; hasNoStages {
		return Count(total, "instance")
	}
	return fmt.Sprintf("%s (%s)", Count(total, "instance"), strings.Join(parts, ", "))
}
