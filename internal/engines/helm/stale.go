package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// An Upgrade can wait for days after it was admitted, so it is checked again before each leg changes anything.

// The keys of status.admitted.facts. The first release stored none of them, and the next only the first three.
const (
	// These describe the target at admission.
	factChartURL     = "chartURL"
	factChartVersion = "chartVersion"
	factCatalogID    = "catalogId"
	factChartName    = "chartName"
	// factToVersion fixes the version of toLatest. Like factStops, it also tells an approver what is asked for.
	factToVersion = "toVersion"
	factStops     = "stops"
	// factSecrets lists the Secrets that the requester was found to be allowed to get.
	factSecrets = "secrets"
	// These are set for the guards that were admitted, by the parameters or by the target's spec.upgradePolicy.
	factBacksUp  = "backsUp"
	factRestores = "restores"
)

func (r request) facts(wanted *appsv1alpha1.ApplicationInstance, stops []string) map[string]string {
	chart := r.target.Spec.Chart
	facts := map[string]string{
		factChartURL: chart.URL, factChartName: chart.Name, factChartVersion: chart.Version, factCatalogID: r.target.Spec.AppRef.CatalogID,
	}
	if r.version != "" || r.parameters.ToRevision != 0 {
		facts[factToVersion] = wanted.Spec.Chart.Version
	}
	for key, list := range map[string][]string{factStops: stops, factSecrets: r.newSecrets(wanted)} {
		if len(list) > 0 {
			facts[key] = strings.Join(list, ",")
		}
	}
	for key, isSet := range map[string]bool{factBacksUp: r.guards.backsUp, factRestores: r.guards.restores} {
		if isSet {
			facts[key] = "true"
		}
	}
	return facts
}

// Obstacle is a reason why an Upgrade can't go on, and that trying again won't remove. It quotes no values.
type Obstacle struct {
	// Reason is that with which the Upgrade fails.
	Reason  string
	Message string
}

// Error returns the message.
func (o *Obstacle) Error() string {
	return o.Message
}

func stale(format string, args ...any) *Obstacle {
	what := fmt.Sprintf(format, args...)
	return &Obstacle{reasonStale, "since this Upgrade was admitted, " + what + ". If it is still wanted, create it again"}
}

// Change returns what an Upgrade that has not begun would make of its target now, with the
// catalog's enforced values, and the stops on the way. An error that won't pass is an *Obstacle.
func Change(ctx context.Context, run engines.Run) (wanted *appsv1alpha1.ApplicationInstance, stops []string, err error) {
	r, err := newRequest(run.Operation, run.Target)
	if err != nil {
		return nil, nil, err
	}
	way, err := r.judge(ctx, run.Client, false)
	return way.wanted, way.stops, err
}

// route is what is left of an Upgrade, and the policy that it was judged by.
type route struct {
	wanted *appsv1alpha1.ApplicationInstance
	stops  []string
	rules  policy.Instances
}

// judge works out the rest of the Upgrade, and holds it to what was admitted and to the present policy.
func (r request) judge(ctx context.Context, reader client.Reader, hasReachedStop bool) (route, error) {
	if problem := r.editInTheWay(); problem != "" {
		return route{}, &Obstacle{reasonSuperseded, problem}
	}
	rules, err := readPolicy(ctx, reader)
	if err != nil {
		return route{}, err
	}
	wanted, errs, err := r.wanted(ctx, reader, rules)
	switch {
	case err != nil:
		return route{}, err
	case len(errs) > 0 && r.parameters.ToRevision != 0:
		return route{}, stale("revision %d has ceased to be kept", r.parameters.ToRevision)
	case len(errs) > 0:
		return route{}, &Obstacle{reasonRefused, errs.ToAggregate().Error()}
	}
	// The leg to a stop may itself have moved the chart.
	if hasMovedItself := hasReachedStop && r.parameters.ToRevision != 0; !hasMovedItself {
		if problem := r.changeSinceAdmission(wanted); problem != "" {
			return route{}, stale("%s", problem)
		}
	}
	if violations := rules.NewViolations(wanted, r.target); len(violations) > 0 {
		return route{}, stale("policy has come to refuse it: %s", violations[0])
	}
	if r.guards.and(guardsOf(r.target.Spec.UpgradePolicy)) != r.guards {
		return route{}, stale("the instance's spec.upgradePolicy has come to ask for more guards")
	}
	stops, problem := r.stopsTo(wanted, rules)
	if problem != "" {
		return route{}, stale("it has become impossible: %s", problem)
	}
	return route{wanted: wanted, stops: stops, rules: rules}, nil
}

