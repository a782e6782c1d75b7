package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Wait is one thing that keeps an Operation from starting.
type Wait struct {
	// Reason is one of the Blocked condition's.
	Reason  string
	Message string
	// Until is when the wait ends by the clock, if it does.
	Until time.Time
}

// Queue is what decides when the Operations of one namespace start.
type Queue struct {
	Namespace *corev1.Namespace
	// Cluster is nil if there is none.
	Cluster *opsv1alpha1.Cluster
	// Operations holds at least the namespace's unfinished ones.
	Operations []*opsv1alpha1.Operation
	// Targets holds instances by name. An Operation whose target is absent keeps its place.
	Targets map[string]*appsv1alpha1.ApplicationInstance
	// UrgentFleet is the UID of a FleetOperation that now ignores windows, whatever its Operations were admitted with.
	UrgentFleet types.UID
	Now         time.Time
}

// Waits returns all that a pending Operation waits for, the most lasting first. If
// there is nothing, it may start. Missing names the APIs that its engine lacks.
func (q Queue) Waits(operation *opsv1alpha1.Operation, missing []string) []Wait {
	var waits []Wait
	add := func(reason, format string, args ...any) {
		waits = append(waits, Wait{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	line := q.line()
	if refusal := CheckGate(q.Namespace); refusal != nil {
		add(opsv1alpha1.ReasonNamespaceNotGated, "%s", refusal.Message)
	}
	isPlanOnly := IsPlanOnly(operation)
	if awaitsApproval(operation) && !isPlanOnly {
		add(opsv1alpha1.ReasonAwaitingApproval, "someone other than the requester, with the verb approve on operations/%s, must set spec.approvals.decision to Approved",
			operation.Spec.Type.Subresource())
	}
	if len(missing) > 0 {
		add(opsv1alpha1.ReasonDependencyMissing, "engine %s needs %s, which this cluster doesn't serve", operation.Spec.Engine, strings.Join(missing, ", "))
	}
	// A plan changes nothing, so neither the time nor the state of its target matters.
	if isPlanOnly {
		return waits
	}
	if wait := line.window(operation); wait != nil {
		waits = append(waits, *wait)
	}
	if other := line.ahead(operation); other != nil {
		add(opsv1alpha1.ReasonConflictingOperation, "Operation %s (%s of %s) must finish first", other.Name, other.Spec.Type, other.Spec.TargetRef.Name)
	}
	if wait := line.target(operation); wait != nil {
		waits = append(waits, wait.Wait)
	}
	return waits
}

// TargetNames returns the instances that Waits needs in Targets.
func (q Queue) TargetNames(operation *opsv1alpha1.Operation) []string {
	names := sets.New(operation.Spec.TargetRef.Name)
	for _, other := range q.Operations {
		if other.Spec.TargetRef.Name != operation.Spec.TargetRef.Name && Conflict(operation, other) {
			names.Insert(other.Spec.TargetRef.Name)
		}
	}
	return names.UnsortedList()
}

// RunningConflict returns a running Operation that the given one must not run beside, if there is one.
func RunningConflict(operation *opsv1alpha1.Operation, operations []*opsv1alpha1.Operation) *opsv1alpha1.Operation {
	return line{running: runningByUID(operations)}.runningConflict(operation)
}

// line is a Queue with what is worth working out only once.
type line struct {
	Queue
	running map[types.UID]*opsv1alpha1.Operation
	policy  *opsv1alpha1.NamespacePolicy
	closed  map[opsv1alpha1.OperationType]*Wait
}

func (q Queue) line() line {
	return line{Queue: q, running: runningByUID(q.Operations), policy: ForNamespace(q.Cluster, q.Namespace).Policy, closed: map[opsv1alpha1.OperationType]*Wait{}}
}

func runningByUID(operations []*opsv1alpha1.Operation) map[types.UID]*opsv1alpha1.Operation {
	running := map[types.UID]*opsv1alpha1.Operation{}
	for _, operation := range operations {
		if operation.Status.Phase == opsv1alpha1.PhaseRunning {
			running[operation.UID] = operation
		}
	}
	return running
}

// parent is nil once the parent has finished: its child is then like any other Operation.
func (l line) parent(operation *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	return l.running[ParentUID(operation)]
}

func (l line) descends(operation, ancestor *opsv1alpha1.Operation) bool {
	for range l.running {
		if operation = l.parent(operation); operation == nil {
			return false
		}
		if operation.UID == ancestor.UID {
			return true
		}
	}
	return false
}

func (l line) target(operation *opsv1alpha1.Operation) *targetWait {
	target := l.Targets[operation.Spec.TargetRef.Name]
	if target == nil {
		return nil
	}
	return waitForTarget(operation, target, l.parent(operation) != nil, l.Now)
}

func (l line) window(operation *opsv1alpha1.Operation) *Wait {
	if l.policy == nil || l.ignoresWindows(operation) || l.ignoresWindows(l.parent(operation)) {
		return nil
	}
	windows, operationType := l.policy.MaintenanceWindows, operation.Spec.Type
	// A child finishes what began in a window, but isn't a way around one that its parent is free of.
	if parent := l.parent(operation); parent != nil && slices.ContainsFunc(windows, func(w opsv1alpha1.MaintenanceWindow) bool { return binds(w, parent.Spec.Type) }) &&
		!slices.ContainsFunc(windows, func(w opsv1alpha1.MaintenanceWindow) bool {
			return binds(w, parent.Spec.Type) && !binds(w, operationType)
		}) {
		return nil
	}
	wait, known := l.closed[operationType]
	if known {
		return wait
	}
	if open, next := windowsOpen(windows, operationType, l.Now); !open {
		when := "none of which ever opens"
		if !next.IsZero() {
			when = "and the next opens at " + next.Format(time.RFC3339)
		}
		wait = &Wait{opsv1alpha1.ReasonOutsideMaintenanceWindow, fmt.Sprintf("policy %q allows %s only in its maintenance windows, %s", l.policy.Name, operationType, when), next}
	}
	l.closed[operationType] = wait
	return wait
}

// ahead returns the conflicting Operation just ahead in the line, or else a running one.
// Naming the nearest keeps one Operation's end from rewriting the status of all behind it.
func (l line) ahead(operation *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	if nearest := l.pendingAhead(operation); nearest != nil {
		return nearest
	}
	if restore := l.overtaker(operation); restore != nil {
		return restore
	}
	return l.runningConflict(operation)
}

func (l line) pendingAhead(operation *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	var nearest *opsv1alpha1.Operation
	for _, other := range l.Operations {
		if other.Status.Phase == opsv1alpha1.PhasePending && l.precedes(other, operation) && !overtakes(operation, other) &&
			(nearest == nil || CompareAge(other, nearest) > 0) && Conflict(operation, other) && l.holdsPlace(other) {
			nearest = other
		}
	}
	return nearest
}

// precedes orders pending Operations. A child belongs to work that has begun, so it goes
// before all but its elder siblings: any other might be waiting for its parent.
func (l line) precedes(a, b *opsv1alpha1.Operation) bool {
	if parent := l.parent(b); parent != nil {
		return l.parent(a) == parent && CompareAge(a, b) < 0
	}
	return l.parent(a) != nil || CompareAge(a, b) < 0
}

func (l line) holdsPlace(operation *opsv1alpha1.Operation) bool {
	if operation.Spec.CancelRequested() || operation.DeletionTimestamp != nil || Denied(operation) || Restored(operation) ||
		awaitsApproval(operation) || WaitsForFleet(operation) || l.window(operation) != nil {
		return false
	}
	// Waiting for a broken application to mend must not hold up what would mend it.
	wait := l.target(operation)
	return wait == nil || !wait.lasts
}

func (l line) runningConflict(operation *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	var youngest *opsv1alpha1.Operation
	for _, other := range l.running {
		isYoungest := other.UID != operation.UID && (youngest == nil || CompareAge(other, youngest) > 0)
		// An Operation that is started again after a crash may already have children.
		if isYoungest && Conflict(operation, other) && !l.descends(operation, other) && !l.descends(other, operation) {
			youngest = other
		}
	}
	return youngest
}
