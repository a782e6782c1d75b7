package policy

import (
	"fmt"
	"slices"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Listed returns the engines that a target names in one of its annotations.
func Listed(target *appsv1alpha1.ApplicationInstance, annotation string) []string {
	return commaList(target.Annotations[annotation])
}

// CheckCapability refuses a type and engine that the target doesn't declare, either
// in the type's own annotation or in the other one that the template accepts.
func CheckCapability(target *appsv1alpha1.ApplicationInstance, operationType opsv1alpha1.OperationType, engine opsv1alpha1.OperationEngine, other string) *Refusal {
	annotation := operationType.CapabilityAnnotation()
	if slices.Contains(Listed(target, annotation), string(engine)) || other != "" && slices.Contains(Listed(target, other), string(engine)) {
		return nil
	}
	return &Refusal{ReasonCapabilityMissing, fmt.Sprintf("ApplicationInstance %q doesn't declare %s by engine %s; list the engine in its annotation, as in %s: %s",
		target.Name, operationType, engine, annotation, engine)}
}
