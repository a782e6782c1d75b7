package policy

import (
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Conflict reports whether two Operations of one namespace exclude each other, unless one is a step of the other.
func Conflict(a, b *opsv1alpha1.Operation) bool {
	if a.Status.Admitted == nil || b.Status.Admitted == nil {
		return false
	}
	return excludes(a, b) || excludes(b, a)
}

// MeetsOnlyExclusive reports whether an Operation's start depends on no others than those of an exclusive template.
func MeetsOnlyExclusive(operation *opsv1alpha1.Operation) bool {
	admitted := operation.Status.Admitted
	return admitted != nil && !admitted.Exclusive && !admitted.WholeNamespace && ParentUID(operation) == "" &&
		(operation.Spec.Type == opsv1alpha1.TypeRunCommand || operation.Spec.Type == opsv1alpha1.TypeRunbook)
}

func excludes(a, b *opsv1alpha1.Operation) bool {
	whole := a.Status.Admitted.WholeNamespace
	if a.Spec.TargetRef.Name != b.Spec.TargetRef.Name && (!whole || !changesTarget(a.Spec.Type)) {
		return whole && b.Spec.Type == opsv1alpha1.TypeRestore
	}
	return a.Status.Admitted.Exclusive || b.Status.Admitted.Exclusive ||
		changesTarget(a.Spec.Type) && (changesTarget(b.Spec.Type) || b.Spec.Type == opsv1alpha1.TypeBackup)
}

func changesTarget(t opsv1alpha1.OperationType) bool {
	return t == opsv1alpha1.TypeRestore || t == opsv1alpha1.TypeUpgrade || t == opsv1alpha1.TypeMigration
}