// changeSinceAdmission says what makes this another upgrade than the one that was admitted, or nothing.
func (r request) changeSinceAdmission(wanted *appsv1alpha1.ApplicationInstance) string {
	facts := r.operation.Status.Admitted.Facts
	if facts[factChartVersion] == "" {
		return ""
	}
	chart, version := r.target.Spec.Chart, wanted.Spec.Chart.Version
	switch {
	case !isSameURL(facts[factChartURL], chart.URL):
		return fmt.Sprintf("spec.chart.url has changed from %s to %s", facts[factChartURL], chart.URL)
	case facts[factChartName] != "" && facts[factChartName] != chart.Name:
		return fmt.Sprintf("spec.chart.name has changed from %s to %s", facts[factChartName], chart.Name)
	case facts[factCatalogID] != r.target.Spec.AppRef.CatalogID:
		return fmt.Sprintf("spec.appRef.catalogId has changed from %s to %s", facts[factCatalogID], r.target.Spec.AppRef.CatalogID)
	case isOlder(version, chart.Version) && !isOlder(version, facts[factChartVersion]):
		return fmt.Sprintf("the instance has moved to version %s, so %s has become a downgrade", chart.Version, version)
	}
	for _, name := range r.newSecrets(wanted) {
		if !slices.Contains(strings.Split(facts[factSecrets], ","), name) {
			return fmt.Sprintf("the instance has ceased to use Secret %s as revision %d does", name, r.parameters.ToRevision)
		}
	}
	return ""
}

// checkStart returns what is left of the upgrade, if that can go on now. Otherwise it returns a failure or an error.
func (u *upgrade) checkStart(ctx context.Context) (way *route, failure engines.Result, err error) {
	pausedBy := ""
	switch spec := &u.run.Target.Spec; {
	case spec.Suspend:
		pausedBy = "suspended; set its spec.suspend"
	case spec.Stopped:
		pausedBy = "stopped; set its spec.stopped"
	}
	if pausedBy != "" {
		message := fmt.Sprintf("ApplicationInstance %s is %s to false and create a new Operation", u.run.Target.Name, pausedBy)
		return nil, u.failure(&Obstacle{reasonRefused, message}), nil
	}
	judged, err := u.judge(ctx, u.run.Client, u.hasReachedStop())
	if obstacle, isObstacle := errors.AsType[*Obstacle](err); isObstacle {
		return nil, u.failure(obstacle), nil
	} else if err != nil {
		return nil, engines.Result{}, err
	}
	return &judged, engines.Result{}, nil
}

// checkLeg returns the target as the leg in hand would leave it now. If that is nil, it returns a failure or an error.
func (u *upgrade) checkLeg(ctx context.Context) (wanted *appsv1alpha1.ApplicationInstance, failure engines.Result, err error) {
	if u.fingerprint(u.run.Target) != u.Before {
		return nil, u.superseded(), nil
	}
	way, failure, err := u.checkStart(ctx)
	if way == nil {
		return nil, failure, err
	}
	// This comes late, so that a chart that has moved ends as Stale. Only another source of values is left to find here.
	if !u.matches(u.run.Target, u.Before) {
		return nil, u.superseded(), nil
	}
	for _, stop := range way.stops {
		if !slices.ContainsFunc(u.Stops, func(known string) bool { return !isOlder(known, stop) && !isOlder(stop, known) }) {
			return nil, u.failure(stale("version %s has become a stop on its way", stop)), nil
		}
	}
	return u.legTarget(way), engines.Result{}, nil
}

func (u *upgrade) failure(obstacle *Obstacle) engines.Result {
	return engines.Report(engines.Failed, obstacle.Reason, "%s, because %s", u.unchanged(), obstacle.Message)
}

// readPolicy returns the rules of the Cluster and of the catalog.
func readPolicy(ctx context.Context, reader client.Reader) (policy.Instances, error) {
	var clusters opsv1alpha1.ClusterList
	if err := reader.List(ctx, &clusters); err != nil {
		return policy.Instances{}, fmt.Errorf("reading the Cluster: %w", err)
	}
	rules, err := readCatalog(ctx, reader)
	rules.Cluster = policy.Oldest(policy.Pointers(clusters.Items))
	return rules, err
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
