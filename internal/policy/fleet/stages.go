package fleet

import (
	"slices"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Stages returns the stages of a run: those of the spec, and then one that takes the rest.
func Stages(spec *opsv1alpha1.FleetOperationSpec) []opsv1alpha1.FleetStage {
	return append(slices.Clone(spec.Stages), opsv1alpha1.FleetStage{Name: opsv1alpha1.FleetStageRest})
}

// StageIndex returns the place of a stage. One that an edit has removed or renamed counts as the first.
func StageIndex(stages []opsv1alpha1.FleetStage, name string) int {
	return max(0, slices.IndexFunc(stages, func(stage opsv1alpha1.FleetStage) bool { return stage.Name == name }))
}

func (p *planner) stageIndex(op *opsv1alpha1.Operation) int {
	return StageIndex(p.stages, op.Annotations[opsv1alpha1.FleetStageAnnotation])
}

func (p *planner) currentStage() int {
	return StageIndex(p.stages, p.fleet.Status.Stage)
}

// assignStages gives each item that isn't skipped its stage. The items are sorted by namespace and name.
func (p *planner) assignStages(items []*Item) {
	taken := make([]int, len(p.stages))
	// The earlier an instance is here, the more its soak would show.
	var running, scaledToZero, unwell []*Item
	total := 0
	for _, item := range items {
		switch {
		case item.Skip != nil:
			continue
		case item.Operation != nil:
			index := p.stageIndex(item.Operation)
			item.Stage = p.stages[index].Name
			// A canary that was stopped or deleted proves nothing, so another takes its place.
			if item.Operation.Status.Phase != opsv1alpha1.PhaseSucceeded || CountsAsFailure(item.Operation) || isPresent(item.Instance) {
				taken[index]++
			}
		case item.Instance.Status.Health != appsv1alpha1.HealthHealthy:
			unwell = append(unwell, item)
		case policy.IsScaledToZero(item.Instance):
			scaledToZero = append(scaledToZero, item)
		default:
			running = append(running, item)
		}
		total++
	}
	free := slices.Concat(running, scaledToZero, unwell)
	// A stage that the run has left behind takes no more.
	for index := p.currentStage(); index < len(p.stages); index++ {
		stage := p.stages[index]
		selector := ParseSelector(opsv1alpha1.FleetSelector{NamespaceSelector: stage.NamespaceSelector, InstanceSelector: stage.InstanceSelector})
		room := sizeOf(stage, total) - taken[index]
		for _, item := range free {
			if room > 0 && item.Stage == "" && selector.Selects(p.namespaces[item.Namespace], item.Instance) {
				item.Stage = stage.Name
				room--
			}
		}
	}
}

// sizeOf returns how many of a run's instances a stage takes at most.
func sizeOf(stage opsv1alpha1.FleetStage, total int) int {
	switch {
	case stage.Count != nil:
		return int(*stage.Count)
	case stage.Percent != nil:
		return (total*int(*stage.Percent) + 99) / 100
	}
	return total
}

// isPresent reports whether an instance exists and is meant to run.
func isPresent(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance != nil && instance.DeletionTimestamp == nil && !instance.Spec.Stopped
}

// MustSoak reports whether an item's health decides its stage's soak.
func (i *Item) MustSoak() bool {
	hasSucceeded := i.Operation != nil && i.Operation.Status.Phase == opsv1alpha1.PhaseSucceeded && !CountsAsFailure(i.Operation)
	return hasSucceeded && isPresent(i.Instance) && i.Instance.Spec.Mode != appsv1alpha1.ModePlaceholder
}
