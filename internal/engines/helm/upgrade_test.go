package helm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestEveryStep(t *testing.T) {
	for name, parameters := range map[string]string{"unguarded": unguarded, "backupFirst": backupOnly, "RollbackAndRestore": guarded} {
		t.Run(name, func(t *testing.T) {
			stepstest.EveryStep(t, func(t *testing.T) stepstest.World { return newCluster(t, parameters).world() })
		})
	}
}

func TestEveryStepUnderAWebhookThatAddsAValue(t *testing.T) {
	stepstest.EveryStep(t, func(t *testing.T) stepstest.World {
		c := newCluster(t, guarded)
		c.webhook = func(instance *appsv1alpha1.ApplicationInstance) {
			values := inlineValues(instance)
			values["team"] = "at " + instance.Spec.Chart.Version
			var err error
			instance.Spec.Values.Inline, err = freeform.Encode(values)
			c.must(err)
		}
		return c.world()
	})
}

// edits are what someone else may do to the instance, by their word in a story.
var edits = map[string]func(*appsv1alpha1.ApplicationInstance){
	"edit-drift":   func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Release.DriftDetection = "enabled" },
	"edit-version": func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Chart.Version = "3.0.0" },
	"edit-values":  func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Values.Inline.Raw = []byte("{}") },
	"edit-secret": func(i *appsv1alpha1.ApplicationInstance) {
		i.Spec.Values.SecretRef = &appsv1alpha1.KeyReference{Name: "other"}
	},
	"edit-url":     func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Chart.URL = "oci://elsewhere.example/apps" },
	"respell-url":  func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Chart.URL = "oci://Charts.example/apps/" },
	"edit-catalog": func(i *appsv1alpha1.ApplicationInstance) { i.Spec.AppRef.CatalogID = "other" },
	"suspend":      func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Suspend = true },
	"stop":         func(i *appsv1alpha1.ApplicationInstance) { i.Spec.Stopped = true },
	"protect": func(i *appsv1alpha1.ApplicationInstance) {
		i.Spec.DeletionProtection, i.Spec.DeletionPolicy = true, appsv1alpha1.DeletionPolicyKeepData
	},
	"crash": func(i *appsv1alpha1.ApplicationInstance) {
		i.Status.FailedPod = &appsv1alpha1.FailedPod{Name: "web-1", Owner: "Deployment web", State: "exited with code 3"}
	},
	"reapply": func(i *appsv1alpha1.ApplicationInstance) {
		i.Spec.Chart.Version, i.Spec.Values.Inline.Raw = "2.0.0", []byte(newValues)
	},
}

// happen acts out one word of a story: an edit, a child's phase, a duration, an act, or else a reason of the Ready condition.
func (c *cluster) happen(d *stepstest.Driver, word string) {
	kind, phase, isOfChild := strings.Cut(word, "=")
	switch elapsed, _ := time.ParseDuration(word); {
	case edits[word] != nil:
		c.edit(edits[word])
	case phase == "Deleted":
		c.must(c.client.Delete(c.t.Context(), c.child(opsv1alpha1.OperationType(kind))))
	case isOfChild:
		c.setPhase(c.child(opsv1alpha1.OperationType(kind)), opsv1alpha1.OperationPhase(phase))
	case elapsed > 0:
		d.Clock.SetTime(d.Clock.Now().Add(elapsed))
	case word == "cancel":
		d.Cancel()
	case word == "timeout":
		d.TimeOut()
	case word == "refuse":
		c.refusesEdits = true
	case word == "pin":
		pinned := c.instance().Spec.Chart.Version
		c.webhook = func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Chart.Version = pinned }
	case word == "forbid":
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "app"}}
		entry.Spec.Versions = &appsv1alpha1.VersionRules{Forbidden: []string{"2.0.0"}}
		c.must(c.client.Create(c.t.Context(), entry))
	default:
		c.report(word)
	}
}

