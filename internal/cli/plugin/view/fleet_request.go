package view

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fields is the rows of a summary, with invisible characters as escapes.
type fields []terminal.Row

// add adds a row, unless the value is empty.
func (f *fields) add(label, value string) {
	if value != "" {
		*f = append(*f, terminal.Field(label, terminal.Plain, terminal.Reveal(value)))
	}
}

// FleetRequest adds all that a FleetOperation asks for. As in Admitted, nothing is stripped or shortened.
func FleetRequest(page *terminal.Page, fleetOp *opsv1alpha1.FleetOperation) error {
	page.Table(fleetRequest(fleetOp)...)
	if err := parameters(page, fleetOp.Spec.Operation.Parameters); err != nil {
		return fmt.Errorf("reading spec.operation.parameters: %w", err)
	}
	return nil
}

func fleetRequest(fleetOp *opsv1alpha1.FleetOperation) fields {
	spec, work := &fleetOp.Spec, &fleetOp.Spec.Operation
	var rows fields
	rows.add("Work:", FleetWork(fleetOp))
	rows.add("Labels:", describeLabels(spec.Selector.NamespaceSelector, spec.Selector.InstanceSelector))
	rows.add("Template:", work.Template)
	rows.add("Engine:", string(work.Engine))
	rows.add("Timeout:", string(work.Timeout))
	rows.add("Wait timeout:", string(work.WaitTimeout))
	label := "Stages:"
	for _, stage := range spec.Stages {
		rows.add(label, describeStage(stage))
		label = ""
	}
	rows.add("Limits:", describeLimits(spec))
	if spec.Schedule != "" {
		rows.add("Schedule:", fmt.Sprintf("%s (%s)", spec.Schedule, cmp.Or(spec.TimeZone, "UTC")))
	}
	rows.add("Retention:", describeRetention(spec.Retention))
	if work.TTLSecondsAfterFinished != nil {
		rows.add("History:", fmt.Sprintf("each Operation is deleted %d seconds after it has finished", *work.TTLSecondsAfterFinished))
	}
	if spec.IgnoreWindows {
		rows = append(rows, terminal.Field("Windows:", terminal.Warn, "ignored; it starts outside tenants' maintenance windows"))
	}
	rows.add("Requested by:", ptr.Deref(fleetOp.Status.RequestedBy, opsv1alpha1.Requester{}).Username)
	switch decision := fleet.Decision(fleetOp); {
	case decision != "":
		rows.add("Approval:", fmt.Sprintf("%s by %s", decision, spec.Approvals.ApprovedBy))
	case fleet.AwaitsApproval(fleetOp):
		rows.add("Approval:", "required before anything starts")
	case work.Approvals != nil && ptr.Deref(work.Approvals.Required, false):
		rows.add("Approval:", "required for each Operation, or once for all")
	}
	return rows
}

func describeLabels(namespaces, instances *metav1.LabelSelector) string {
	var parts []string
	if instances != nil && instances.Size() > 0 {
		parts = append(parts, "instances with "+metav1.FormatLabelSelector(instances))
	}
	if namespaces != nil && namespaces.Size() > 0 {
		parts = append(parts, "namespaces with "+metav1.FormatLabelSelector(namespaces))
	}
	return strings.Join(parts, " in ")
}

func describeStage(stage opsv1alpha1.FleetStage) string {
	size := "all"
	if stage.Count != nil {
		size = fmt.Sprint(*stage.Count)
	} else if stage.Percent != nil {
		size = fmt.Sprintf("%d%%", *stage.Percent)
	}
	text := stage.Name + ": " + size
	if among := describeLabels(stage.NamespaceSelector, stage.InstanceSelector); among != "" {
		text += " from " + among
	}
	if stage.Soak != "" {
		text += ", then a soak of " + string(stage.Soak)
	}
	return text
}

func describeLimits(spec *opsv1alpha1.FleetOperationSpec) string {
	failures := "no failure halts it"
	if allowed := ptr.Deref(spec.MaxFailures, 0); allowed > 0 {
		failures = "halts after more than " + Count(allowed, "failure")
	} else if fleet.Halts(spec, 1) {
		failures = "halts at the first failure"
	}
	if spec.MaxParallel == nil {
		return failures
	}
	return fmt.Sprintf("%d at once; %s", *spec.MaxParallel, failures)
}

func describeRetention(retention *opsv1alpha1.Retention) string {
	if retention == nil {
		return ""
	}
	var rules []string
	for _, rule := range []struct {
		count int32
		word  string
	}{
		{retention.Last, "last"}, {retention.Hourly, "hourly"}, {retention.Daily, "daily"},
		{retention.Weekly, "weekly"}, {retention.Monthly, "monthly"}, {retention.Yearly, "yearly"},
	} {
		if rule.count > 0 {
			rules = append(rules, fmt.Sprintf("%d %s", rule.count, rule.word))
		}
	}
	return strings.Join(rules, ", ") + "; its other backups are deleted with their data"
}
