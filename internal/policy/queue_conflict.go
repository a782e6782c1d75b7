package policy

import opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"

// effect is what an Operation's type does to its target.
type effect int

const (
	// commands run beside the application.
	commands effect = iota
	// reads copies its data.
	reads
	// changes replaces its code or its data.
	changes
)

var effects = map[opsv1alpha1.OperationType]effect{
	opsv1alpha1.TypeBackup:     reads,
	opsv1alpha1.TypeRestore:    changes,
	opsv1alpha1.TypeUpgrade:    changes,
	opsv1alpha1.TypeMigration:  changes,
	opsv1alpha1.TypeRunCommand: commands,
	opsv1alpha1.TypeRunbook:    commands,
}

const (
	overlap = false
	exclude = true
)

// conflicts says whether two Operations on one target exclude each other. It is symmetric.
var conflicts = map[effect]map[effect]bool{
	reads:    {reads: overlap, changes: exclude, commands: overlap},
	changes:  {reads: exclude, changes: exclude, commands: overlap},
	commands: {reads: overlap, changes: overlap, commands: overlap},
}

// Conflict reports whether two Operations of one namespace exclude each other, unless one is a child of the other.
func Conflict(a, b *opsv1alpha1.Operation) bool {
	if a.Status.Admitted == nil || b.Status.Admitted == nil || IsPlanOnly(a) || IsPlanOnly(b) {
		return false
	}
	sharesTarget := a.Spec.TargetRef.Name == b.Spec.TargetRef.Name || changesWholeNamespace(a) || changesWholeNamespace(b)
	if !sharesTarget {
		return wouldCopyHalfRestored(a, b) || wouldCopyHalfRestored(b, a) || wouldMissPods(a, b) || wouldMissPods(b, a)
	}
	isExclusive := a.Status.Admitted.Exclusive || b.Status.Admitted.Exclusive
	return isExclusive || conflicts[effectOf(a)][effectOf(b)]
}

// effectOf counts a Backup that stops its target as a change, since no other work can rely on the Pods meanwhile.
func effectOf(operation *opsv1alpha1.Operation) effect {
	if stopsTarget(operation) {
		return changes
	}
	return effects[operation.Spec.Type]
}

func stopsTarget(operation *opsv1alpha1.Operation) bool {
	return operation.Spec.Type == opsv1alpha1.TypeBackup && operation.Status.Admitted.Facts[FactStops] != ""
}

// wouldMissPods reports whether one Operation reads the whole namespace through its Pods, of which the other stops some.
func wouldMissPods(reader, other *opsv1alpha1.Operation) bool {
	return reader.Status.Admitted.WholeNamespace && reader.Status.Admitted.Facts[FactNeedsPods] != "" && stopsTarget(other)
}

// MeetsOnlyExclusive reports whether an Operation's start depends on no others than those of an exclusive template.
func MeetsOnlyExclusive(operation *opsv1alpha1.Operation) bool {
	admitted := operation.Status.Admitted
	isOrdinary := admitted != nil && !admitted.Exclusive && !admitted.WholeNamespace && ParentUID(operation) == ""
	return IsPlanOnly(operation) || isOrdinary && effects[operation.Spec.Type] == commands
}

// changesWholeNamespace is true of an Operation that counts as one on every instance of its namespace.
func changesWholeNamespace(operation *opsv1alpha1.Operation) bool {
	return operation.Status.Admitted.WholeNamespace && ChangesTarget(operation.Spec.Type)
}

// wouldCopyHalfRestored reports whether one Operation reads the whole namespace, in which the other restores an instance.
func wouldCopyHalfRestored(reader, other *opsv1alpha1.Operation) bool {
	return reader.Status.Admitted.WholeNamespace && other.Spec.Type == opsv1alpha1.TypeRestore
}

// ChangesTarget reports whether a type of Operation replaces its target's code or data.
func ChangesTarget(t opsv1alpha1.OperationType) bool {
	return effects[t] == changes
}
