package inplace

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// minReadyTimeout is also a placeholder's, which has no release timeout.
const minReadyTimeout = 5 * time.Minute

const caveatUnknownVersion = "the backup's chart version is not known, and so is not checked"

func refuse(reason, format string, args ...any) *engines.Result {
	return new(engines.Report(engines.Failed, reason, format, args...))
}

func (m *machine) prepare(ctx context.Context) (engines.Result, error) {
	var err error
	if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
		return engines.Result{}, err
	}
	prepared, err := m.survey(ctx)
	if err != nil || prepared.Outcome != engines.Running {
		return prepared, err
	}
	// They are noted once Flux can no longer change them.
	m.Workloads, m.Claims = nil, nil
	return withEngineDetails(m.report(engines.Running, string(stepHold), "the backup can replace the application's volumes"), prepared), nil
}

// survey checks the backup and the application, and notes what is to be stopped and
// replaced. It changes nothing in the cluster. Outcome Running means "go ahead".
func (m *machine) survey(ctx context.Context) (engines.Result, error) {
	prepared, err := m.delegate(ctx, m.restore.Prepare)
	if err != nil || prepared.Outcome != engines.Running {
		return prepared, err
	}
	contents, err := m.restore.Contents(m.inner())
	if err != nil {
		return engines.Result{}, err
	}
	target := m.run.Target
	m.ReadyTimeout.Duration, m.Workloads, m.Claims, m.Caveats = minReadyTimeout, nil, nil, nil
	if target.Spec.Release != nil {
		m.Release, m.ReadyTimeout.Duration = target.Spec.Release.Name, max(minReadyTimeout, target.Spec.Release.Timeout.Value())
	}
	if target.Spec.Chart != nil {
		m.ChartVersion = target.Spec.Chart.Version
	}
	if len(contents.Claims) == 0 {
		return *refuse(claims.ReasonBackupNotUsable, "the backup holds no volume of instance %s, so there is nothing to replace", target.Name), nil
	}
	if refusal := m.checkVersion(contents.Origin); refusal != nil {
		return *refusal, nil
	}
	application := m.namespace.Application(target)
	for _, w := range application.Workloads {
		if m.stoppable(w) {
			m.Workloads = append(m.Workloads, workload{Kind: w.Kind, Name: w.Name, UID: w.UID})
		}
	}
	for _, name := range contents.Claims {
		if refusal := m.checkClaim(application, name); refusal != nil {
			return *refusal, nil
		}
		noted, usable, err := m.noteClaim(ctx, name)
		if err != nil {
			return engines.Result{}, err
		}
		if !usable {
			return *refuse(claims.ReasonClaimNotBound, "claim %s has no volume that could be retained; delete it and restore again", name), nil
		}
		m.Claims = append(m.Claims, noted)
	}
	if others := slices.DeleteFunc(slices.Clone(application.Claims), m.replaces); len(others) > 0 {
		m.Caveats = append(m.Caveats, "not in the backup, and so not replaced: "+claims.Join(others))
	}
	return prepared, nil
}

// checkVersion keeps data from meeting the code of another version. The spec counts as
// well as what runs, because Flux tries it afresh when the release is resumed.
func (m *machine) checkVersion(origin Origin) *engines.Result {
	target := m.run.Target
	chart, deployed := target.Spec.Chart, target.Status.DeployedVersion
	switch {
	case chart == nil:
	case origin.Chart != "" && origin.Chart != chart.Name:
		return refuse(reasonVersion, "the backup is of chart %s, and instance %s has chart %s; choose another backup", origin.Chart, target.Name, chart.Name)
	case origin.ChartVersion == "":
		m.Caveats = append(m.Caveats, caveatUnknownVersion)
	case !flux.SameVersion(origin.ChartVersion, chart.Version):
		return refuse(reasonVersion, "the backup was taken at chart version %s, and instance %s asks for %s; set its spec.chart.version to %[1]s and restore again, or choose another backup",
			origin.ChartVersion, target.Name, chart.Version)
	case deployed != "" && !flux.SameVersion(origin.ChartVersion, deployed):
		return refuse(reasonVersion, "the backup was taken at chart version %s, and instance %s still runs %s; restore again once its status.deployedVersion is %[1]s",
			origin.ChartVersion, target.Name, deployed)
	}
	return nil
}

