package plans

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// retryPeriod is how long after an Operation's creation an outage is waited out. Later it is the plan's failure.
const retryPeriod = 2 * time.Minute

// compose computes a subject's plan, with a view for each kind of reader.
func (p *planner) compose(ctx context.Context, s *subject) (*keptplan.Plan, error) {
	if s.obstacle != "" {
		return p.unrendered(s, s.obstacle), nil
	}
	values, err := layers.Resolve(ctx, p.live, s.wanted, s.rules.Entry(s.wanted))
	if problem, isProblem := errors.AsType[*layers.Problem](err); isProblem {
		return p.unrendered(s, problem.Message), nil
	} else if err != nil {
		return nil, err
	}
	probe, err := findProbe(ctx, p.live, s, values)
	if err != nil {
		return nil, err
	}
	// Whether a planOnly Upgrade fails is in its status, for all to see.
	if probe.runsCode && policy.IsPlanOnly(s.op) && s.op.Status.Admitted.Facts[policy.FactListsSecrets] == "" {
		return p.unrendered(s, fmt.Sprintf("the change %s, which could read Secrets before anyone has approved it; "+
			"such a plan needs a requester who may list this namespace's Secrets", probe.how)), nil
	}
	result, err := p.render(ctx, s, values)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKept, err)
	}
	release, err := keptplan.ReadRelease(ctx, p.live, s.released)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKept, err)
	}
	// Without its HelmRelease, nothing tells where a deployed release's values have come from.
	deployedHasSecrets := release == nil && result.Plan.FromVersion != "" || release != nil && flux.Confidential(release)

	plan := p.newPlan(s, result)
	plan.Needs.Secrets = s.hasSecretValues || deployedHasSecrets || result.UsesLookup || probe.runsCode
	if plan.Needs.IsZero() {
		plan.Summary = summarize(&plan.Whole)
		return plan, nil
	}
	plan.Probe, plan.Withheld = probe.how, withhold(&plan.Whole, result.Summary, plan.Needs, publicWords(s, result.Words))
	if plan.Summary = summarize(plan.Withheld); probe.how != "" && !plan.Failed {
		plan.Summary = "The plan is ready, and nothing was changed"
	}
	return plan, nil
}

func (p *planner) render(ctx context.Context, s *subject, values layers.Values) (chartplan.Result, error) {
	encoded, err := json.Marshal(values.Merged)
	if err != nil {
		return chartplan.Result{}, errors.New("the values can't be encoded")
	}
	result, err := p.compute(ctx, chartplan.Request{
		Config: p.config, Reader: p.live, Instance: s.wanted, Values: encoded, Insecure: s.rules.Insecure(s.wanted.Spec.Chart),
	})
	if err != nil && ctx.Err() == nil && p.clock.Since(s.op.CreationTimestamp.Time) > retryPeriod {
		return chartplan.Failed(err.Error()), nil
	}
	return result, err
}

// unrendered returns the plan of a change that never reaches the renderer. Why must quote no values.
func (p *planner) unrendered(s *subject, why string) *keptplan.Plan {
	plan := p.newPlan(s, chartplan.Failed(why))
	plan.Summary, plan.Withheld = summarize(&plan.Whole), &plan.Whole
	return plan
}

// newPlan adds what the renderer doesn't know.
func (p *planner) newPlan(s *subject, result chartplan.Result) *keptplan.Plan {
	whole := result.Plan
	whole.ComputedAt, whole.Stops = new(metav1.NewTime(p.clock.Now())), s.stops
	if whole.FromVersion == "" {
		whole.FromVersion = s.released.Status.DeployedVersion
	}
	if s.obstacle == "" {
		whole.ToVersion = s.wanted.Spec.Chart.Version
		whole.EnforcedValues = enforcedChanges(policy.InputsOf(s.released).Enforced, policy.InputsOf(s.wanted).Enforced)
	}
	for _, object := range whole.Objects {
		for i, field := range object.Fields {
			// What a chart makes up at each render is often a password.
			if field.Volatile {
				hideValues(object.Fields[i : i+1])
			}
		}
	}
	return &keptplan.Plan{Basis: s.basis, Failed: whole.Failure != "", Whole: whole, Needs: keptplan.Needs{ConfigMaps: s.configMaps}}
}
