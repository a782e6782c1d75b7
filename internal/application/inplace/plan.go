package inplace

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// minReadyTimeout is also a placeholder's, which has no release timeout.
const minReadyTimeout = 5 * time.Minute

func (r *restore) prepare(ctx context.Context) (engines.Result, error) {
	planned, err := r.plan(ctx)
	if err != nil || planned.Outcome != engines.Running {
		return planned, err
	}
	if refused, err := r.Area.Place(ctx, r.run, r.namespace); refused != nil || err != nil {
		return steps.OrError(refused, err)
	}
	if err := r.noteHooks(ctx); err != nil {
		return engines.Result{}, err
	}
	result := r.runner().Begin()
	result.EngineRef, result.LogsRef, result.Outputs = planned.EngineRef, planned.LogsRef, planned.Outputs
	return result, nil
}

// plan checks the backup and the application, and notes what is to be staged. It only reads. Outcome Running means "go ahead".
func (r *restore) plan(ctx context.Context) (engines.Result, error) {
	if err := r.readNamespace(ctx); err != nil {
		return engines.Result{}, err
	}
	if r.parameters.UndoOperation != "" {
		return r.planUndo(ctx)
	}
	if r.startsInstance() {
		r.forgetDeparting()
	}
	planned, err := r.delegate(ctx, &r.Engine, r.source.Plan)
	if err != nil || planned.Outcome != engines.Running {
		return planned, err
	}
	contents, err := r.noteContents()
	if err != nil {
		return engines.Result{}, err
	}
	if r.startsInstance() {
		if refused := r.adaptToStart(&contents); refused != nil {
			return *refused, nil
		}
	} else if len(contents.Claims) == 0 {
		return fail(claims.ReasonBackupNotUsable,
			"the backup holds no volume of instance %s, so there is nothing to replace", r.run.Target.Name), nil
	}
	r.Claims = nil
	for _, stored := range contents.Claims {
		r.Claims = append(r.Claims, replacedClaim{Name: stored.Name, Like: &stored})
	}
	refused, err := r.checkSource(ctx)
	if refused == nil && err == nil {
		refused, err = r.survey(ctx)
	}
	if refused == nil && err == nil {
		r.Area, refused, err = staging.Layout(ctx, r.run, r.namespace, contents)
	}
	if refused != nil || err != nil {
		return steps.OrError(refused, err)
	}
	return planned, nil
}

// noteContents asks the engine what the backup holds. VolSync learns some of it only by restoring.
func (r *restore) noteContents() (staging.Contents, error) {
	contents, err := r.source.Contents(r.runWith(r.Engine))
	r.Origin, r.Caveats = contents.Origin, contents.Caveats
	return contents, err
}

// survey notes the application as it is now, or returns why its claims can't be replaced. It only reads.
func (r *restore) survey(ctx context.Context) (*engines.Result, error) {
	target := r.run.Target
	r.ReadyTimeout.Duration, r.Workloads, r.Remarks = minReadyTimeout, nil, nil
	r.StaysStopped = target.Spec.Stopped
	if release := target.Spec.Release; release != nil {
		r.Release, r.ReadyTimeout.Duration = release.Name, max(minReadyTimeout, release.Timeout.Value())
	}
	if target.Spec.Chart != nil {
		r.ChartVersion = target.Spec.Chart.Version
	}
	if r.reverts() {
		r.ChartVersion = cmp.Or(target.Status.DeployedVersion, r.ChartVersion)
	}
	if refused := r.checkVersion(); refused != nil {
		return refused, nil
	}
	application := r.namespace.Application(target)
	for _, w := range standstill.Stoppable(r.namespace, target) {
		r.Workloads = append(r.Workloads, workload{Workload: w})
	}
	for i := range r.Claims {
		c := &r.Claims[i]
		if refused := r.checkClaim(application, c.Name); refused != nil {
			return refused, nil
		}
		if refused, err := r.noteClaim(ctx, c); refused != nil || err != nil {
			return refused, err
		}
	}
	if refused := r.checkUse(application); refused != nil {
		return refused, nil
	}
	if others := slices.DeleteFunc(slices.Clone(application.Claims), r.replaces); len(others) > 0 {
		why := "not in the backup"
		if r.parameters.UndoOperation != "" {
			why = "without a volume to put back"
		}
		r.Remarks = append(r.Remarks, why+", and so not replaced: "+claims.Join(others))
	}
	if refused, err := r.checkQuotas(ctx); refused != nil || err != nil {
		return refused, err
	}
	return standstill.CheckRestart(ctx, r.run.Client, r.namespace, target)
}

// checkVersion keeps data from meeting the code of another version. The spec counts as
// well as what runs, because Flux tries it afresh when the release is resumed.
func (r *restore) checkVersion() *engines.Result {
	target, origin := r.run.Target, r.Origin
	chart, deployed := target.Spec.Chart, target.Status.DeployedVersion
	written := "the backup was taken"
	otherwise := "restore with release Revert, or choose another backup"
	if r.parameters.UndoOperation != "" || r.startsInstance() {
		otherwise = "choose another backup"
	}
	if r.parameters.UndoOperation != "" {
		written = "the replaced data was written"
	}
	switch {
	case chart == nil:
	case origin.Chart != "" && origin.Chart != chart.Name:
		return refuse(reasonVersion,
			"the backup is of chart %s, and instance %s has chart %s; choose another backup", origin.Chart, target.Name, chart.Name)
	case r.reverts():
	case origin.ChartVersion == "":
		r.Remarks = append(r.Remarks, "the backup's chart version is not known, and so is not checked")
	case !flux.SameVersion(origin.ChartVersion, chart.Version):
		return refuse(reasonVersion, "%s at chart version %s, and instance %s asks for %s; "+
			"set its spec.chart.version to %[2]s and restore again, or %[5]s",
			written, origin.ChartVersion, target.Name, chart.Version, otherwise)
	case deployed != "" && !flux.SameVersion(origin.ChartVersion, deployed):
		return refuse(reasonVersion,
			"%s at chart version %s, and instance %s still runs %s; restore again once its status.deployedVersion is %[2]s",
			written, origin.ChartVersion, target.Name, deployed)
	}
	return nil
}
