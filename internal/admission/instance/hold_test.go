package instance

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	guarded    = `{spec: {upgradePolicy: {}}}`
	withBackup = `{spec: {upgradePolicy: {backupFirst: true}}}`
	unguarded  = `{spec: {upgradePolicy: null}}`
	ofEdit     = `{metadata: {labels: {ops.vworkspace.io/edit-of: app-uid}}}`
	second     = first + " 2:2.0.0:bob:Pending"
	secondHeld = second + " | 2 Pending for bob over 1.0.0"
)

func release(version string) func(*appsv1alpha1.ApplicationInstanceStatus) {
	return func(status *appsv1alpha1.ApplicationInstanceStatus) { status.HeldEdit.Released.Chart.Version = version }
}

func fail(status *appsv1alpha1.ApplicationInstanceStatus) {
	status.HeldEdit.Phase = appsv1alpha1.HeldEditFailed
	policy.FindRevision(status, status.HeldEdit.Revision).Outcome = appsv1alpha1.RevisionFailed
}

func end(status *appsv1alpha1.ApplicationInstanceStatus) {
	status.HeldEdit = nil
}

func retry(token string) string {
	return `{metadata: {annotations: {apps.vworkspace.io/retry: "` + token + `"}}}`
}

func TestTheStricterPolicyJudgesAnEdit(t *testing.T) {
	const restores = `{spec: {upgradePolicy: {onFailure: RollbackAndRestore}}}`
	for name, c := range map[string]struct{ before, after, want string }{
		"none":     {want: second},
		"added":    {after: withBackup, want: secondHeld + " with backup"},
		"removed":  {before: withBackup, after: unguarded, want: secondHeld + " with backup"},
		"weakened": {before: restores, after: `{spec: {upgradePolicy: {onFailure: Rollback}}}`, want: secondHeld + " with backup RollbackAndRestore"},
	} {
		t.Run(name, func(t *testing.T) { deployed(t, c.before).edit("bob", version("2.0.0"), c.after).want(c.want) })
	}
	l := deployed(t)
	l.Add(admissiontest.Parse[opsv1alpha1.Cluster](t, `{metadata: {name: local}, spec: {namespacePolicies: [{name: all, guardEdits: true}]}}`))
	l.edit("bob", version("2.0.0")).want(secondHeld)
}

func TestRemovingThePolicyFreesNoEditThatWaits(t *testing.T) {
	l := deployed(t, withBackup).edit("bob", version("2.0.0")).edit("bob", unguarded).want(secondHeld + " with backup")
	l.edit("cy", version("3.0.0")).want(second + " 3:3.0.0:cy:Pending | 3 Pending for cy over 1.0.0 with backup")
	l.report("controller", fail).edit("cy", version("4.0.0")).want(second + " 3:3.0.0:cy:Failed 4:4.0.0:cy:Pending")
}

func TestOnlyAnInstanceThatWasNeverDeployedSkipsItsGuards(t *testing.T) {
	const handedOver = `{status: {helmReleaseRef: {name: app}}}`
	for name, c := range map[string]struct {
		stored  string
		history []string
		isHeld  bool
	}{
		"no release yet":              {},
		"a failed install":            {stored: handedOver, history: []string{"failed"}},
		"a status that lags or lies":  {history: []string{"deployed"}, isHeld: true},
		"a release that is upgrading": {history: []string{"failed", "superseded"}, isHeld: true},
		"a deleted HelmRelease":       {stored: handedOver, isHeld: true},
		"a HelmRelease made again": {
			stored: `{status: {revisions: [{number: 1, by: ann, outcome: Deployed}]}}`, history: []string{"pending-install"}, isHeld: true,
		},
		"a history that has moved on": {
			stored: `{status: {helmReleaseRef: {name: app}, revisions: [{number: 2, by: ann}]}}`, history: []string{"failed"}, isHeld: true,
		},
		"suspended and stopped": {stored: `{spec: {suspend: true, stopped: true}, status: {deployedVersion: 1.0.0}}`, isHeld: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t).create(guarded)
			l.must(yaml.UnmarshalStrict([]byte(c.stored), l.stored))
			if c.history != nil {
				l.addRelease(nil, c.history...)
			}
			if held := l.edit("bob", version("2.0.0")).stored.Status.HeldEdit; (held != nil) != c.isHeld {
				t.Errorf("heldEdit = %+v", held)
			}
		})
	}
}

func TestTakingAnEditBackEndsTheHoldAndChangesNoValues(t *testing.T) {
	l := deployed(t, guarded)
	l.addEntry(`{enforced: {e: 1}}`)
	l.edit("bob", version("2.0.0")).wantValues("", `{"e":1}`)
	if released := l.stored.Status.HeldEdit.Released; released.Enforced != nil {
		t.Errorf("Flux is given the enforced values %s before the Upgrade", released.Enforced.Raw)
	}
	l.edit("cy", version("1.0.0")).want(second+" 3:1.0.0:cy:Pending").wantValues("", "")
}