// recheckVersion is for an engine that learns only by restoring which backup its parameters choose.
func (m *machine) recheckVersion(origin Origin) *engines.Result {
	m.Caveats = slices.DeleteFunc(m.Caveats, func(caveat string) bool { return caveat == caveatUnknownVersion })
	switch {
	case m.ChartVersion == "":
	case origin.ChartVersion == "":
		m.Caveats = append(m.Caveats, caveatUnknownVersion)
	case !flux.SameVersion(origin.ChartVersion, m.ChartVersion):
		return new(m.fail(reasonVersion, "the restored backup was taken at chart version %s, and the instance runs %s", origin.ChartVersion, m.ChartVersion))
	}
	return nil
}

// belongsToAnotherInstance reports whether an object is marked as another instance's, whatever else it says.
func (m *machine) belongsToAnotherInstance(object *metav1.ObjectMeta) bool {
	release, instance := object.Labels[claims.ReleaseNameLabel], object.Labels[appsv1alpha1.InstanceLabel]
	if release != "" && m.Release != "" {
		return release != m.Release || object.Labels[claims.ReleaseNamespaceLabel] != m.run.Operation.Namespace
	}
	return instance != "" && instance != m.run.Target.Name
}

// stoppable leaves out a bare Pod, which nothing would start again, and an operator's workload, which something would.
func (m *machine) stoppable(w claims.Workload) bool {
	return w.Kind != "Pod" && metav1.GetControllerOf(&w.ObjectMeta) == nil && !m.belongsToAnotherInstance(&w.ObjectMeta)
}

// checkClaim refuses a claim that isn't the application's alone. A tenant can edit what a backup says it holds.
func (m *machine) checkClaim(application claims.Application, name string) *engines.Result {
	if live := m.namespace.Claim(name); live != nil {
		if !slices.Contains(application.Claims, name) || m.belongsToAnotherInstance(&live.ObjectMeta) {
			return refuse(reasonNotReplaceable, "claim %s is not instance %s's, and inPlace replaces no other", name, m.run.Target.Name)
		}
		if owner := metav1.GetControllerOf(live); owner != nil && owner.Kind != workloads.KindStatefulSet {
			return refuse(reasonNotReplaceable, "claim %s is controlled by %s %s, which would create it again; restore by its operator's means", name, owner.Kind, owner.Name)
		}
	}
	for _, w := range m.namespace.Workloads {
		stopped := slices.ContainsFunc(m.Workloads, func(ours workload) bool { return ours.UID == w.UID })
		if w.Uses(name) && !stopped && w.Kind != workloads.KindCronJob {
			return refuse(claims.ReasonClaimInUse, "%s uses claim %s, and a restore can't stop it: it is a bare Pod, an operator's, or not instance %s's; remove it and restore again",
				w, name, m.run.Target.Name)
		}
	}
	for _, pod := range m.namespace.Users(name) {
		if !m.runs(&pod) && !ofJob(&pod) {
			return refuse(claims.ReasonClaimInUse, "Pod %s uses claim %s, and is of no workload that a restore can stop; remove it and restore again", pod.Name, name)
		}
	}
	return nil
}

func (m *machine) replaces(name string) bool {
	return slices.ContainsFunc(m.Claims, func(c replacedClaim) bool { return c.Name == name })
}

func (m *machine) claimNames() string {
	names := make([]string, len(m.Claims))
	for i, c := range m.Claims {
		names[i] = c.Name
	}
	return claims.Join(names)
}
