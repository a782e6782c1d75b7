package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const recentOperations = 5

// Node is one object of an instance's tree.
type Node struct {
	Name     string
	State    State
	Children []Node
}

// Status is what the status screen shows.
type Status struct {
	Instance *appsv1alpha1.ApplicationInstance
	Place    Place
	// Tree begins at the chart's source. A placeholder has none.
	Tree []Node
	// MessagesWithheld tells that the user may not read Helm's own words.
	MessagesWithheld bool
	// Operations has the oldest first.
	Operations []opsv1alpha1.Operation
	// Points has the newest first, and NoPoints says why they couldn't be read.
	Points   []opsv1alpha1.RestorePoint
	NoPoints string
}

// Render adds the screen to a page.
func (s Status) Render(page *terminal.Page, now time.Time) {
	page.Table(s.summary(now)...)
	if len(s.Tree) > 0 {
		page.Line(terminal.Plain, "")
		rows := []terminal.Row{terminal.Header("OBJECT", "STATE")}
		for _, node := range s.Tree {
			rows = append(rows, branch(node, "", "")...)
		}
		page.Table(rows...)
	}
	if s.MessagesWithheld && InstanceState(s.Instance).Style == terminal.Bad {
		page.Line(terminal.Faint, "Helm's messages could quote a Secret. This command shows them to someone who may list the namespace's Secrets.")
	}
	if len(s.Operations) > 0 {
		page.Line(terminal.Plain, "")
		rows := []terminal.Row{terminal.Header("OPERATION", "TYPE", "AGE", "OUTCOME")}
		recent := s.Operations[max(0, len(s.Operations)-recentOperations):]
		for _, op := range recent {
			state := outcome(&op)
			text := state.Brief()
			if state.Style == terminal.Bad || state.Style == terminal.Warn {
				text = state.String()
			}
			rows = append(rows, terminal.Row{{Text: op.Name}, {Text: string(op.Spec.Type)}, {Text: since(op.CreationTimestamp, now)}, terminal.Marked(state.Style, text)})
		}
		page.Table(rows...)
		soakNotes(page, recent, false)
	}
}

func (s Status) summary(now time.Time) []terminal.Row {
	instance, state := s.Instance, InstanceState(s.Instance)
	var rows []terminal.Row
	add := func(label string, style terminal.Style, value string) {
		if value != "" {
			rows = append(rows, terminal.Field(label, style, value))
		}
	}
	add("Name:", terminal.Plain, instance.Name)
	add("Namespace:", terminal.Plain, instance.Namespace)
	add("State:", state.Style, terminal.Marked(state.Style, state.Brief()).Text)
	if state.Style == terminal.Busy {
		add("Now:", terminal.Plain, state.Message)
	} else if state.Style != terminal.Good {
		add("Cause:", terminal.Plain, state.Message)
	}
	health := Health(instance)
	if health.Message == state.Message {
		health.Reason, health.Message = "", ""
	}
	add("Health:", health.Style, terminal.Marked(health.Style, health.String()).Text)
	add("Failed Pod:", terminal.Plain, describeFailedPod(instance.Status.FailedPod))
	add("Next step:", terminal.Plain, s.nextStep())
	if warning := holding(instance.Status.Conditions, appsv1alpha1.ConditionWarning); warning != nil {
		add("Warning:", terminal.Warn, warning.Message)
	}
	if chart := instance.Spec.Chart; chart != nil {
		add("Chart:", terminal.Plain, strings.TrimSuffix(chart.URL, "/")+"/"+chart.Name)
		if deployed := instance.Status.DeployedVersion; deployed == chart.Version {
			add("Version:", terminal.Plain, deployed)
		} else {
			add("Version:", terminal.Warn, fmt.Sprintf("%s running, %s wanted", cmp.Or(deployed, "none"), chart.Version))
		}
	}
	add("Available:", terminal.Plain, s.available())
	add("Held edit:", terminal.Warn, s.heldEdit())
	label := "Endpoints:"
	for _, endpoint := range instance.Status.Endpoints {
		add(label, terminal.Plain, strings.TrimSuffix(fmt.Sprintf("%s (%s)", endpoint.URL, endpoint.Notes), " ()"))
		label = ""
	}
	style, backup := s.backup(now)
	add("Last backup:", style, backup)
	protected := protection(instance)
	add("Protected:", protected.Style, protected.Text)
	return rows
}

func (s Status) backup(now time.Time) (terminal.Style, string) {
	text, takenAt := "none", time.Time{}
	// The points come before the instance's status, which can't tell that one has expired while the controller is down.
	confirmed := points.Filter(s.Points, func(point *opsv1alpha1.RestorePoint) bool { return points.WhyUnconfirmed(point) == "" })
	switch newest, last := points.Newest(confirmed, now), s.Instance.Status.LastRestorePoint; {
	case newest != nil:
		text, takenAt = fmt.Sprintf("%s, %s ago, by %s", newest.Name, PointAge(newest, now), newest.Status.Engine), points.TakenAt(newest)
	case s.NoPoints != "" && last != nil:
		text, takenAt = fmt.Sprintf("%s, %s ago", last.Name, since(last.TakenAt, now)), last.TakenAt.Time
	case s.NoPoints != "":
		return terminal.Faint, "unknown: " + s.NoPoints
	}
	if failed := lastFailedBackup(s.Operations); failed != nil && takenAt.Before(failed.Status.FinishedAt.Time) {
		return terminal.Warn, fmt.Sprintf("%s; %s failed %s ago", text, failed.Name, since(*failed.Status.FinishedAt, now))
	}
	return terminal.Plain, text
}

func branch(node Node, prefix, below string) []terminal.Row {
	rows := []terminal.Row{{{Text: prefix + node.Name}, terminal.Marked(node.State.Style, node.State.String())}}
	for i, child := range node.Children {
		if i == len(node.Children)-1 {
			rows = append(rows, branch(child, below+"└─ ", below+"   ")...)
		} else {
			rows = append(rows, branch(child, below+"├─ ", below+"│  ")...)
		}
	}
	return rows
}
