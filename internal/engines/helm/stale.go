package helm

import (
	"context"
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// An Upgrade can wait for days after it was admitted, so it is checked again before it changes anything.

// The keys of status.admitted.facts that describe the target at admission. The first release stored none of them.
const (
	factChartURL     = "chartURL"
	factChartVersion = "chartVersion"
	factCatalogID    = "catalogId"
)

func factsOf(target *appsv1alpha1.ApplicationInstance) map[string]string {
	return map[string]string{
		factChartURL: target.Spec.Chart.URL, factChartVersion: target.Spec.Chart.Version, factCatalogID: target.Spec.AppRef.CatalogID,
	}
}

// checkChange returns the target as the upgrade would leave it now. If that is nil, it returns a failure or an error.
func (u *upgrade) checkChange(ctx context.Context) (wanted *appsv1alpha1.ApplicationInstance, failure engines.Result, err error) {
	target := u.run.Target
	if target.Spec.Suspend {
		return nil, engines.Report(engines.Failed, reasonRefused,
			"ApplicationInstance %s is suspended; set its spec.suspend to false and create a new Operation", target.Name), nil
	}
	if target.Spec.Stopped {
		return nil, engines.Report(engines.Failed, reasonRefused,
			"ApplicationInstance %s is stopped; set its spec.stopped to false and create a new Operation", target.Name), nil
	}
	wanted, errs := upgraded(target, u.parameters)
	if len(errs) > 0 {
		return nil, engines.Report(engines.Failed, reasonRefused, "%v", errs.ToAggregate()), nil
	}
	problem := changeSinceAdmission(u.run.Operation.Status.Admitted.Facts, target, wanted)
	if problem == "" {
		if problem, err = u.policyViolation(ctx, wanted); err != nil {
			return nil, engines.Result{}, err
		}
	}
	if problem != "" {
		return nil, engines.Report(engines.Failed, reasonStale,
			"The instance is unchanged, because since this Upgrade was admitted, %s. If it is still wanted, create it again", problem), nil
	}
	return wanted, engines.Result{}, nil
}

// changeSinceAdmission says what makes this another upgrade than the one that was admitted, or nothing.
func changeSinceAdmission(facts map[string]string, target, wanted *appsv1alpha1.ApplicationInstance) string {
	if facts[factChartVersion] == "" {
		return ""
	}
	chart, version := target.Spec.Chart, wanted.Spec.Chart.Version
	switch {
	case !isSameURL(facts[factChartURL], chart.URL):
		return fmt.Sprintf("spec.chart.url has changed from %s to %s", facts[factChartURL], chart.URL)
	case facts[factCatalogID] != target.Spec.AppRef.CatalogID:
		return fmt.Sprintf("spec.appRef.catalogId has changed from %s to %s", facts[factCatalogID], target.Spec.AppRef.CatalogID)
	case isOlder(version, chart.Version) && !isOlder(version, facts[factChartVersion]):
		return fmt.Sprintf("the instance has moved to version %s, so %s has become a downgrade", chart.Version, version)
	}
	return ""
}

// policyViolation names a rule of the Cluster or the catalog that the change would now break, or nothing.
func (u *upgrade) policyViolation(ctx context.Context, wanted *appsv1alpha1.ApplicationInstance) (string, error) {
	var clusters opsv1alpha1.ClusterList
	if err := u.run.Client.List(ctx, &clusters); err != nil {
		return "", fmt.Errorf("reading the Cluster: %w", err)
	}
	var entries appsv1alpha1.CatalogEntryList
	if err := u.run.Client.List(ctx, &entries); err != nil {
		return "", fmt.Errorf("reading the catalog: %w", err)
	}
	rules := policy.Instances{Cluster: policy.Oldest(policy.Pointers(clusters.Items)), Entries: policy.Pointers(entries.Items)}
	if violations := rules.NewViolations(wanted, u.run.Target); len(violations) > 0 {
		return "policy has come to refuse it: " + violations[0].String(), nil
	}
	return "", nil
}

func isSameURL(a, b string) bool {
	first, firstErr := chartref.ParseURL(a)
	second, secondErr := chartref.ParseURL(b)
	return a == b || firstErr == nil && secondErr == nil && first.Equal(second)
}

func isOlder(version, than string) bool {
	first, firstErr := chartref.ParseVersion(version)
	second, secondErr := chartref.ParseVersion(than)
	return firstErr == nil && secondErr == nil && first.LessThan(second)
}
