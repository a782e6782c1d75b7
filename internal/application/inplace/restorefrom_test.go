package inplace_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// newStart returns an instance that has been deleted, and is created again from its backup. The uninstall has left the StatefulSet's claim.
func newStart(t *testing.T) *reverting {
	r := newReverting(t, "")
	r.Remove(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}}`, ct.Deployment("web", "", webClaim),
		ct.StatefulSet("db", ""), ct.PendingClaim(webClaim, ""), secret("db", "", "a"), `{apiVersion: v1, kind: ConfigMap, metadata: {name: values}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: db-0}}`, `{apiVersion: v1, kind: Pod, metadata: {name: web-1-x}}`)
	r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, annotations: {apps.vworkspace.io/claim-of: app}}}`)
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  spec: {chart: {version: 1.0.0}, restoreFrom: {name: nightly}}, status: {deployedVersion: null}}`)
	r.isUninstalled = true
	delete(r.used, webClaim)
	r.tick()
	return r
}

func (r *reverting) startWorld() stepstest.World {
	world := r.restore.world("back")
	r.op.Operation.Labels = map[string]string{opsv1alpha1.RestoreFromLabel: "instance"}
	refusing := func(step, name string) func() {
		return func() {
			r.refuseDuring(step, func(_ string, object client.Object) bool { return object.GetName() == name })
		}
	}
	world.Breaks = map[string]func(){
		"StagingVolumes": func() { r.isDoomed = true }, "ReservingVolumes": nil, "CheckingNamespace": refusing("CheckingNamespace", "db"),
		"RetainingVolumes": nil, "ReplacingSecrets": refusing("ReplacingSecrets", "db"), "SwappingVolumes": refusing("SwappingVolumes", webClaim),
		claims.StepSettle: nil,
	}
	world.Verify = func(ending engines.Result) {
		want, got := "[B of data-db-0  ] false", []string{}
		if ending.Outcome == engines.Succeeded {
			want = "[A of data-db-0 A of files first] true"
		}
		for _, name := range both {
			got = append(got, "")
			if claim := r.claim(name); claim != nil {
				got[len(got)-1] = r.data[r.directory(claim)]
			}
		}
		hasValues := get[corev1.ConfigMap](r.cluster, ct.Namespace, "values") != nil
		if got := fmt.Sprint(append(got, r.password("db")), hasValues); got != want || r.password("own") != "second" {
			r.T.Errorf("after %q there is %s, want %s", ending.Message, got, want)
		}
		if isInPlace := ending.Outcome == engines.Succeeded; claims.IsDataInPlace(r.op.Operation) != isInPlace {
			r.T.Errorf("after %q the install may begin: %t", ending.Message, !isInPlace)
		}
		r.wantNothingStaged()
	}
	return world
}

func startWorld(t *testing.T) stepstest.World {
	return newStart(t).startWorld()
}

func TestRestoreFromAtEveryStep(t *testing.T) {
	t.Parallel()
	stepstest.EveryStep(t, startWorld)
}

func TestRestoreFromCheckpointsAreAsReleased(t *testing.T) {
	stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v2-restorefrom", startWorld)
}

func TestRestoreFromMapsClassesAndRetainsWhatWasLeft(t *testing.T) {
	r := newStart(t)
	r.Add(strings.Replace(fastClass, "fast", "other", 1))
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  spec: {restoreFrom: {storageClassMapping: {fast: other}}}}`)
	r.driver = stepstest.NewDriver(t, r.startWorld())
	r.ends("Succeeded/RestoredForInstall: the replaced data is on data-db-0; Secret own is left different")
	if class := *r.claim(webClaim).Spec.StorageClassName; class != "other" {
		t.Errorf("the new claim has class %s", class)
	}
	if saved := get[corev1.Secret](r.cluster, ct.Namespace, keptdata.CopyName("db", "")); saved == nil || !keptdata.AwaitsHelm(saved) {
		t.Errorf("the chart's Secret is guarded by %v", saved)
	}
}

func TestRestoreFromIsRefused(t *testing.T) {
	for want, change := range map[string]func(*reverting){
		"Failed/ChartVersionMismatch: the backup is of release other": func(r *reverting) { r.contents.Origin.Release = "other" },
		"Failed/ChartVersionMismatch: at chart version 0.9.0":         func(r *reverting) { r.contents.Origin.ChartVersion = "0.9.0" },
		"Failed/ReleaseExists: HelmRelease app exists": func(r *reverting) {
			r.Add(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}}`)
		},
	} {
		r := newStart(t)
		change(r)
		r.driver = stepstest.NewDriver(t, r.startWorld())
		r.ends(want)
	}
}