func TestStories(t *testing.T) {
	const (
		succeeded = "Succeeded/HelmUpgradeSucceeded"
		failed    = "Failed/HelmUpgradeFailed"
		stopped   = "Stopped/HelmUpgradeStopped"
		restoring = "Backup=Succeeded RolledBack HelmReleaseReady "
	)
	for _, test := range []struct {
		name, parameters string
		// story is what happens once the Upgrade has started. It ends with the last word.
		story string
		// want is the ending and a part of its message.
		want, wantSpec string
	}{
		{"succeeds", unguarded, "Upgrading HelmReleaseReady", succeeded, upgradedSpec},
		{"ignores the Ready of the generation before", unguarded, "1h HelmReleaseReady", succeeded, upgradedSpec},
		{"rolls back", unguarded, "Upgrading RolledBack Upgrading 1m HelmReleaseReady", failed + ": back at version 1.0.0 and Ready", formerSpec},
		{"rolls values back", `{"valuesPatch":{"off":true}}`, "RolledBack HelmReleaseReady", failed + ": back at its former values and", formerSpec},
		{"speaks of values if the version stays", `{"targetVersion":"1.0.0","valuesPatch":{"off":true}}`, "RolledBack HelmReleaseFailed",
			failed + ": back at its former values, but", formerSpec},
		{"names the Pod that failed", unguarded, "crash RolledBack HelmReleaseReady",
			failed + ": Pod web-1 of Deployment web exited with code 3", formerSpec},
		{"follows through a change of the deletion's rules", unguarded, "protect HelmReleaseReady", succeeded + ": Ready at version 2.0.0", upgradedSpec},
		{"isn't deployed while stopped", unguarded, "stop Reconciling HelmReleaseReady", "Failed/HelmUpgradeRefused: spec.stopped", formerSpec},
		{"doesn't call a stopped instance running", unguarded, "stop HelmReleaseReady", succeeded + ": stopped through spec.stopped", upgradedSpec},
		{"rolls back to a release that fails too", unguarded, "HelmReleaseFailed HelmReleaseFailed", failed + ": not Ready", formerSpec},
		{"outlasts a blip of the registry", unguarded, "ChartUnreachable 29s Upgrading 5m HelmReleaseReady", succeeded, upgradedSpec},
		{"isn't fooled by flapping", unguarded, "ChartUnreachable 20s Reconciling 10s ChartUnreachable HelmReleaseReady", "Failed/ChartUnreachable", formerSpec},
		{"follows through an unrelated edit", unguarded, "edit-drift HelmReleaseReady", succeeded, upgradedSpec},
		{"rolls back past an unrelated edit", unguarded, "edit-drift RolledBack HelmReleaseReady", failed, formerSpec},
		{"takes no credit for another version", unguarded, "edit-version", "Failed/HelmUpgradeSuperseded", "3.0.0" + newValues},
		{"gives another chart no old version", unguarded, "edit-url RolledBack", failed + ": not put back", upgradedSpec},
		{"doesn't fight over the spec", unguarded, "RolledBack reapply", failed + ": not put back", upgradedSpec},
		{"ends when policy refuses the way back", unguarded, "refuse RolledBack", failed + ": can't be put back", upgradedSpec},
		{"rolls back although the new version is forbidden by now", unguarded, "forbid RolledBack HelmReleaseReady", failed, formerSpec},
		{"can't interrupt Helm", unguarded, "Upgrading cancel 5m HelmReleaseReady", succeeded, upgradedSpec},
		{"stops what Helm hasn't begun", unguarded, "WaitingForSecret cancel HelmReleaseReady", stopped, formerSpec},
		{"doesn't wait forever on a dead Flux", unguarded, "Upgrading cancel 11m 11m", stopped, formerSpec},
		{"has nothing to do", `{"targetVersion":"1.0.0"}`, "", succeeded, formerSpec},

		{"needs its Backup", guarded, "Backup=Failed", "Failed/BackupFailed: unchanged", formerSpec},
		{"loses its Backup", guarded, "Backup=Deleted", "Failed/ExternalDeletion: unchanged", formerSpec},
		{"is cancelled during its Backup", guarded, "cancel Backup=Succeeded", stopped + ": unchanged", formerSpec},
		{"goes on after an unrelated edit during its Backup", guarded, "edit-drift Backup=Succeeded HelmReleaseReady", succeeded, upgradedSpec},
		{"yields to new values during its Backup", guarded, "edit-values Backup=Succeeded", "Failed/HelmUpgradeSuperseded", "1.0.0{}"},
		{"yields to another Secret during its Backup", guarded, "edit-secret Backup=Succeeded", "Failed/HelmUpgradeSuperseded", formerSpec},
		{"is refused if suspended during its Backup", guarded, "suspend Backup=Succeeded", "Failed/HelmUpgradeRefused: suspended", formerSpec},
		{"is refused if stopped during its Backup", guarded, "stop Backup=Succeeded", "Failed/HelmUpgradeRefused: spec.stopped", formerSpec},
		{"restores when workloads that Helm didn't wait for fail after its timeout", guarded,
			"Backup=Succeeded protect Upgrading timeout 5m HelmReleaseFailed Upgrading 2m HelmReleaseReady Restore=Succeeded", failed + ": has put its data back", formerSpec},
		{"is stale if forbidden during its Backup", guarded, "forbid Backup=Succeeded", "Failed/Stale: is forbidden", formerSpec},
		{"is stale if the chart moves during its Backup", guarded, "edit-url Backup=Succeeded", "Failed/Stale: spec.chart.url", formerSpec},
		{"is refused if a webhook pins the version", guarded, "pin Backup=Succeeded", "Failed/HelmUpgradeRefused: overrides", formerSpec},
		{"says that a webhook pins the new version", guarded, "Backup=Succeeded pin RolledBack", failed + ": can't be put back", upgradedSpec},
		{"tells of an edit during its Restore", guarded, restoring + "edit-version Restore=Succeeded", failed + ": asks for version 3.0.0", "3.0.0" + oldValues},
		{"tells of an edit before its Restore fails", guarded, restoring + "edit-version Restore=Failed", "Failed/RestoreFailed: asks for version 3.0.0", "3.0.0" + oldValues},
		{"restores", guarded, restoring + "Restore=Succeeded", failed + ": has put its data back", formerSpec},
		{"restores past an unrelated edit", guarded, "Backup=Succeeded edit-drift RolledBack HelmReleaseReady Restore=Succeeded", failed, formerSpec},
		{"restores under a release that fails", guarded, "Backup=Succeeded RolledBack HelmReleaseFailed Restore=Succeeded", failed + ": has put", formerSpec},
		{"restores after its timeout", guarded, "Backup=Succeeded timeout RolledBack HelmReleaseReady 29m Restore=Succeeded", failed + ": has put", formerSpec},
		{"finishes a Restore that has begun", guarded, restoring + "cancel Restore=Succeeded", failed + ": has put its data back", formerSpec},
		{"begins no Restore once cancelled", guarded, "Backup=Succeeded RolledBack cancel HelmReleaseReady", failed + ": was cancelled", formerSpec},
		{"gives a new spec no old data", guarded, "Backup=Succeeded RolledBack edit-version", failed + ": The data was not put back", "3.0.0" + oldValues},
		{"says that its Restore failed", guarded, restoring + "Restore=Failed", "Failed/RestoreFailed: The data was not put back", formerSpec},
		{"says that its Restore is gone", guarded, restoring + "Restore=Deleted", "Failed/RestoreFailed: The data was not put back", formerSpec},
		{"doesn't wait forever on its Restore", guarded, restoring + "2h", "Failed/UndoTimedOut: Waiting for Restore", formerSpec},
		{"restores nothing if Helm never ran", guarded, "Backup=Succeeded ChartUnreachable 1m HelmReleaseReady", "Failed/ChartUnreachable", formerSpec},
		{"restores nothing unasked", backupOnly, "Backup=Succeeded RolledBack HelmReleaseReady", failed, formerSpec},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(t, test.parameters)
			d := stepstest.NewDriver(t, c.world())
			settle := func() {
				for calls := 0; calls < 4 && !d.HasEnded(); calls++ {
					d.Call()
				}
			}
			settle()
			for word := range strings.FieldsSeq(test.story) {
				if d.HasEnded() {
					t.Fatalf("ended before %s: %s", word, d.Result.Message)
				}
				c.happen(d, word)
				settle()
			}
			wantEnding(t, d, test.want)
			if c.spec() != test.wantSpec {
				t.Errorf("spec = %s, want %s", c.spec(), test.wantSpec)
			}
			if strings.Contains(string(c.op.Status.Checkpoint.Raw), "formerValues") {
				t.Error("the former values are kept after the end")
			}
		})
	}
}

