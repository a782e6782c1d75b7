package helm

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type stored = appsv1alpha1.ApplicationInstance

const (
	toLatest   = `{"toLatest":true}`
	toRevision = `{"toRevision":1}`
)

func TestEveryStepOfEveryLeg(t *testing.T) {
	for name, begin := range map[string]func(*testing.T) *journey{
		"a version and values": func(t *testing.T) *journey { return newJourney(t, guarded).admitted() },
		"a revision":           func(t *testing.T) *journey { return newJourney(t, toRevision).admitted() },
		"an edit":              guardedEdit,
	} {
		t.Run(name, func(t *testing.T) {
			stepstest.EveryStep(t, func(t *testing.T) stepstest.World { return begin(t).world() })
		})
	}
}

func TestFailureGoesBackToTheLastStop(t *testing.T) {
	j := newJourney(t, guarded).admitted()
	j.failsAt = "2.0.0"
	d := stepstest.NewDriver(t, j.world())
	d.Finish()
	wantEnding(t, d, "Failed/HelmUpgradeFailed: back at version 1.5.0 (the last stop that it reached on the way to 2.0.0), and Restore")
	var steps []string
	for _, step := range j.op.Status.Steps {
		steps = append(steps, step.Name+" "+string(step.State))
	}
	const wantSteps = "BackingUp@1.5.0 Succeeded, ChangingInstance@1.5.0 Succeeded, AwaitingRelease@1.5.0 Succeeded, " +
		"BackingUp Undone, ChangingInstance Undone, AwaitingRelease Failed"
	if got := strings.Join(steps, ", "); got != wantSteps || !slices.Equal(j.deployed, []string{"1.5.0", "2.0.0", "1.5.0"}) {
		t.Errorf("Helm was given %v in the steps %s", j.deployed, got)
	}
	if len(j.backups) != 2 || j.data != "1.5.0" || j.spec() != "1.5.0"+oldValues {
		t.Errorf("the Backups are %v, the data is %s, and the spec %s", j.backups, j.data, j.spec())
	}
	if start := policy.TimeoutStart(j.op); !start.Equal(j.op.Status.Steps[2].FinishedAt) {
		t.Errorf("the timeout counts from %v, and not from the stop", start)
	}
	if failed := j.instance(); !policy.HasEverFailed(failed, "2.0.0") || policy.HasEverFailed(failed, "1.5.0") {
		t.Errorf("the annotations are %v", failed.Annotations)
	}
}

func TestEnforcedValuesArriveOnlyWithAChange(t *testing.T) {
	for parameters, want := range map[string]string{
		`{"targetVersion":"1.0.0"}`: formerEnforced, `{"valuesPatch":{"off":true}}`: presentEnforced, toRevision: presentEnforced,
	} {
		j := newJourney(t, parameters).admitted()
		stepstest.NewDriver(t, j.world()).Finish()
		if got := string(j.instance().Status.CatalogValues.Enforced.Raw); got != want {
			t.Errorf("after %s, the enforced values are %s, want %s", parameters, got, want)
		}
	}
}

func TestToRevisionDeploysAllItsInputs(t *testing.T) {
	j := newJourney(t, toRevision).admitted()
	stepstest.NewDriver(t, j.world()).Finish()
	if !policy.SameInputs(policy.InputsOf(j.instance()), otherInputs()) {
		t.Errorf("the spec is %+v", j.instance().Spec)
	}
}

