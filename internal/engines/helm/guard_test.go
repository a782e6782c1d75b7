package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	ours "github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestGuardedUpgrade(t *testing.T) {
	const guarded, backupOnly = `{"targetVersion":"2.0.0","onFailure":"RollbackAndRestore"}`, `{"targetVersion":"2.0.0","backupFirst":true}`
	for _, test := range []struct {
		// story is what happens after Start: a child's ending, a reason of Ready, a duration, or an act.
		parameters, story string
		// want is the ending, the instance's version, and the children.
		want, message string
	}{
		{guarded, "Backup=Succeeded HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded 2.0.0 Backup", ""},
		{guarded, "Backup=Failed", "Failed/BackupFailed 1.0.0 Backup", "unchanged"},
		{guarded, "Backup=Deleted", "Failed/ExternalDeletion 1.0.0", "unchanged"},
		{guarded, "stop Backup=Succeeded", "Stopped/HelmUpgradeStopped 1.0.0 Backup", "unchanged"},
		{guarded, "edit Backup=Succeeded", "Failed/HelmUpgradeSuperseded 1.0.0 Backup", ""},
		{guarded, "Backup=Succeeded RolledBack HelmReleaseReady Restore=Succeeded", "Failed/HelmUpgradeFailed 1.0.0 Backup Restore", "has put its data back"},
		{guarded, "Backup=Succeeded RolledBack HelmReleaseFailed Restore=Succeeded", "Failed/HelmUpgradeFailed 1.0.0 Backup Restore", "has put its data back"},
		{guarded, "Backup=Succeeded RolledBack HelmReleaseReady Restore=Failed", "Failed/RestoreFailed 1.0.0 Backup Restore", "not put back"},
		{guarded, "Backup=Succeeded RolledBack HelmReleaseReady stop Restore=Cancelled", "Failed/RestoreFailed 1.0.0 Backup Restore", "not put back"},
		{guarded, "Backup=Succeeded RolledBack HelmReleaseReady Restore=Deleted", "Failed/RestoreFailed 1.0.0 Backup", "not put back"},
		{guarded, "Backup=Succeeded RolledBack stop HelmReleaseReady", "Failed/HelmUpgradeFailed 1.0.0 Backup", "not put back"},
		{guarded, "Backup=Succeeded edit RolledBack", "Failed/HelmUpgradeFailed 2.0.0 Backup", "not put back"},
		{guarded, "Backup=Succeeded ChartUnreachable 1m HelmReleaseReady", "Failed/ChartUnreachable 1.0.0 Backup", ""},
		{backupOnly, "Backup=Succeeded RolledBack HelmReleaseReady", "Failed/HelmUpgradeFailed 1.0.0 Backup", ""},
	} {
		// With crashes, each call is made twice, as if its first answer had never been stored.
		for _, crashes := range []bool{false, true} {
			t.Run(fmt.Sprint(test.story, "/crashes=", crashes), func(t *testing.T) {
				g := newGuarded(t, test.parameters, crashes)
				for word := range strings.FieldsSeq(test.story) {
					g.happen(word)
				}
				got := fmt.Sprintf("%s/%s %s", g.result.Outcome, g.result.Reason, g.server.instance.Spec.Chart.Version)
				for _, kind := range []opsv1alpha1.OperationType{opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore} {
					if child, _ := readChild(t.Context(), g.run, kind); child != nil && child.Spec.Engine == opsv1alpha1.EngineSnapshot {
						got += " " + string(kind)
					}
				}
				if got != test.want || !strings.Contains(g.result.Message, test.message) {
					t.Errorf("got %s: %s\nwant %s: %s", got, g.result.Message, test.want, test.message)
				}
			})
		}
	}
}

type guardedRun struct {
	t       *testing.T
	server  *server
	clock   *clocktesting.FakePassiveClock
	run     engines.Run
	look    func(context.Context, engines.Run) (engines.Result, error)
	crashes bool
	result  engines.Result
}

func newGuarded(t *testing.T, parameters string, crashes bool) *guardedRun {
	g := &guardedRun{t: t, crashes: crashes, clock: clocktesting.NewFakePassiveClock(time.Unix(1e9, 0)), look: engine{}.Observe}
	g.server = &server{Client: fake.NewClientBuilder().WithScheme(ours.New()).Build(), instance: instance()}
	g.server.report(appsv1alpha1.ReasonHelmReleaseReady)
	op := upgradeWith(parameters)
	op.Name, op.UID, op.Status.Admitted.Facts = "up", "uid", map[string]string{engines.FactStepEngine: "snapshot"}
	g.run = engines.Run{Operation: op, Client: g.server, Clock: g.clock}
	g.call(engine{}.Prepare)
	g.call(engine{}.Start)
	return g
}

func (g *guardedRun) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guardedRun) call(method func(context.Context, engines.Run) (engines.Result, error)) {
	var err error
	for first := true; ; first = false {
		g.run.Target = g.server.instance.DeepCopy()
		g.result, err = method(g.t.Context(), g.run)
		if g.must(err); !g.crashes || !first {
			break
		}
	}
	raw, err := json.Marshal(g.result.Checkpoint)
	g.must(err)
	g.run.Operation.Status.Checkpoint = &runtime.RawExtension{Raw: raw}
}

func (g *guardedRun) happen(word string) {
	if g.result.Outcome != engines.Running {
		g.t.Fatalf("ended before %s: %s", word, g.result.Message)
	}
	kind, phase, ofChild := strings.Cut(word, "=")
	switch elapsed, _ := time.ParseDuration(word); {
	case ofChild:
		child, err := readChild(g.t.Context(), g.run, opsv1alpha1.OperationType(kind))
		g.must(err)
		child.Status.Phase = opsv1alpha1.OperationPhase(phase)
		g.must(g.server.Update(g.t.Context(), child))
		if phase == "Deleted" {
			g.must(g.server.Delete(g.t.Context(), child))
		}
	case word == "stop":
		g.look = engine{}.Stop
	case word == "edit":
		g.server.instance.Generation++
	case elapsed > 0:
		g.clock.SetTime(g.clock.Now().Add(elapsed))
	default:
		g.server.report(word)
	}
	for calls := 0; calls < 4 && g.result.Outcome == engines.Running; calls++ {
		g.call(g.look)
	}
}
