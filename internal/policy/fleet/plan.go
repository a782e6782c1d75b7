package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// World is what a plan is made from. Plan changes none of it.
type World struct {
	Namespaces []*corev1.Namespace
	// Instances need their managedFields, which say what a GitOps tool owns.
	Instances []*appsv1alpha1.ApplicationInstance
	// Cluster is nil if there is none.
	Cluster *opsv1alpha1.Cluster
	Entries []*appsv1alpha1.CatalogEntry
	// Templates must hold the one that the FleetOperation names, since that may fix the version.
	Templates []*opsv1alpha1.OperationTemplate
	// Operations are the FleetOperation's own, of all its runs.
	Operations []*opsv1alpha1.Operation
	// Refusals holds the instances whose Operation the server has refused in this run. They are left out like skipped ones.
	Refusals map[types.NamespacedName]*policy.Refusal
}

// Item is what a run does with one instance.
type Item struct {
	Namespace, Name string
	// Instance is nil if it has been deleted since its Operation was created.
	Instance *appsv1alpha1.ApplicationInstance
	// Stage is empty if the instance is skipped.
	Stage string
	// From and To are the chart versions of an Upgrade. To is empty if the version stays, or is a revision's.
	From, To string
	// Skip says why the instance is left alone.
	Skip *policy.Refusal
	// Operation is the run's on this instance, once it exists.
	Operation *opsv1alpha1.Operation
	// IsObsolete is true if that Operation still waits, and the instance has since been stopped or has reached the version.
	IsObsolete bool
}

// Key returns the instance's namespace and name.
func (i *Item) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: i.Namespace, Name: i.Name}
}

// TargetOf returns the namespace and name of an Operation's target.
func TargetOf(op *opsv1alpha1.Operation) types.NamespacedName {
	return types.NamespacedName{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name}
}

// Plan returns each instance of the current run, or of a first one if none has begun. They come in the order
// of their stages, then of namespace and name, and the skipped ones last. An instance that has its Operation
// keeps that Operation's stage, whatever has changed since.
func Plan(fleet *opsv1alpha1.FleetOperation, world World) []Item {
	p := planner{fleet: fleet, world: world, stages: Stages(&fleet.Spec), namespaces: map[string]*corev1.Namespace{}}
	for _, namespace := range world.Namespaces {
		p.namespaces[namespace.Name] = namespace
	}
	p.upgrade = readUpgrade(&fleet.Spec.Operation, world)
	p.readOperations()
	items := p.selected()
	slices.SortFunc(items, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, item := range items {
		p.judge(item)
	}
	p.assignStages(items)

	byStage := map[string][]*Item{}
	for _, item := range items {
		byStage[item.Stage] = append(byStage[item.Stage], item)
	}
	plan := make([]Item, 0, len(items))
	take := func(stage string) {
		for _, item := range byStage[stage] {
			plan = append(plan, *item)
		}
		delete(byStage, stage)
	}
	for _, stage := range p.stages {
		take(stage.Name)
	}
	take("")
	return plan
}

type planner struct {
	fleet      *opsv1alpha1.FleetOperation
	world      World
	stages     []opsv1alpha1.FleetStage
	namespaces map[string]*corev1.Namespace
	// upgrade is nil for other types.
	upgrade *upgrade
	// current holds the run's Operations by their target, and unfinished those of earlier runs that have not ended.
	current, unfinished map[types.NamespacedName]*opsv1alpha1.Operation
}

func (p *planner) readOperations() {
	p.current, p.unfinished = map[types.NamespacedName]*opsv1alpha1.Operation{}, map[types.NamespacedName]*opsv1alpha1.Operation{}
	run := p.fleet.Status.Run
	for _, op := range p.world.Operations {
		isCurrent := run != nil && RunOf(op) == run.Number
		switch {
		case UIDOf(op) == "" || UIDOf(op) != p.fleet.UID:
		case isCurrent && !IsRollback(op):
			p.current[TargetOf(op)] = op
			if p.upgrade != nil && op.Status.Phase != opsv1alpha1.PhaseCancelled && p.stageIndex(op) < p.currentStage() {
				p.upgrade.noteTried(op)
			}
		case !isCurrent && !op.Status.Phase.Terminal():
			p.unfinished[TargetOf(op)] = op
		}
	}
}

// selected returns an item for each instance that the run selects, or has acted on.
func (p *planner) selected() []*Item {
	selector, run := ParseSelector(p.fleet.Spec.Selector), p.fleet.Status.Run
	var items []*Item
	actedOn := make(map[types.NamespacedName]*Item, len(p.current))
	for target, op := range p.current {
		actedOn[target] = &Item{Namespace: target.Namespace, Name: target.Name, Operation: op}
		items = append(items, actedOn[target])
	}
	for _, instance := range p.world.Instances {
		if item := actedOn[types.NamespacedName{Namespace: instance.Namespace, Name: instance.Name}]; item != nil {
			if admitted := item.Operation.Status.Admitted; admitted == nil || admitted.TargetUID == instance.UID {
				item.Instance = instance
			}
			continue
		}
		isNewer := run != nil && instance.CreationTimestamp.After(run.StartedAt.Time)
		if namespace := p.namespaces[instance.Namespace]; namespace != nil && !isNewer && selector.Selects(namespace, instance) {
			items = append(items, &Item{Namespace: instance.Namespace, Name: instance.Name, Instance: instance})
		}
	}
	return items
}
