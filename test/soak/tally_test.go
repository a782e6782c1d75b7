//go:build e2e

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// heading names one table of a run's figures.
type heading string

const (
	faultsInjected    heading = "Faults"
	faultsThatHit     heading = "Faults, by whether a restore in place was running"
	stepsHit          heading = "Restores in place that a fault hit, by step"
	operationsEnded   heading = "Operations"
	restoresReadBack  heading = "The tenants' restores and undos that succeeded, by method"
	restoresCancelled heading = "Restores that were cancelled or deleted, by step"
	namespacesDeleted heading = "Namespaces that were deleted, by their restore's step"
	quotasMet         heading = "Restores under a quota"
	checksMade        heading = "Data"
)

var headings = []heading{
	faultsInjected, faultsThatHit, stepsHit, operationsEnded, restoresReadBack, restoresCancelled, namespacesDeleted, quotasMet, checksMade,
}

// tally counts what a run has done.
type tally struct {
	mu     sync.Mutex
	tables map[heading]map[string]int
}

func newTally() *tally {
	c := &tally{tables: map[heading]map[string]int{}}
	for _, title := range headings {
		c.tables[title] = map[string]int{}
	}
	return c
}

func (c *tally) add(title heading, rows ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, row := range rows {
		c.tables[title][row]++
	}
}

func (c *tally) count(title heading, row string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tables[title][row]
}

func (c *tally) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var out strings.Builder
	for _, title := range headings {
		table, total, rows := c.tables[title], 0, ""
		for _, row := range slices.Sorted(maps.Keys(table)) {
			total += table[row]
			rows += fmt.Sprintf("%6d  %s\n", table[row], row)
		}
		fmt.Fprintf(&out, "%s: %d\n%s", title, total, rows)
	}
	return out.String()
}

// stepOf returns the step that an Operation is taking or undoing, or else its phase.
func stepOf(op *opsv1alpha1.Operation) string {
	for _, step := range op.Status.Steps {
		switch step.State {
		case opsv1alpha1.StepRunning:
			return step.Name
		case opsv1alpha1.StepUndoing:
			return "undoing " + step.Name
		}
	}
	return string(op.Status.Phase)
}

// latest returns an Operation as it was last stored, or nil. One that is gone has ended.
func (w *witness) latest(key client.ObjectKey) (op *opsv1alpha1.Operation, hasEnded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if story := w.referee.byName[key]; story != nil {
		return story.latest, story.ended
	}
	return nil, false
}

// runningRestores returns the step of each, in alphabetical order.
func (w *witness) runningRestores() []string {
	return slices.Sorted(maps.Values(w.stepsOfRestores()))
}

func (w *witness) restoresAt(step string) []client.ObjectKey {
	steps := w.stepsOfRestores()
	return slices.DeleteFunc(slices.Collect(maps.Keys(steps)), func(key client.ObjectKey) bool { return steps[key] != step })
}

func (w *witness) stepsOfRestores() map[client.ObjectKey]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	steps := map[client.ObjectKey]string{}
	for _, story := range w.referee.byUID {
		if !story.ended && story.spec.Type == opsv1alpha1.TypeRestore && story.latest.Status.Phase == opsv1alpha1.PhaseRunning {
			steps[story.key] = stepOf(story.latest)
		}
	}
	return steps
}

// endings returns a row of the tally for each Operation that has ended, and the message of each that has failed.
func (w *witness) endings() (rows, failures []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, story := range w.referee.byUID {
		op := story.latest
		if !story.ended {
			continue
		}
		kind := fmt.Sprintf("%s by %s", op.Spec.Type, op.Spec.Engine)
		switch parameters := string(ptr.Deref(op.Spec.Parameters, runtime.RawExtension{}).Raw); {
		case op.Labels[opsv1alpha1.ParentOperationLabel] != "":
			kind += " for an Upgrade"
		case strings.Contains(parameters, "undoOperation"):
			kind = "Restore that undoes another"
		case strings.Contains(parameters, damagingVersion):
			kind = "Upgrade that damages the data"
		}
		rows = append(rows, fmt.Sprintf("%s: %s/%s", kind, op.Status.Phase, reasonOf(op, string(op.Status.Phase))))
		if op.Status.Phase == opsv1alpha1.PhaseFailed {
			failures = append(failures, fmt.Sprintf("%s, %s: %s", story.key, kind, outcomeOf(op)))
		}
	}
	slices.Sort(failures)
	return rows, failures
}
