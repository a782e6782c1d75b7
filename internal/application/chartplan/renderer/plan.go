package renderer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// failure is why a chart has no plan.
type failure struct {
	// summary quotes nothing, while cause may.
	summary string
	cause   error
}

func (f *failure) Error() string {
	if f.cause == nil {
		return f.summary
	}
	return f.summary + ": " + f.cause.Error()
}

// planner is the work on one job.
type planner struct {
	job     chartplan.Job
	cluster *cluster
	values  map[string]any
	// deployed is the release as Helm has stored it.
	deployed deployed
	chart    *chartv2.Chart
	lookups  *lookups

	plan       opsv1alpha1.OperationPlan
	usesLookup bool
	// chartWords has the words of both charts, and secrets what must not be shown.
	chartWords sets.Set[string]
	secrets    secretData
}

func answer(ctx context.Context, job chartplan.Job) chartplan.Answer {
	p := &planner{job: job, values: map[string]any{}, chartWords: sets.New[string](), secrets: newSecretData()}
	var result chartplan.Result
	if err := p.compute(ctx); err != nil {
		failed, isFailure := errors.AsType[*failure](err)
		if !isFailure {
			// The error's own text can hold a name that the chart has made.
			return chartplan.Answer{Unavailable: "the cluster did not answer the renderer (" + reasonOf(err) + ")"}
		}
		result.Summary, p.plan.Failure = failed.summary, p.message(failed.Error(), maxFailureBytes)
	}
	result.Plan = bounded(p.plan)
	result.UsesLookup = p.usesLookup || p.lookups != nil && p.lookups.wasCalled.Load()
	result.Words = knownWords(result.Plan, p.chartWords)
	return chartplan.Answer{Result: result}
}

func (p *planner) compute(ctx context.Context) (err error) {
	if err := json.Unmarshal(p.job.Values, &p.values); err != nil {
		return &failure{summary: "the values are not a map"}
	}
	if p.values == nil {
		p.values = map[string]any{}
	}
	if p.cluster, err = connect(p.job); err != nil {
		return err
	}
	if err := p.readDeployed(ctx); err != nil {
		return err
	}
	if err := p.readCharts(ctx); err != nil {
		return err
	}
	p.findUnknownValues()
	if p.changesNothing() {
		p.note("The chart and the values are those that are deployed, so Helm will not run.")
		return nil
	}
	if err := chartutil.ProcessDependencies(p.chart, common.Values(p.values)); err != nil {
		return &failure{"the chart's dependencies can't be resolved", err}
	}
	if err := p.checkSchemas(); err != nil {
		return err
	}
	first, second, err := p.renderTwice()
	if err != nil {
		return err
	}
	steps, err := p.steps(ctx, first, second)
	if err != nil {
		return err
	}
	if err := p.tryAll(ctx, steps); err != nil {
		return err
	}
	claims, err := p.cluster.claims(ctx)
	if err != nil {
		return err
	}
	p.findDroppedClaims(first, claims)
	p.describe(steps)
	p.checkQuotas(steps, claims)
	return nil
}

// changesNothing reports whether Flux would find the release as it is wanted.
func (p *planner) changesNothing() bool {
	old := p.deployed.release
	if old == nil || !p.deployed.isSettled {
		return false
	}
	sameValues := len(old.Config)+len(p.values) == 0 || reflect.DeepEqual(old.Config, p.values)
	return sameValues && old.Chart.Name() == p.chart.Name() && old.Chart.Metadata.Version == p.chart.Metadata.Version
}

// note adds a sentence once. It must quote nothing from the chart or the cluster.
func (p *planner) note(text string) {
	if !slices.Contains(p.plan.Notes, text) {
		p.plan.Notes = append(p.plan.Notes, text)
	}
}

func (p *planner) finding(subject, format string, args ...any) opsv1alpha1.PlanFinding {
	return opsv1alpha1.PlanFinding{Subject: p.name(subject), Message: p.message(fmt.Sprintf(format, args...), maxMessageBytes)}
}
