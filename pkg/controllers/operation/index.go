package operation

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The indexes hold only active Operations, so no look-up grows with history.
const (
	byNamespace = "active-namespace"
	byEngine    = "active-engine"
	byUID       = "active-uid"
	byParent    = "active-parent"
	byFleet     = "active-fleet"
	// byPausedFleet holds only those that are FleetPaused.
	byPausedFleet = "active-paused-fleet"
)

// index reads the cache of Operations without copying. Callers change nothing that it returns.
type index struct {
	toolscache.Indexer
}

func indexers() toolscache.Indexers {
	by := func(key func(*opsv1alpha1.Operation) string) toolscache.IndexFunc {
		return func(object any) ([]string, error) {
			if op, ok := object.(*opsv1alpha1.Operation); ok && active(op) && key(op) != "" {
				return []string{key(op)}, nil
			}
			return nil, nil
		}
	}
	return toolscache.Indexers{
		byNamespace: by(func(op *opsv1alpha1.Operation) string { return op.Namespace }),
		byEngine:    by(func(op *opsv1alpha1.Operation) string { return string(op.Spec.Engine) }),
		byUID:       by(func(op *opsv1alpha1.Operation) string { return string(op.UID) }),
		byParent:    by(func(op *opsv1alpha1.Operation) string { return string(policy.ParentUID(op)) }),
		byFleet:     by(func(op *opsv1alpha1.Operation) string { return string(fleet.UIDOf(op)) }),
		byPausedFleet: by(func(op *opsv1alpha1.Operation) string {
			if policy.BlockedReason(op) != opsv1alpha1.ReasonFleetPaused {
				return ""
			}
			return string(fleet.UIDOf(op))
		}),
	}
}

// active reports whether an Operation may still need its engine, or may have to act on what becomes of its parent.
func active(op *opsv1alpha1.Operation) bool {
	awaitsCleanup := op.DeletionTimestamp != nil && slices.Contains(op.Finalizers, opsv1alpha1.Finalizer)
	isChildWithTTL := policy.ParentUID(op) != "" && op.Spec.TTLSecondsAfterFinished != nil
	return !op.Status.Phase.Terminal() || awaitsCleanup || isChildWithTTL || mustDetach(op)
}

func (i index) get(key types.NamespacedName) *opsv1alpha1.Operation {
	// A store in memory has no error to give.
	object, _, _ := i.GetByKey(key.String())
	op, _ := object.(*opsv1alpha1.Operation)
	return op
}

// lookUp returns the Operations that have a value in the named index.
func (i index) lookUp(name, value string) []*opsv1alpha1.Operation {
	// The only possible error is an unknown index.
	objects, _ := i.ByIndex(name, value)
	ops := make([]*opsv1alpha1.Operation, 0, len(objects))
	for _, object := range objects {
		if op, ok := object.(*opsv1alpha1.Operation); ok {
			ops = append(ops, op)
		}
	}
	return ops
}

// withUID returns nil if the namespace has no such Operation. Only the search for a finished one grows with history.
func (i index) withUID(namespace string, uid types.UID) *opsv1alpha1.Operation {
	candidates := i.lookUp(byUID, string(uid))
	if len(candidates) == 0 {
		candidates = i.lookUp(toolscache.NamespaceIndex, namespace)
	}
	for _, op := range candidates {
		if op.UID == uid && op.Namespace == namespace {
			return op
		}
	}
	return nil
}

// trim keeps what it takes to see that there is nothing to do. Every write, and
// every call of an engine, starts from a live read.
func trim(object any) (any, error) {
	op, ok := object.(*opsv1alpha1.Operation)
	if !ok {
		return object, nil
	}
	fleetAnnotations, fleetFacts := fleet.RecordOf(op)
	op.ManagedFields, op.Annotations, op.Spec.Parameters = nil, fleetAnnotations, nil
	op.Status.RequestedBy, op.Status.Checkpoint, op.Status.Outputs, op.Status.Steps = nil, nil, nil, gateSteps(op)
	if admitted := op.Status.Admitted; admitted != nil {
		facts := admitted.Facts
		admitted.Parameters, admitted.Facts = nil, fleetFacts
		if facts[policy.FactPlanOnly] != "" {
			admitted.Facts = labels.Merge(admitted.Facts, labels.Set{policy.FactPlanOnly: facts[policy.FactPlanOnly]})
		}
		// The queue reads these facts.
		for _, key := range []string{policy.FactNeedsPods, policy.FactStops} {
			if facts[key] != "" && !op.Status.Phase.Terminal() {
				admitted.Facts = labels.Merge(admitted.Facts, labels.Set{key: facts[key]})
			}
		}
	}
	if op.Status.Phase.Terminal() {
		op.Status.Conditions, op.Status.EngineRef, op.Status.LogsRef = nil, nil, nil
	}
	return op, nil
}

// gateSteps returns those that say whether a running Backup needs its engine to itself.
func gateSteps(op *opsv1alpha1.Operation) []opsv1alpha1.StepStatus {
	var kept []opsv1alpha1.StepStatus
	for _, step := range op.Status.Steps {
		if op.Status.Phase == opsv1alpha1.PhaseRunning && startgate.IsReadByGate(step) {
			kept = append(kept, opsv1alpha1.StepStatus{Name: step.Name, State: step.State, StartedAt: step.StartedAt})
		}
	}
	return kept
}