// happenings are what may happen to a journey, by name.
var happenings = map[string]func(*journey){
	"new stop": func(j *journey) {
		j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Spec.Versions.Stops = append(e.Spec.Versions.Stops, "1.7.0") })
	},
	"forbidden stop": func(j *journey) {
		j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Spec.Versions.Forbidden = []string{"1.5.0"} })
	},
	"stop not allowed": func(j *journey) {
		j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Spec.Versions.Allowed = []string{"1.0.0", "2.0.0"} })
	},
	"high minimum": func(j *journey) {
		j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Spec.Versions.Minimum = "2.0.0" })
	},
	"newer version": func(j *journey) {
		j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Status.Versions[0].Version = "3.0.0" })
	},
	"no versions": func(j *journey) { j.editEntry(func(e *appsv1alpha1.CatalogEntry) { e.Status.Versions = nil }) },
	"policy": func(j *journey) {
		j.update(func(i *stored) {
			i.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{OnFailure: appsv1alpha1.OnFailureRollbackAndRestore}
		})
	},
	"edit": func(j *journey) {
		inputs := otherInputs()
		inputs.Chart.Version = "2.0.1"
		j.hold(inputs)
	},
	"edit fails": func(j *journey) { j.update(func(i *stored) { i.Status.HeldEdit.Phase = appsv1alpha1.HeldEditFailed }) },
	"revert": func(j *journey) {
		j.update(func(i *stored) { *i = *policy.Released(i); i.Status.HeldEdit = nil })
		j.stored = &j.instance().Spec
	},
	"uses the password": func(j *journey) {
		j.update(func(i *stored) { i.Spec.SecretValues = otherInputs().SecretValues })
	},
	"drops the password": func(j *journey) { j.update(func(i *stored) { i.Spec.SecretValues = nil }) },
	"forgets revisions":  func(j *journey) { j.update(func(i *stored) { i.Status.Revisions = nil }) },
	"eight revisions": func(j *journey) {
		j.update(func(i *stored) {
			for range 8 {
				addRevision(i, j.start)
			}
		})
	},
	"of a fleet": func(j *journey) { j.op.Labels = map[string]string{opsv1alpha1.FleetOperationLabel: "uid"} },
	"scheduled":  func(j *journey) { j.op.Labels = map[string]string{opsv1alpha1.ScheduleLabel: "uid"} },
	"helm fails": func(j *journey) { j.failsAt = "1.5.0" },
	"last failed": func(j *journey) {
		j.update(func(i *stored) { i.Status.Revisions[0].Outcome = appsv1alpha1.RevisionFailed })
	},
	"stop failed long ago": func(j *journey) {
		j.update(func(i *stored) { i.Annotations = map[string]string{policy.FailedVersionsAnnotation: "1.2.0,1.5.0"} })
	},
}

func (j *journey) let(names string) {
	for name := range strings.SplitSeq(names, ", ") {
		if name != "" {
			happenings[name](j)
		}
	}
}