func TestAnEditFollowsAnUpgradeThatHasBegun(t *testing.T) {
	for _, to := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		l := deployed(t, guarded).edit("bob", version("2.0.0"))
		l.run(ofEdit)
		l.report("controller", release("2.0.0")).edit("bob", unguarded).edit("cy", version("9.0.0")).edit("cy", version(to))
		l.want(second + " 3:9.0.0:cy:Pending 4:" + to + ":cy:Pending | 4 Pending for cy over 2.0.0")
	}
}

func TestOnlyANewRetryTriesAFailedEditAgain(t *testing.T) {
	const failed = first + " 2:2.0.0:bob:Failed | 2 Failed for bob over 1.0.0"
	l := deployed(t, guarded).edit("bob", version("2.0.0"))
	names := map[string]bool{policy.EditUpgradeName(l.stored): true}
	l.edit("cy", retry("early")).want(secondHeld).report("controller", fail).want(failed)
	l.edit("cy", version("2.0.0")).edit("cy", `{spec: {suspend: true}}`).edit("cy", retry("")).want(failed)
	l.report("controller", func(status *appsv1alpha1.ApplicationInstanceStatus) {
		status.HeldEdit.Phase = appsv1alpha1.HeldEditPending
	})
	if phase := l.stored.Status.HeldEdit.Phase; phase != appsv1alpha1.HeldEditFailed {
		t.Errorf("a status write has made the edit %s", phase)
	}
	for _, token := range []string{"a", "b", "a"} {
		l.edit("cy", retry(token)).want(second + " | 2 Pending for cy over 1.0.0")
		names[policy.EditUpgradeName(l.stored)] = true
		l.report("controller", fail)
	}
	if len(names) != 4 {
		t.Errorf("four attempts have the Upgrades %v", names)
	}
}

func TestTheHoldEndsOnceTheUpgradeHasReleasedTheEdit(t *testing.T) {
	l := deployed(t, guarded).edit("bob", version("2.0.0"))
	l.run(ofEdit)
	l.report("controller", func(status *appsv1alpha1.ApplicationInstanceStatus) {
		status.HeldEdit.ReleasedReady = &metav1.Condition{Status: metav1.ConditionTrue, ObservedGeneration: 1}
	})
	l.report("controller", release("1.5.0")).report("controller", end).want(second + " | 2 Pending for bob over 1.5.0")
	if ready := l.stored.Status.HeldEdit.ReleasedReady; ready.Status != metav1.ConditionUnknown || ready.ObservedGeneration != 0 {
		t.Errorf("releasedReady = %+v after a change of what is released", ready)
	}
	l.report("controller", func(status *appsv1alpha1.ApplicationInstanceStatus) {
		release("2.0.0")(status)
		l.must(yaml.UnmarshalStrict([]byte(`{enforced: {e: 2}}`), &status.HeldEdit.Released))
	})
	l.report("controller", end).want(second).wantValues("", `{"e":2}`)
}

func TestAnotherOperationsWritesAreRevisionsAndNeverHeld(t *testing.T) {
	l := deployed(t, guarded)
	l.run()
	l.edit("controller", version("2.0.0")).want(second)
	l.edit("cy", version("3.0.0")).report("controller", release("1.0.0"))
	l.want(second + " 3:3.0.0:cy:Pending 4:1.0.0:bob:Pending | 3 Pending for cy over 1.0.0")
	l.edit("controller", version("1.0.0")).want(second + " 3:3.0.0:cy:Pending 4:1.0.0:bob:Pending 5:1.0.0:bob:Pending")

	// Without an Operation, whoever holds the controller's rights is an editor like any other.
	deployed(t, guarded).edit("controller", version("2.0.0")).want(first + " 2:2.0.0:controller:Pending | 2 Pending for controller over 1.0.0")
}

func TestARestoredStoreTakesTheSpecThatItsReleaseHasAndHoldsAnyOther(t *testing.T) {
	for to, want := range map[string]string{"2.0.0": second, "3.0.0": first + " 2:3.0.0:bob:Pending | 2 Pending for bob over 1.0.0"} {
		l := deployed(t, guarded)
		since := l.stored.DeepCopy()
		since.Spec.Chart.Version = "2.0.0"
		l.addRelease(map[string]string{policy.OriginAnnotation: policy.OriginOf(since).String()}, "deployed")
		metav1.SetMetaDataAnnotation(&l.stored.ObjectMeta, policy.StoreRestoredAnnotation, policy.RestoreMark(l.stored))
		l.edit("bob", version(to)).want(want)
		// Flux would otherwise be given the snapshot's version while the edit is held.
		if isMarked := policy.IsMarkedRestored(l.stored); isMarked != (to == "3.0.0") {
			t.Errorf("after an edit to %s, marked is %t", to, isMarked)
		}
	}
}
