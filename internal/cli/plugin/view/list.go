package view

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxCause bounds a message in a list, where one tenant's must not fill the screen.
const maxCause = 200

func brief(message string) string { return oneline.Of(terminal.Clean(message), maxCause) }

// Concern is a reason for an instance to need attention.
type Concern struct {
	// Name is that of the flag and of the server's field selector.
	Name string
	// Meaning ends the sentence "Only those that".
	Meaning string
	Holds   func(*appsv1alpha1.ApplicationInstance) bool
	why     func(*appsv1alpha1.ApplicationInstance) string
}

// Concerns returns all concerns, the most urgent first.
func Concerns() []Concern {
	return []Concern{
		{policy.UnhealthyField, "are Degraded or Down, have failed or are blocked", policy.IsUnhealthy, whyUnhealthy},
		{policy.UnprotectedField, "miss their recovery point objective, or have no backup", policy.IsUnprotected, whyUnprotected},
		{policy.OutdatedField, "the catalog has a newer version for", policy.IsOutdated, whyOutdated},
	}
}

func whyUnhealthy(instance *appsv1alpha1.ApplicationInstance) string {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	if !isUnwell(instance) && ready != nil {
		return State{Word: "Not ready", Reason: ready.Reason, Message: ready.Message}.String()
	}
	return Health(instance).String()
}

func whyUnprotected(instance *appsv1alpha1.ApplicationInstance) string {
	if protected := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionProtected); protected != nil {
		return State{Word: "Unprotected", Reason: protected.Reason, Message: protected.Message}.String()
	}
	return "Unprotected: it has no backup that can be restored"
}

func whyOutdated(instance *appsv1alpha1.ApplicationInstance) string {
	return "Outdated: " + instance.Status.AvailableVersion + " is available"
}

// Instances adds one line for each instance. It ends with why the concerns that were asked for hold or, if none was, with all that do.
func Instances(page *terminal.Page, instances []*appsv1alpha1.ApplicationInstance, asked []Concern, withNamespace bool, now time.Time) {
	last := "WHY"
	if len(asked) == 0 {
		last, asked = "ATTENTION", Concerns()
	}
	rows := []terminal.Row{terminal.Header("NAMESPACE", "NAME", "CATALOG", "VERSION", "STATE", "LAST BACKUP", last)}
	for _, instance := range instances {
		var reasons []string
		for _, concern := range asked {
			if concern.Holds(instance) {
				reasons = append(reasons, brief(concern.why(instance)))
			}
		}
		backup := none
		if point := instance.Status.LastRestorePoint; point != nil {
			backup = since(point.TakenAt, now)
		}
		state := InstanceState(instance)
		rows = append(rows, terminal.Row{
			{Text: instance.Namespace}, {Text: instance.Name}, {Text: cmp.Or(instance.Spec.AppRef.CatalogID, none)},
			{Text: cmp.Or(instance.Status.DeployedVersion, none)}, {Style: state.Style, Text: cmp.Or(state.Word, none)},
			{Text: backup}, {Text: cmp.Or(strings.Join(reasons, "; "), none)},
		})
	}
	page.Columns(withoutFirstColumn(rows, !withNamespace)...)
}

// withoutFirstColumn drops the first cell of each row, if asked to.
func withoutFirstColumn(rows []terminal.Row, drop bool) []terminal.Row {
	if drop {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}

// protection says whether an instance meets its recovery point objective. Without an objective, the text is empty.
func protection(instance *appsv1alpha1.ApplicationInstance) terminal.Text {
	protected := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionProtected)
	if protected == nil {
		return terminal.Text{}
	}
	state := State{terminal.Faint, "Unknown", protected.Reason, protected.Message}
	switch protected.Status {
	case metav1.ConditionTrue:
		state.Style, state.Word, state.Reason = terminal.Good, "Yes", ""
	case metav1.ConditionFalse:
		state.Style, state.Word = terminal.Bad, "No"
	}
	return terminal.Marked(state.Style, state.String())
}