// wantEnding checks "Outcome/Reason", followed by nothing or by ": " and a part of the message.
func wantEnding(t *testing.T, d *stepstest.Driver, want string) {
	t.Helper()
	verdict, part, _ := strings.Cut(want, ": ")
	if got := fmt.Sprintf("%s/%s", d.Result.Outcome, d.Result.Reason); got != verdict || !strings.Contains(d.Result.Message, part) {
		t.Errorf("got %s: %s\nwant %s", got, d.Result.Message, want)
	}
}

func TestUpgradeIsJudgedAgainAsItStarts(t *testing.T) {
	const goesAhead = "Running/HelmUpgradeInProgress"
	for _, test := range []struct {
		name, parameters, meanwhile, want string
	}{
		{"the version is forbidden", unguarded, "forbid", "Failed/Stale: 2.0.0 is forbidden"},
		{"before any Backup", guarded, "forbid", "Failed/Stale: 2.0.0 is forbidden"},
		{"the chart has moved", unguarded, "edit-url", "Failed/Stale: to oci://elsewhere.example/apps"},
		{"the catalogId has changed", unguarded, "edit-catalog", "Failed/Stale: from app to other"},
		{"it has become a downgrade", unguarded, "edit-version", "Failed/Stale: 2.0.0 has become a downgrade"},
		{"it was a downgrade all along", `{"targetVersion":"0.9.0"}`, "edit-version", goesAhead},
		{"it changes only values", `{"valuesPatch":{"off":true}}`, "edit-version", goesAhead},
		{"the same address is spelled otherwise", unguarded, "respell-url", goesAhead},
		{"something else has changed", unguarded, "edit-drift", goesAhead},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(t, test.parameters)
			c.happen(nil, test.meanwhile)
			wantEnding(t, stepstest.NewDriver(t, c.world()), test.want)
		})
	}
	t.Run("without the facts, which the first release didn't store", func(t *testing.T) {
		c := newCluster(t, unguarded)
		c.op.Status.Admitted.Facts = nil
		c.happen(nil, "forbid")
		wantEnding(t, stepstest.NewDriver(t, c.world()), "Failed/Stale: 2.0.0 is forbidden")
	})
}

