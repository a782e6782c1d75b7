package startgate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// turnLine holds the Backups of an engine that has Turns. Its order follows from stored times, so a new process finds the same.
type turnLine struct {
	Turns
	running map[types.UID]*opsv1alpha1.Operation
	// lastServed is when each namespace's latest turn ended. It outlasts the Operation, so deleting that gains no place.
	lastServed map[string]time.Time
	tenants    map[string]*tenant
	order      sorted[*tenant]
}

// tenant is a namespace with Backups that are EngineBusy.
type tenant struct {
	namespace string
	waiting   sorted[*opsv1alpha1.Operation]
	// since is the earliest creation of a Backup that has waited since the namespace joined the line.
	since      time.Time
	lastServed time.Time
}

func newTurnLine(turns Turns) *turnLine {
	return &turnLine{
		Turns: turns, running: map[types.UID]*opsv1alpha1.Operation{}, lastServed: map[string]time.Time{},
		tenants: map[string]*tenant{}, order: sorted[*tenant]{compare: compareTenants},
	}
}

// compareTenants has a namespace go to the end of the line when it arrives, and again after each of its turns.
func compareTenants(a, b *tenant) int {
	return cmp.Or(later(a.since, a.lastServed).Compare(later(b.since, b.lastServed)),
		a.lastServed.Compare(b.lastServed), cmp.Compare(a.namespace, b.namespace))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// compareBackups orders those of one namespace. A child holds up its parent, and a FleetOperation's Backup keeps a slot from others.
func compareBackups(a, b *opsv1alpha1.Operation) int {
	return cmp.Or(trueFirst(policy.ParentUID(a) != "", policy.ParentUID(b) != ""), trueFirst(TakesSlot(a), TakesSlot(b)),
		policy.CompareAge(a, b))
}

func (l *turnLine) add(op *opsv1alpha1.Operation) {
	switch {
	case op.Status.Phase == opsv1alpha1.PhaseRunning:
		l.running[op.UID] = op
	case policy.BlockedReason(op) == opsv1alpha1.ReasonEngineBusy:
		if l.tenants[op.Namespace] == nil {
			l.tenants[op.Namespace] = &tenant{
				namespace: op.Namespace, since: op.CreationTimestamp.Time, lastServed: l.lastServed[op.Namespace],
				waiting: sorted[*opsv1alpha1.Operation]{compare: compareBackups},
			}
		}
		l.change(op.Namespace, func(t *tenant) {
			t.waiting.insert(op)
			if op.CreationTimestamp.Time.Before(t.since) {
				t.since = op.CreationTimestamp.Time
			}
		})
	}
	if start := op.Status.StartedAt; start != nil {
		served := later(l.lastServed[op.Namespace], cmp.Or(op.Status.FinishedAt, start).Time)
		l.lastServed[op.Namespace] = served
		l.change(op.Namespace, func(t *tenant) { t.lastServed = served })
	}
}

func (l *turnLine) remove(op *opsv1alpha1.Operation) {
	delete(l.running, op.UID)
	l.change(op.Namespace, func(t *tenant) { t.waiting.remove(op) })
}

// change edits a namespace that is in the line, and puts it where it then belongs.
func (l *turnLine) change(namespace string, edit func(*tenant)) {
	t := l.tenants[namespace]
	if t == nil {
		return
	}
	l.order.remove(t)
	if edit(t); len(t.waiting.items) == 0 {
		delete(l.tenants, namespace)
	} else {
		l.order.insert(t)
	}
}

// due returns the namespaces for which a turn is free, and how many turns are.
func (l *turnLine) due(now time.Time) (due []*tenant, free int) {
	free, served := l.room(slices.Collect(maps.Values(l.running)), now)
	for _, t := range l.order.items {
		if len(due) >= free {
			break
		}
		if !served.Has(t.namespace) {
			due = append(due, t)
		}
	}
	return due, free
}

// next returns the Backups for which a turn is free.
func (l *turnLine) next(now time.Time) []*opsv1alpha1.Operation {
	var next []*opsv1alpha1.Operation
	due, _ := l.due(now)
	for _, t := range due {
		next = append(next, t.waiting.items[0])
	}
	return next
}

// admits reports whether a turn is free for a Backup. One that is not in the line gets only a turn that nobody there can use.
func (l *turnLine) admits(op *opsv1alpha1.Operation, now time.Time) bool {
	due, free := l.due(now)
	if t := l.tenants[op.Namespace]; t != nil {
		return slices.Contains(due, t) && t.waiting.rank(op) == 0
	}
	return len(due) < free && l.Await(op, slices.Collect(maps.Values(l.running)), now) == nil
}
