package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// withoutPods makes it an instance of the awkward chart with no Deployment. It takes further values as JSON members.
func (a *app) withoutPods(members string) *app {
	a.Spec.AppRef.CatalogID, a.Spec.Chart.Name = cluster.AwkwardChart, cluster.AwkwardChart
	return a.inline(`{"deployment":{"enabled":false},` + members + `}`)
}

// ofFiles makes it an instance of a chart with these files.
func (a *app) ofFiles(files map[string]string) *app {
	a.t.Helper()
	a.Spec.Chart.URL = a.env.Registry().Push(a.t, a.env.ChartFromFiles(a.t, a.Spec.Chart.Name, a.Spec.Chart.Version, files)).URL
	return a
}

func TestChartWithItsVersionInALabel(t *testing.T) {
	t.Parallel()
	a := newApp(t).withoutPods(`"versionLabel":true`).create().expect("Ready=False/HelmReleaseFailed", "Set spec.chart.trackDigest to false")
	a.edit(func() { a.Spec.Chart.TrackDigest = new(false) }).ready()
	a.equal("version", a.shown().Data["version"], cluster.SampleVersion)
	a.edit(func() { a.Spec.Chart.Version = cluster.SampleNewVersion }).ready()
	a.equal("version", a.shown().Data["version"], cluster.SampleNewVersion)
	a.edit(func() { a.Spec.Chart.Version = "9.9.9" }).expect("Ready=False/ChartUnreachable", "9.9.9").remove()
	a.absent("helmrepositories")
}

func TestChartSwitchesDigestTracking(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	const version = "1.2.3+up4"
	registry := a.env.PrivateRegistry(t).Push(t, a.env.Chart(t, cluster.SampleChart, version))
	a.Spec.Chart.URL, a.Spec.Chart.Version = registry.URL, version
	a.Spec.Chart.SecretRef, a.Spec.Chart.CertSecretRef = &appsv1alpha1.SecretReference{Name: "login"}, &appsv1alpha1.SecretReference{Name: "ca"}
	a.env.Create(t, registry.CASecret(a.Namespace, "ca"), registry.CredentialsSecret(a.Namespace, "login"))
	uid := a.create().ready().shown().UID

	a.edit(func() { a.Spec.Chart.TrackDigest = new(false) }).ready()
	a.equal("version", a.shown().Data["version"], version)
	a.env.AwaitGone(t, &sourcev1.OCIRepository{ObjectMeta: a.named("app-source")})

	// New credentials reach the HelmChart, which by itself would try them only after its back-off.
	wrong := *registry
	wrong.Password = "wrong"
	harness.Must(t, a.env.Client.Update(t.Context(), wrong.CredentialsSecret(a.Namespace, "login")))
	registry.Push(t, a.env.Chart(t, cluster.SampleChart, "2.0.0"))
	a.edit(func() { a.Spec.Chart.Version = "2.0.0" }).expect("Ready=False/ChartUnreachable")
	var refused, fetched sourcev1.HelmChart
	a.get(a.Namespace+"-app", &refused)
	harness.Must(t, a.env.Client.Update(t.Context(), registry.CredentialsSecret(a.Namespace, "login")))
	a.ready().get(refused.Name, &fetched)
	a.equal("the HelmChart was asked again", fetched.Status.LastHandledReconcileAt != refused.Status.LastHandledReconcileAt, true)

	a.edit(func() { a.Spec.Chart.TrackDigest = nil }).ready()
	a.env.AwaitGone(t, &sourcev1.HelmRepository{ObjectMeta: a.named("app-source")})
	a.equal("revisions", a.revision(), 4)
	a.equal("ConfigMap's UID, which a reinstall would change", a.shown().UID, uid)
}

func TestChartWithAClaimThatNeverBinds(t *testing.T) {
	t.Parallel()
	a := newApp(t).withoutPods(`"claims":{"unmounted":true}`)
	a.Spec.Release.Timeout = "3s"
	a.create().expect("Ready=False/HelmReleaseFailed", "set spec.release.wait to false")
	a.edit(func() { a.Spec.Release.Wait, a.Spec.Release.Timeout = new(false), "5m" }).ready()
}

func TestChartWithACRDsFolder(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	definition, err := harness.BareDefinition(a.Namespace+".test", "v1", "Gadget").MarshalJSON()
	harness.Must(t, err)
	a.ofFiles(map[string]string{
		"crds/gadgets.yaml":        string(definition),
		"templates/configmap.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: "{{ .Values.message }}"}}`,
	})
	a.create().expect("Ready=False/HelmReleaseFailed", "set spec.release.skipCRDs to true")
	a.edit(func() { a.Spec.Release.SkipCRDs = true }).ready()
	a.edit(func() { a.inline(`{"message":"upgraded"}`) }).ready()
	// Flux, unlike Helm, would apply the folder in an upgrade.
	a.edit(func() { a.inline(`{}`).Spec.Release.SkipCRDs = false }).expect("Ready=False/HelmReleaseFailed", "set spec.release.skipCRDs to true")
}

func TestChartWhoseHooksShareNames(t *testing.T) {
	t.Parallel()
	object := func(name, hook string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {%s}}}\n", name, hook)
	}
	for name, template := range map[string]string{
		"with an object": object("app", "") + object("app", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded"),
		"with a hook":    object("app", "helm.sh/hook: pre-install") + object("app", "helm.sh/hook: pre-upgrade"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newApp(t).ofFiles(map[string]string{"templates/objects.yaml": template}).create().ready().shown()
		})
	}
}

func TestChartsClaimExpandedByHand(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	harness.Must(t, a.env.Apply(t.Context(), strings.ReplaceAll(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: NAME}
provisioner: none.test
allowVolumeExpansion: true
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: NAME}
spec: {storageClassName: NAME, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: none.test, volumeHandle: NAME}}
`, "NAME", a.Namespace)))
	const claim = "app-unmounted"
	values := func(size string) string {
		return fmt.Sprintf(`"claims":{"unmounted":true,"storageClass":%q,"size":%q}`, a.Namespace, size)
	}
	a.withoutPods(values("1Gi")).create().ready()
	a.kubectl("patch", "pvc", claim, "-p", `{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`)
	a.patchRelease(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"interval"}}}`)
	a.expect("Degraded=True/Drifted", claim, "Give it the same size in the values").ready()
	a.edit(func() { a.withoutPods(values("2Gi")) }).ready().expect("Degraded=False/Recovered")
}

func TestChartWhoseHookMakesAClaim(t *testing.T) {
	t.Parallel()
	files := map[string]string{"templates/objects.yaml": `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: "{{ .Values.message }}"}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`}
	a := newApp(t).ofFiles(files)
	a.Spec.DeletionPolicy = appsv1alpha1.DeletionPolicyKeepData
	again := a.sibling("app")
	again.Spec = *a.Spec.DeepCopy()
	a.create().ready()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: a.named("data")}
	a.env.Await(t, claim, func() error {
		if claim.Annotations[appsv1alpha1.ClaimOfAnnotation] == "" {
			return errors.New("want the claim marked as the release's")
		}
		return nil
	})
	uid := claim.UID
	a.edit(func() { a.inline(`{"message":"two"}`) }).ready().awaitShown("two").remove()
	again.create().ready().get("data", claim)
	a.equal("the claim's UID after an upgrade and a reinstall", claim.UID, uid)
}
