package plugin

import (
	"strings"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func operationTypes() []opsv1alpha1.OperationType {
	return []opsv1alpha1.OperationType{
		opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore, opsv1alpha1.TypeUpgrade, opsv1alpha1.TypeMigration, opsv1alpha1.TypeRunCommand, opsv1alpha1.TypeRunbook,
	}
}

func typeNames() []string {
	var names []string
	for _, kind := range operationTypes() {
		names = append(names, kind.Subresource())
	}
	return names
}

// parseType takes a type's name in any case, or the name of the command that requests it.
func parseType(name string) (opsv1alpha1.OperationType, bool) {
	types := map[string]opsv1alpha1.OperationType{"migrate": opsv1alpha1.TypeMigration, "run": opsv1alpha1.TypeRunCommand}
	for _, kind := range operationTypes() {
		types[kind.Subresource()] = kind
	}
	kind, known := types[strings.ToLower(name)]
	return kind, known
}
