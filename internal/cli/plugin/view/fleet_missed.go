package view

import (
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// missed is the instances that a run has skipped because their Operation from an earlier run is unfinished.
type missed struct {
	instances []opsv1alpha1.FleetInstance
	// atLeast goes before the count if there may be more, since the status names only the first skips.
	atLeast string
}

func missedBy(fleetOp *opsv1alpha1.FleetOperation) missed {
	var m missed
	for _, skip := range fleetOp.Status.Skips {
		if skip.Reason == fleet.SkipOperationUnfinished {
			m.instances = append(m.instances, skip)
		}
	}
	if int(fleetOp.Status.Counts.Skipped) > len(fleetOp.Status.Skips) {
		m.atLeast = "at least "
	}
	return m
}

// String counts the instances and gives the cause. It is empty if there are none.
func (m missed) String() string {
	if len(m.instances) == 0 {
		return ""
	}
	return m.atLeast + Count(len(m.instances), "instance") + " whose Operation from an earlier run had not finished"
}

// succeededState is the state of a run in the phase Succeeded, which is not good news for those whom it left out.
func succeededState(fleetOp *opsv1alpha1.FleetOperation) State {
	switch m, skipped := missedBy(fleetOp), fleetOp.Status.Counts.Skipped; {
	case len(m.instances) > 0:
		return State{Style: terminal.Warn, Word: "Succeeded", Reason: fmt.Sprintf("%s%d missed", m.atLeast, len(m.instances))}
	case skipped > 0 && fleetOp.Spec.Operation.Type == opsv1alpha1.TypeBackup:
		return State{Style: terminal.Warn, Word: "Succeeded", Reason: fmt.Sprintf("%d not backed up", skipped)}
	}
	return State{Style: terminal.Good, Word: "Succeeded"}
}

// FleetMissed adds how many instances a run has missed, if any, and the unfinished Operations of the first few.
func FleetMissed(page *terminal.Page, fleetOp *opsv1alpha1.FleetOperation, place Place) {
	m := missedBy(fleetOp)
	if len(m.instances) == 0 {
		return
	}
	page.Line(terminal.Plain, "")
	page.Line(terminal.Warn, fmt.Sprintf("%s missed %s:", fleetOp.Name, m))
	for i, instance := range m.instances {
		if i == previewedPerGroup {
			page.Line(terminal.Faint, "  For more: "+place.ClusterCommand("fleet", "status", fleetOp.Name))
			break
		}
		// Only the message names the Operation.
		page.Line(terminal.Plain, fmt.Sprintf("  %s/%s: %s", instance.Namespace, instance.Name, instance.Message))
	}
}
