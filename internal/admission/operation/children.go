package operation

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// planChildren finds out now, and not in the middle of the work, whether the children that the work may create
// would be admitted. It picks the first engine that policy allows for all of them, and returns the rights that they need.
func (r *review) planChildren(ctx context.Context, planned []engines.Child) ([]engines.Right, error) {
	if len(planned) == 0 {
		return nil, nil
	}
	var reasons []string
	lacksCapability := false
	for _, engine := range r.childEngines(planned[0].Type) {
		children, err := r.childrenOn(ctx, engine, planned)
		switch {
		case refusal.Own(err) != nil:
			reasons = append(reasons, err.Error())
			lacksCapability = lacksCapability || refusal.Cause(err).Type == opsv1alpha1.CauseCapabilityMissing
		case err != nil:
			return nil, err
		case r.target == nil:
			// Which engine it will be depends on the target.
			return r.rightsOnAnyEngine(ctx, planned)
		default:
			r.recordChildren(engine, children)
			return childRights(ctx, children, planned)
		}
	}
	path := planned[len(planned)-1].Field.String()
	refused := refusal.Forbidden(opsv1alpha1.CauseChildrenNotAllowed, "%s needs an engine for its steps: %s", path,
		strings.Join(reasons, "; or "))
	refused.Cause.Field = path
	if lacksCapability && r.Tolerate.MissingCapability {
		r.warn("this is refused unless the instance is changed first: %v", refused)
		return r.rightsOnAnyEngine(ctx, planned)
	}
	return nil, refused
}

// childEngines returns the engines that can run a type without parameters, in the target's order of preference.
func (r *review) childEngines(operationType opsv1alpha1.OperationType) []opsv1alpha1.OperationEngine {
	var able []opsv1alpha1.OperationEngine
	for _, builtIn := range r.builtInsOf(operationType) {
		if _, errs := r.Catalog.Resolve(builtIn.Object, &opsv1alpha1.OperationSpec{}); len(errs) == 0 {
			able = append(able, builtIn.Engine.Name())
		}
	}
	declared := policy.Listed(r.targetOrStandIn(), operationType.CapabilityAnnotation())
	rank := func(engine opsv1alpha1.OperationEngine) int {
		if index := slices.Index(declared, string(engine)); index >= 0 {
			return index
		}
		// The platform's Backup needs no declaration, and then goes where the tenant can't reach it.
		if r.mandate.fleet != nil && engine != opsv1alpha1.EngineVelero {
			return len(declared) + 1
		}
		return len(declared)
	}
	slices.SortStableFunc(able, func(a, b opsv1alpha1.OperationEngine) int { return cmp.Compare(rank(a), rank(b)) })
	return able
}

// childrenOn returns a review of each planned child on an engine's built-in template, once each has passed the policy stage.
func (r *review) childrenOn(ctx context.Context, engine opsv1alpha1.OperationEngine, planned []engines.Child) ([]*review, error) {
	var children []*review
	for _, plan := range planned {
		builtIn, missing := r.Catalog.For(plan.Type, engine)
		if missing != nil {
			return nil, refusal.Invalid(missing)
		}
		child := r.withTemplate(plan.Type, asTemplate(builtIn))
		if err := child.checkPolicy(ctx); err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	return children, nil
}

// recordChildren pins the children's engine. If one of them needs approval, the parent waits for it instead.
func (r *review) recordChildren(engine opsv1alpha1.OperationEngine, children []*review) {
	admitted := &r.decision.Admitted
	if admitted.Facts == nil {
		admitted.Facts = map[string]string{}
	}
	admitted.Facts[engines.FactChildEngine] = string(engine)
	r.childNeedsApproval = slices.ContainsFunc(children, (*review).requiresApproval)
}

// rightsOnAnyEngine returns the children's rights for as long as their engine can't be told.
func (r *review) rightsOnAnyEngine(ctx context.Context, planned []engines.Child) ([]engines.Right, error) {
	children := make([]*review, len(planned))
	for i, plan := range planned {
		children[i] = r.withTemplate(plan.Type, nil)
	}
	return childRights(ctx, children, planned)
}

// childRights returns the right that the authorize stage will ask of each child, under the parameter that plans it.
func childRights(ctx context.Context, children []*review, planned []engines.Child) ([]engines.Right, error) {
	rights := make([]engines.Right, len(children))
	for i, child := range children {
		right, err := child.typeRight(ctx, "create")
		if err != nil {
			return nil, err
		}
		rights[i] = engines.Right{Field: planned[i].Field, ResourceAttributes: right}
	}
	return rights, nil
}