func TestRestoreHasTimeOfItsOwn(t *testing.T) {
	for timeout, want := range map[appsv1alpha1.Duration]appsv1alpha1.Duration{"1m": "30m", "5h": "5h"} {
		c := newCluster(t, guarded)
		c.hookFails, c.op.Status.Admitted.Timeout = true, timeout
		stepstest.NewDriver(t, c.world()).Finish()
		backup, restore := c.child(opsv1alpha1.TypeBackup).Spec, c.child(opsv1alpha1.TypeRestore).Spec
		if backup.Timeout != timeout || restore.Timeout != want || restore.Engine != opsv1alpha1.EngineSnapshot {
			t.Errorf("under a timeout of %s, the Backup has %s, and the Restore %s on engine %s", timeout, backup.Timeout, restore.Timeout, restore.Engine)
		}
	}
}

func TestBackupLeavesTheNeighboursOut(t *testing.T) {
	for engine, want := range map[string]string{"velero": `{"scope":"Application"}`, "snapshot": ""} {
		c := newCluster(t, backupOnly)
		c.op.Status.Admitted.Facts[engines.FactChildEngine] = engine
		stepstest.NewDriver(t, c.world()).Finish()
		got := ""
		if parameters := c.child(opsv1alpha1.TypeBackup).Spec.Parameters; parameters != nil {
			got = string(parameters.Raw)
		}
		if got != want {
			t.Errorf("on engine %s, the Backup has parameters %q, want %q", engine, got, want)
		}
	}
}
