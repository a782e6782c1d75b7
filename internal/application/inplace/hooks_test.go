package inplace_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// withHook gives the application's chart an afterRestore hook, which ends with an exit code. It returns the data that the hook has run on.
func (r *restore) withHook(world *stepstest.World, exitCode int) *[]string {
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, spec: {chart: {url: "oci://charts.example"}}}`)
	r.Must(r.Client.Create(r.T.Context(), &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "wiki"}, Spec: appsv1alpha1.CatalogEntrySpec{
		Chart: &appsv1alpha1.CatalogChart{URL: "oci://charts.example", Name: "wiki"},
		Hooks: &appsv1alpha1.CatalogHooks{AfterRestore: []appsv1alpha1.Hook{{Name: "rescan", Command: []string{"rescan"}}}},
	}}))
	var ranOn []string
	world.Exec = func(context.Context, engines.Command) engines.CommandStatus {
		ranOn = append(ranOn, r.data[r.directory(r.claim(dbClaim))])
		return engines.CommandStatus{HasEnded: true, ExitCode: exitCode}
	}
	return &ranOn
}

// makeHookable has the release own a ready Pod.
func (r *restore) makeHookable() {
	r.Patch(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app},
  status: {inventory: {entries: [{id: tenant_db_apps_StatefulSet, v: v1}]}}}`)
	r.Patch(`{apiVersion: v1, kind: Pod, metadata: {name: db-0}, spec: {containers: [{name: main}]},
  status: {phase: Running, containerStatuses: [{name: main, state: {running: {}}}], conditions: [{type: Ready, status: "True"}]}}`)
}

func TestHooksRunOnTheRestoredData(t *testing.T) {
	for exitCode, want := range []string{restored, "Failed/HookFailed: rescan"} {
		r := newRestore(t, byMover)
		world := r.world("back")
		ranOn := r.withHook(&world, exitCode)
		r.driver = stepstest.NewDriver(t, world)
		r.reach("RunningHooks").makeHookable()
		if r.ends(want); !slices.Equal(*ranOn, []string{backedUp + dbClaim}) {
			t.Errorf("the hook ran on %q", *ranOn)
		}
	}
}

func TestHooksOfRestoreFromWaitForTheInstall(t *testing.T) {
	r := newStart(t)
	setReady := func(status string) {
		r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  status: {conditions: [{type: Ready, status: "` + status + `"}]}}`)
	}
	setReady("Unknown")
	world := r.startWorld()
	ranOn := r.withHook(&world, 0)
	r.driver = stepstest.NewDriver(t, world)
	if r.reach("RunningHooks").linger(3); !claims.IsDataInPlace(r.op.Operation) || !strings.Contains(r.driver.Result.Message, "wait for the instance") {
		t.Fatalf("the install may begin: %t; %s", claims.IsDataInPlace(r.op.Operation), r.driver.Result.Message)
	}
	r.Add(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}}`, ct.StatefulSet("db", ct.Release("app")))
	r.Add(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: db-0, ownerReferences: [{kind: StatefulSet, name: db, uid: %s, controller: true}]}}`,
		get[appsv1.StatefulSet](r.cluster, ct.Namespace, "db").UID))
	r.makeHookable()
	setReady("True")
	r.driver.Wake()
	if r.ends("Succeeded/RestoredForInstall: restored data-db-0, files"); len(*ranOn) != 1 {
		t.Errorf("the hook ran %d times", len(*ranOn))
	}
}