func TestAdmissionByTheTargetAndTheCatalog(t *testing.T) {
	const toTwo, withStop = "to 2.0.0", ", warning the upgrade"
	for _, test := range []struct{ parameters, before, want string }{
		{toLatest, "", toTwo + withStop},
		{toLatest, "no versions", "NoNewerVersion"},
		{`{"targetVersion":"0.9.0"}`, "", "to 0.9.0"},
		{`{"targetVersion":"0.9.0"}`, "of a fleet", "NoNewerVersion"},
		{toLatest, "last failed", toTwo + withStop},
		{toLatest, "scheduled", toTwo + withStop},
		{toLatest, "scheduled, last failed", "VersionHasFailed"},
		{toLatest, "scheduled, stop failed long ago", "VersionHasFailed"},
		{toLatest, "forbidden stop", "PolicyViolation"},
		{toLatest, "stop not allowed", "PolicyViolation"},
		{toLatest, "high minimum", toTwo + withStop},
		{toLatest, "policy", toTwo + ", Backup for spec.upgradePolicy, Restore for spec.upgradePolicy" + withStop},
		{`{"targetVersion":"1.2.0","backupFirst":false}`, "policy",
			"to 1.2.0, Backup for spec.upgradePolicy, Restore for spec.upgradePolicy, warning spec.upgradePolicy of"},
		{toRevision, "", toTwo + ", update app, get login, get password" + withStop + ", warning toRevision deploys"},
		{toRevision, "uses the password", toTwo + ", update app, get login" + withStop + ", warning toRevision deploys"},
		{toRevision, "eight revisions", "PolicyViolation"},
		{toLatest, "edit", "EditHeld"},
		{toLatest, "edit, edit fails", "EditHeld"},
		{toRevision, "edit", "EditHeld"},
		{`{"toRevision":3}`, "edit, edit fails", "EditHeld"},
		{`{"toRevision":2}`, "edit, edit fails", "to 1.0.0, update app, warning toRevision deploys"},
		{`{"toLatest":true,"planOnly":true}`, "policy, edit", toTwo},
	} {
		t.Run(test.parameters+" after "+test.before, func(t *testing.T) {
			j := newJourney(t, test.parameters)
			j.let(test.before)
			if got := summarize(j.admit()); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
	t.Run("an edit needs no more rights than it did", func(t *testing.T) {
		const want = toTwo + ", Backup for spec.parameters.onFailure, Restore for spec.parameters.onFailure" + withStop
		if got := summarize(guardedEdit(t).admit()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func summarize(admission engines.Admission) string {
	if admission.Refusal != nil {
		return string(admission.Refusal.Cause.Type)
	}
	parts := []string{"to " + admission.Facts[factToVersion]}
	for _, right := range admission.Rights {
		parts = append(parts, right.Verb+" "+right.Name)
	}
	for _, child := range admission.Children {
		parts = append(parts, string(child.Type)+" for "+child.Field.String())
	}
	for _, warning := range admission.Warnings {
		parts = append(parts, "warning "+strings.Join(strings.Fields(warning)[:2], " "))
	}
	return strings.Join(parts, ", ")
}

func TestWhatHappensOnTheWay(t *testing.T) {
	const anEdit, superseded, succeeded = "an edit", "Failed/HelmUpgradeSuperseded: ", "Succeeded/HelmUpgradeSucceeded: "
	const backUp, awaitStop = "BackingUp@1.5.0", "AwaitingRelease@1.5.0"
	for _, test := range []struct {
		parameters, before string
		// meanwhile happens once the step is in hand, or with no step before the start.
		step, meanwhile    string
		want, wantDeployed string
	}{
		{toLatest, "", "", "newer version", succeeded + "version 2.0.0", "1.5.0 2.0.0"},
		{toLatest, "", "", "new stop", succeeded, "1.5.0 1.7.0 2.0.0"},
		{toLatest, "", awaitStop, "new stop", "Failed/Stale: 1.7.0 has become a stop", "1.5.0"},
		{toLatest, "", "", "forbidden stop", "Failed/Stale: may not skip version 1.5.0", ""},
		{toLatest, "", "", "policy", "Failed/Stale: more guards", ""},
		{toLatest, "policy", "", "helm fails", "Failed/HelmUpgradeFailed: has put its data back", "1.5.0 1.0.0"},
		{toLatest, "", "", "edit", superseded + "holds an edit", ""},
		{toLatest, "", awaitStop, "edit", superseded + "stays at version 1.5.0", "1.5.0"},
		{toLatest, "", awaitStop, "edit, helm fails", "Failed/HelmUpgradeFailed: back at version 1.0.0", "1.5.0 1.0.0"},
		{toRevision, "", "", "forgets revisions", "Failed/Stale: ceased to be kept", ""},
		{toRevision, "uses the password", "", "drops the password", "Failed/Stale: Secret password", ""},
		{anEdit, "", "", "edit", superseded + "The instance is unchanged", ""},
		{anEdit, "", "", "revert", superseded + "The instance is unchanged", ""},
		{anEdit, "", backUp, "edit", superseded + "The instance is unchanged", ""},
		{anEdit, "", "ChangingInstance@1.5.0", "revert", superseded + "The instance is unchanged", ""},
		{anEdit, "", awaitStop, "edit", superseded + "stays at version 1.5.0", "1.5.0"},
		{anEdit, "", awaitStop, "edit, helm fails", "Failed/HelmUpgradeFailed: has put its data back", "1.5.0 1.0.0"},
		{anEdit, "", stepAwait, "edit", succeeded, "1.5.0 2.0.0"},
	} {
		t.Run(strings.Join([]string{test.parameters, test.step, test.meanwhile}, " "), func(t *testing.T) {
			j := guardedEdit(t)
			if test.parameters != anEdit {
				j = newJourney(t, test.parameters)
				j.let(test.before)
				j.admitted()
			}
			if test.step == "" {
				j.let(test.meanwhile)
			}
			d := stepstest.NewDriver(t, j.world())
			if test.step != "" {
				j.until(d, test.step)
				j.let(test.meanwhile)
			}
			d.Finish()
			wantEnding(t, d, test.want)
			if got := strings.Join(j.deployed, " "); got != test.wantDeployed {
				t.Errorf("Helm was given %q, want %q", got, test.wantDeployed)
			}
		})
	}
}

func TestRollbackReplacesAFailedEdit(t *testing.T) {
	for _, parameters := range []string{toRevision, `{"toRevision":2}`} {
		j := newJourney(t, parameters)
		j.let("edit, edit fails")
		j.admitted().stored = nil
		d := stepstest.NewDriver(t, j.world())
		d.Finish()
		wantEnding(t, d, "Succeeded/HelmUpgradeSucceeded")
		if after := j.instance(); after.Status.HeldEdit != nil || !policy.SameInputs(policy.InputsOf(after), j.goal) {
			t.Errorf("after %s, the spec is %+v", parameters, after.Spec)
		}
	}
}

func TestChange(t *testing.T) {
	j := newJourney(t, toLatest).admitted()
	run := engines.Run{Operation: j.op, Target: j.instance(), Client: j.client}
	wanted, stops, err := Change(t.Context(), run)
	if err != nil || wanted.Spec.Chart.Version != "2.0.0" || !slices.Equal(stops, []string{"1.5.0"}) {
		t.Fatalf("got %+v through %v: %v", wanted, stops, err)
	}
	j.let("forbidden stop")
	_, _, err = Change(t.Context(), run)
	if obstacle, isObstacle := errors.AsType[*Obstacle](err); !isObstacle || obstacle.Reason != reasonStale {
		t.Errorf("got %v, want an obstacle", err)
	}
}
