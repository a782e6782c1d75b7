package quiesce_test

import (
	"fmt"
	"strings"
	"testing"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/volsync"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (c *cluster) stopInstance() {
	c.Patch(instance + `spec: {stopped: true}}`)
	c.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0}}`)
	c.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0}}`)
	c.settle()
}

func (c *cluster) breakDatabase() {
	c.locked[dbPod] = true
	c.settle()
}

// beginPlain prepares and starts a Backup that must pause nothing, and look as the engine's alone.
func (b *backup) beginPlain() {
	b.T.Helper()
	prepared := b.op.Prepare()
	b.op.Operation.Status.Outputs = prepared.Outputs
	if prepared.Checkpoint == nil || prepared.Checkpoint.Format().Kind != "SnapshotBackup" || prepared.Steps != nil {
		b.T.Fatalf("it is not the engine's own work: %+v", prepared)
	}
	b.Want(b.op.Start(), "Running/VolumeSnapshotInProgress")
}

func TestBackupThatPausesNothingIsTheEnginesOwn(t *testing.T) {
	for _, test := range []struct {
		name, parameters string
		arrange          func(*cluster)
		want             opsv1alpha1.Consistency
	}{
		{"no hooks", unasked, func(c *cluster) { c.Remove(entry) }, "Crash"},
		{"hooks of another chart", unasked, func(c *cluster) { c.Patch(instance + `spec: {chart: {url: "oci://other.example"}}}`) }, "Crash"},
		{"no ready Pod", unasked, (*cluster).breakDatabase, "Crash"},
		{"declined", "quiesce: {enabled: false, mode: Stop}", func(*cluster) {}, "Crash"},
		{"stopped", unasked, (*cluster).stopInstance, "Stopped"},
		{"stopped, with hooks asked for", byHooks, (*cluster).stopInstance, "Stopped"},
		{"stopped but for a bare Pod", unasked, func(c *cluster) { c.stopInstance(); c.Add(ct.Pod("bare", "files", "")) }, "Crash"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(t, snapshot.New())
			test.arrange(c)
			b := c.backup(snapshot.New(), "nightly", test.parameters)
			b.beginPlain()
			b.settle()
			b.Want(b.op.Observe(), succeeded)
			b.wantConsistency(test.want)
		})
	}
}

func TestBackupOfAnEarlierReleaseGoesOnFromTheEnginesCheckpoint(t *testing.T) {
	b := newBackup(t, "quiesce: {enabled: false}")
	b.beginPlain()
	b.op.Operation.Status.Outputs, b.op.Operation.Status.Admitted.Parameters = nil, nil
	b.settle()
	b.Want(b.op.Observe(), succeeded)
	b.wantHooks()
}

func TestInstanceThatIsStartedDuringItsBackupIsNotCalledStopped(t *testing.T) {
	c := newCluster(t, snapshot.New())
	c.stopInstance()
	b := c.backup(snapshot.New(), "nightly", unasked)
	b.beginPlain()
	b.op.Target.Spec.Stopped = false
	b.op.Operation.Status.Outputs = b.op.Observe().Outputs
	b.wantConsistency("Crash")
}

func TestPauseThatCannotWorkIsRefusedBeforehandAndADryRunSaysSo(t *testing.T) {
	for _, test := range []struct {
		parameters, want string
		arrange          func(*cluster)
	}{
		{"quiesce: {}", "Failed/NoHooks: set quiesce.mode to Stop", func(c *cluster) { c.Remove(entry) }},
		{byHooks, "Failed/HookFailed: hook lock-db finds no ready Pod of the release that matches workload=db", (*cluster).breakDatabase},
		{byStop, "Failed/ClaimInUse: Pod stranger-pod uses claim files", func(c *cluster) { c.Add(ct.Pod("stranger", "files", "")) }},
		{byStop, "Failed/WorkloadCannotRestart: needs Secret gone", func(c *cluster) {
			c.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
  spec: {template: {spec: {containers: [{name: main, envFrom: [{secretRef: {name: gone}}]}]}}}}`)
		}},
	} {
		c := newCluster(t, snapshot.New())
		test.arrange(c)
		op := c.Operation("nightly", opsv1alpha1.TypeBackup, test.parameters)
		_, part, _ := strings.Cut(test.want, ": ")
		if warnings := op.Admit().Warnings; !strings.Contains(fmt.Sprint(warnings), part) {
			t.Errorf("the warnings are %q, want %q", warnings, part)
		}
		c.Want(op.Prepare(), test.want)
	}
}

func TestStopNeedsTheRightToUpdateTheInstanceOnEveryEngine(t *testing.T) {
	for others, engine := range map[string]engines.Engine{
		"": snapshot.New(), "ttl: 1h,": velero.New(""), "repository: {secretName: restic}, retain: {daily: 1},": volsync.New(),
	} {
		for parameters, stops := range map[string]bool{byStop: true, byHooks: false, "quiesce: {mode: Stop, enabled: false}": false} {
			admission := newCluster(t, engine).Operation("nightly", opsv1alpha1.TypeBackup, others+parameters).Admit()
			needsUpdate := false
			for _, right := range admission.Rights {
				needsUpdate = needsUpdate || right.Verb == "update" && right.Resource == "applicationinstances" && right.Name == "app"
			}
			if needsUpdate != stops || (admission.Facts[policy.FactStops] != "") != stops {
				t.Errorf("%s {%s}: rights %v, facts %v", engine.Name(), parameters, admission.Rights, admission.Facts)
			}
		}
	}
}

func TestStopIsRefusedWithAFileSystemBackup(t *testing.T) {
	ct.WantInvalid(t, velero.New(""), opsv1alpha1.TypeBackup, byStop+", defaultVolumesToFsBackup: true", "quiesce.mode: Forbidden")
	ct.WantInvalid(t, velero.New(""), opsv1alpha1.TypeBackup, byHooks+", defaultVolumesToFsBackup: true", "")
	c := newCluster(t, velero.New(""))
	c.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {template: {metadata: {annotations: {backup.velero.io/backup-volumes: data}}}}}`)
	op := c.Operation("nightly", opsv1alpha1.TypeBackup, byStop)
	if errs := op.Admit().Errors; len(errs) != 1 || errs[0].Field != "spec.parameters.quiesce.mode" {
		t.Errorf("admission says %v", errs)
	}
	c.Want(op.Prepare(), "Failed/BackupNeedsPods: a file-system backup of claim files")
}

func TestBadQuiesceIsRefusedByField(t *testing.T) {
	for parameters, field := range map[string]string{
		"true": "quiesce", "{mode: stop}": "quiesce.mode", "{timeoutSeconds: 0}": "quiesce.timeoutSeconds",
		"{timeoutSeconds: 86401}": "quiesce.timeoutSeconds", "{enabled: maybe}": "quiesce.enabled", "{command: x}": "quiesce.command",
	} {
		ct.WantInvalid(t, snapshot.New(), opsv1alpha1.TypeBackup, "quiesce: "+parameters, "spec.parameters."+field+":")
	}
}
