package operationtemplate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// admitSteps finds out now, and not in the middle of the work, whether the children
// would be admitted. It adds their rights to the answer, and their need of approval to the parent.
func (p plugin) admitSteps(ctx context.Context, r rule.Request[operation], target *appsv1alpha1.ApplicationInstance, answer *engines.Admission) error {
	rules, err := lookup.OperationPolicy(ctx, p.reader, target.Namespace)
	if err != nil {
		return err
	}
	var refusals []string
	for _, engine := range p.stepEngines(target, answer.Steps[0].Type) {
		chosen, refusal := p.stepTemplates(rules, target, engine, answer.Steps)
		if refusal != nil {
			refusals = append(refusals, refusal.Error())
			continue
		}
		for i, builtIn := range chosen {
			answer.Rights = append(answer.Rights, engines.Right{
				Field: answer.Steps[i].Field, ResourceAttributes: access.Type("create", target.Namespace, builtIn.Type, builtIn.Name),
			})
			if rules.RequiresApproval(builtIn.Object) {
				r.Object.Status.Admitted.RequiresApproval = true
			}
		}
		if answer.Facts == nil {
			answer.Facts = map[string]string{}
		}
		answer.Facts[engines.FactStepEngine] = string(engine)
		return nil
	}
	return r.Forbid("%s needs an engine for its steps: %s", answer.Steps[len(answer.Steps)-1].Field, strings.Join(refusals, "; or "))
}

// stepEngines returns the engines that can run a type without parameters, in the target's order of preference.
func (p plugin) stepEngines(target *appsv1alpha1.ApplicationInstance, operationType opsv1alpha1.OperationType) []opsv1alpha1.OperationEngine {
	var able []opsv1alpha1.OperationEngine
	for _, builtIn := range p.catalog.BuiltIns() {
		if builtIn.Type != operationType {
			continue
		}
		if _, errs := p.catalog.Resolve(builtIn.Object, &opsv1alpha1.OperationSpec{}); len(errs) == 0 {
			able = append(able, builtIn.Engine.Name())
		}
	}
	listed := policy.Listed(target, operationType.CapabilityAnnotation())
	rank := func(engine opsv1alpha1.OperationEngine) int {
		return slices.Index(append(listed, string(engine)), string(engine))
	}
	slices.SortStableFunc(able, func(a, b opsv1alpha1.OperationEngine) int { return cmp.Compare(rank(a), rank(b)) })
	return able
}

func (p plugin) stepTemplates(rules policy.Namespace, target *appsv1alpha1.ApplicationInstance, engine opsv1alpha1.OperationEngine, steps []engines.Step) ([]*templates.BuiltIn, error) {
	var chosen []*templates.BuiltIn
	for _, step := range steps {
		builtIn, missing := p.catalog.For(step.Type, engine)
		if missing != nil {
			return nil, missing
		}
		if refusal := rules.CheckOperation(target, builtIn.Object, builtIn.Capability); refusal != nil {
			return nil, refusal
		}
		chosen = append(chosen, builtIn)
	}
	return chosen, nil
}
