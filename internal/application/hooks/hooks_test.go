package hooks_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func workload(kind, name, owner string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, uid: %[2]s, labels: {%s}, ownerReferences: [%s]},
  spec: {selector: {}}}`, kind, name, ct.Release("app"), owner)
}

func ownedBy(name string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, name: %s, uid: %[1]s, controller: true}`, name)
}

func pod(name, owner, isReady string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {role: web, %s}, ownerReferences: [%s],
  annotations: {kubectl.kubernetes.io/default-container: main}}, spec: {containers: [{name: proxy}, {name: main}]},
  status: {conditions: [{type: Ready, status: %q}],
    containerStatuses: [{name: proxy, state: {running: {}}}, {name: main, state: {running: {}}}]}}`,
		name, ct.Release("app"), owner, isReady)
}

// rig has the release's Deployment web, and a Deployment that only has its labels.
type rig struct {
	*ct.World
	commands []engines.Command
	answer   engines.CommandStatus
}

func newRig(t *testing.T, pods ...string) *rig {
	t.Helper()
	r := &rig{answer: engines.CommandStatus{HasEnded: true}, World: ct.New(t, snapshot.New(),
		`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app},
  status: {inventory: {entries: [{id: tenant_web_apps_Deployment, v: v1}]}}}`,
		workload("Deployment", "web", ""), workload("ReplicaSet", "web-1", ownedBy("web")),
		workload("Deployment", "lookalike", ""), workload("ReplicaSet", "lookalike-1", ownedBy("lookalike")),
		pod("a-bare", "", "True"), pod("a-lookalike", ownedBy("lookalike-1"), "True"))}
	r.Add(pods...)
	return r
}

func (r *rig) run(occasion hooks.Occasion, list ...appsv1alpha1.Hook) engines.Result {
	r.T.Helper()
	run, sequence := r.Operation("work", opsv1alpha1.TypeBackup, "").Run, hooks.Sequence{Occasion: occasion, Hooks: list}
	run.Exec = func(_ context.Context, command engines.Command) engines.CommandStatus {
		r.commands = append(r.commands, command)
		return r.answer
	}
	for range 20 {
		result, err := sequence.Advance(r.T.Context(), run)
		if r.Must(err); result.Outcome != engines.Running {
			return result
		}
		r.Clock.SetTime(r.Clock.Now().Add(result.RecheckAfter))
	}
	r.T.Fatal("the hooks never end")
	return engines.Result{}
}

var flush = appsv1alpha1.Hook{Name: "flush", Command: []string{"flush", "$(id); 'two words'", ""}}

func TestHookRunsUntouchedInAReadyPodThatTheReleaseOwns(t *testing.T) {
	r := newRig(t, pod("b-starting", ownedBy("web-1"), "False"), pod("c", ownedBy("web-1"), "True"), pod("d", ownedBy("web-1"), "True"))
	r.Want(r.run(hooks.AfterRestore, flush), "Succeeded/: afterRestore hook flush ran")
	got := r.commands[0]
	isInPlace := got.Pod == "c" && got.Container == "main"
	if len(r.commands) != 1 || !isInPlace || !slices.Equal(got.Argv, flush.Command) || got.Timeout != time.Minute {
		t.Errorf("the commands are %+v", r.commands)
	}
}

func TestHookWithoutAPodFailsByName(t *testing.T) {
	elsewhere, sidecar := flush, flush
	elsewhere.PodSelector, sidecar.Container = &metav1.LabelSelector{MatchLabels: map[string]string{"role": "db"}}, "cron"
	for _, test := range []struct {
		hook          appsv1alpha1.Hook
		isReady, want string
	}{{flush, "False", ""}, {elsewhere, "True", " that matches role=db"}, {sidecar, "True", " with a container cron"}} {
		r := newRig(t, pod("b", ownedBy("web-1"), test.isReady))
		r.Want(r.run(hooks.BeforeBackup, test.hook), "Failed/HookFailed: beforeBackup hook flush finds no ready Pod of the release"+test.want)
	}
}

func TestAfterBackupNeedsNoReadyPod(t *testing.T) {
	r := newRig(t, pod("b", ownedBy("web-1"), "False"))
	r.Want(r.run(hooks.AfterBackup, flush), "Succeeded/")
}

func TestFailureEndsTheListAndOnlyALostConnectionIsTriedAgain(t *testing.T) {
	for _, test := range []struct {
		answer engines.CommandStatus
		tries  int
		want   string
	}{
		{engines.CommandStatus{HasEnded: true, ExitCode: 7}, 1, "exited with code 7 in container main of Pod b"},
		{engines.CommandStatus{HasEnded: true, TimedOut: true}, 1, "did not end within its timeout of 1m0s"},
		{engines.CommandStatus{HasEnded: true, Problem: "no route"}, 3, "could not be run in container main of Pod b: no route"},
	} {
		r := newRig(t, pod("b", ownedBy("web-1"), "True"))
		r.answer = test.answer
		r.Want(r.run(hooks.BeforeBackup, flush, appsv1alpha1.Hook{Name: "next"}), "Failed/HookFailed: beforeBackup hook flush "+test.want)
		if len(r.commands) != test.tries || test.tries > 1 && r.commands[0].ID == r.commands[1].ID {
			t.Errorf("%s: the commands are %+v", test.want, r.commands)
		}
	}
}

func TestHooksBindTheChartUnderAnyCatalogID(t *testing.T) {
	entry := func(name, url string) string {
		return fmt.Sprintf(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: CatalogEntry, metadata: {name: %s},
  spec: {chart: {name: wiki, url: %q}, hooks: {verify: [{name: %[1]s}]}}}`, name, url)
	}
	w := ct.New(t, snapshot.New(), entry("a", "oci://other.example"), entry("b", "oci://charts.example/"), entry("c", "oci://charts.example"))
	instance := w.Instance("app")
	instance.Spec.Chart.URL = "oci://charts.example"
	for id, want := range map[string]string{"unlisted": "b", "a": "b", "c": "c"} {
		instance.Spec.AppRef.CatalogID = id
		if found, err := hooks.Find(t.Context(), w.Client, instance); err != nil || found.Verify[0].Name != want {
			t.Errorf("catalogId %s gets %+v, %v; want the hooks of %s", id, found, err, want)
		}
	}
	instance.Spec.Chart = nil
	if found, err := hooks.Find(t.Context(), w.Client, instance); err != nil || found.Verify != nil {
		t.Errorf("a placeholder gets %+v, %v", found, err)
	}
}
