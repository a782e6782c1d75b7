package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

func TestInstanceInstallsUpgradesAndUninstalls(t *testing.T) {
	t.Parallel()
	a := newApp(t).inline(`{"message":"one","ingress":{"enabled":true,"host":"app.example.com","tls":true}}`).create().ready()
	a.expect("Reconciling=False/Stable").expect("Degraded=False/Healthy").expect("Suspended=False/Active").expect("Blocked=False/Unblocked")
	a.equal("deployedVersion", a.Status.DeployedVersion, cluster.SampleVersion)
	a.equal("helmReleaseRef", a.Status.HelmReleaseRef, &appsv1alpha1.HelmReleaseReference{Name: "app", Namespace: a.Namespace})
	a.equal("lastAppliedChart", a.Status.LastAppliedChart, &appsv1alpha1.AppliedChart{SourceType: "oci", URL: a.Spec.Chart.URL, Name: "sample", Version: cluster.SampleVersion})
	a.equal("lastReconcileTime is set", a.Status.LastReconcileTime != nil, true)
	a.equal("endpoints", a.Status.Endpoints, []appsv1alpha1.Endpoint{
		{Name: "app", URL: "https://app.example.com", Type: "ingress"},
		{Name: "app", URL: "http://app." + a.Namespace + ".svc:80", Type: "service", Notes: "Reachable only inside the cluster."},
	})
	var inventory corev1.ConfigMap
	a.get(a.Status.Inventory.Name, &inventory)
	if listed := inventory.Data["inventory.yaml"]; !strings.Contains(listed, "apiVersion: networking.k8s.io/v1\n  kind: Ingress\n  name: app\n") {
		t.Errorf("the inventory lacks the Ingress:\n%s", listed)
	}
	source := &sourcev1.OCIRepository{}
	a.get("app-source", source)
	for _, object := range []client.Object{a.release(), source, &inventory} {
		a.equal("owners of "+object.GetName(), len(object.GetOwnerReferences()), 0)
		a.equal("instance label", object.GetLabels()[appsv1alpha1.InstanceLabel], "app")
		a.equal("applied by the operator", slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == appsv1alpha1.ManagedByOperator && entry.Operation == metav1.ManagedFieldsOperationApply
		}), true)
	}
	a.equal("account", a.release().Spec.ServiceAccountName, appsv1alpha1.DeployerServiceAccount)

	a.edit(func() { a.inline(`{"message":"two"}`).Spec.Chart.Version = cluster.SampleNewVersion }).ready()
	a.equal("what runs once Ready", a.shown().Data["message"]+" "+a.shown().Data["version"][:5], "two "+cluster.SampleNewVersion)
	a.equal("revisions, of which a mixed pair would be a third", a.revision(), 2)
	a.equal("deployedVersion", a.Status.DeployedVersion, cluster.SampleNewVersion)
	a.awaitEvents("Reconciling", "HelmReleaseReady")

	a.remove()
	a.absent("helmrelease/app", "ocirepository/app-source", "configmap/app", "configmap/"+inventory.Name)
	a.awaitEvents("Uninstalling")
}

func TestInstanceReportsProgress(t *testing.T) {
	t.Parallel()
	// Without a node a Deployment never becomes ready, so Helm waits.
	const waits = `{"workload":{"enabled":true,"image":"example.com/none"}}`
	a := newApp(t).inline(waits)
	a.Spec.Release.Timeout = "15s"
	a.create().expect("Ready=Unknown/Installing").expect("Reconciling=True/HelmReleaseInstalling")
	b := a.sibling("other")
	b.Spec.Release.Timeout = "15s"
	b.create().ready().edit(func() { b.inline(waits) }).expect("Ready=Unknown/Upgrading").expect("Reconciling=True/HelmReleaseUpgrading")

	a.expect("Ready=False/HelmReleaseFailed").expect("Degraded=True/HelmReleaseDegraded").expect("Reconciling=False/Stable")
	a.equal("deployedVersion", a.Status.DeployedVersion, "")
	b.expect("Ready=False/RolledBack")
}

func TestInstanceRollsBackAndRecovers(t *testing.T) {
	t.Parallel()
	// A new OCI version leaves the HelmRelease's generation as it is, the hardest case to read.
	a := newApp(t)
	const template = `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {%q: {{ required "a typo" .Values.word }} } }`
	registry := a.env.Registry()
	for version, key := range map[string]string{cluster.SampleVersion: "fine", cluster.SampleNewVersion: "not a valid key"} {
		registry.Push(t, a.env.ChartFromFiles(t, cluster.SampleChart, version, map[string]string{"templates/object.yaml": "# One object.\n" + fmt.Sprintf(template, key)}))
	}
	a.Spec.Chart.URL = registry.URL
	a.inline(`{"word":"one"}`).create().ready().edit(func() { a.Spec.Chart.Version = cluster.SampleNewVersion })
	a.expect("Ready=False/RolledBack", cluster.SampleVersion, "not a valid key").expect("Degraded=True/UpgradeFailed").expect("Reconciling=False/Stable")
	a.equal("deployedVersion", a.Status.DeployedVersion, cluster.SampleVersion)
	a.equal("lastAppliedChart", a.Status.LastAppliedChart.Version, cluster.SampleNewVersion)

	a.edit(func() { a.Spec.Chart.Version = cluster.SampleVersion }).ready().expect("Degraded=False/Recovered")

	a.edit(func() { a.inline(`{}`) }).expect("Ready=False/HelmReleaseFailed", "a typo")
	// Flux keeps trying, and its own Ready flaps.
	version := a.ResourceVersion
	a.awaitRelease("has failed twice", func(r *helmv2.HelmRelease) bool { return r.Status.Failures >= 2 })
	a.refresh()
	a.equal("resourceVersion while Flux retries", a.ResourceVersion, version)
}

func TestInstanceWithMissingVersion(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.edit(func() { a.Spec.Chart.Version = "9.9.9" }).expect("Ready=False/ChartUnreachable", "9.9.9").expect("Degraded=True/ChartUnreachable")
	a.equal("deployedVersion", a.Status.DeployedVersion, cluster.SampleVersion)
	a.edit(func() { a.Spec.Chart.Version = cluster.SampleVersion }).ready()
	a.equal("revision", a.revision(), 1)
}

func TestInstanceSuspends(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.edit(func() { a.Spec.Suspend = true }).expect("Suspended=True/ManuallySuspended").ready()
	a.edit(func() { a.inline(`{"message":"later"}`) }).expect("Ready=Unknown/Reconciling", "suspended").expect("Reconciling=False/Stable")
	a.equal("message while suspended", a.shown().Data["message"], "hello")
	a.edit(func() { a.Spec.Suspend = false }).ready()
	a.equal("message", a.shown().Data["message"], "later")

	a.patchRelease(`{"metadata":{"annotations":{"apps.vworkspace.io/held-by":"restore"}}}`)
	a.expect("Suspended=True/OperationInProgress", "restore").expect("Ready=Unknown/Reconciling")
	a.equal("suspended while held", a.release().Spec.Suspend, true)
	a.patchRelease(`{"metadata":{"annotations":{"apps.vworkspace.io/held-by":null}}}`)
	a.expect("Suspended=False/Active").ready()

	a.edit(func() { a.Spec.Suspend = true }).expect("Suspended=True/ManuallySuspended").remove()
	a.absent("configmap/app")
}

func TestInstanceDrift(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.kubectl("patch", "configmap/app", "-p", `{"data":{"message":"edited"}}`)
	a.patchRelease(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	a.expect("Degraded=True/Drifted", "ConfigMap").ready()
	a.edit(func() { a.Spec.Release.DriftDetection = appsv1alpha1.DriftDetectionCorrect }).awaitShown("hello").ready().expect("Degraded=False/Recovered")
}

func TestInstanceRepairsItsRelease(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	want := a.release().Spec
	a.patchRelease(`{"spec":{"serviceAccountName":null,"suspend":true,"maxHistory":1,"values":{"message":"edited"}}}`)
	a.awaitRelease("has its spec back", func(r *helmv2.HelmRelease) bool { return cmp.Equal(r.Spec, want) })
	uid := a.release().UID
	a.kubectl("delete", "helmrelease/app", "ocirepository/app-source", "--wait=false")
	release := &helmv2.HelmRelease{ObjectMeta: a.named("app")}
	a.env.Await(t, release, func() error {
		if release.UID == uid {
			return errors.New("want a new HelmRelease")
		}
		return nil
	})
	a.awaitShown("hello").ready()
}

func TestInstancePlaceholder(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.Spec = appsv1alpha1.ApplicationInstanceSpec{AppRef: a.Spec.AppRef, Mode: appsv1alpha1.ModePlaceholder}
	a.create().expect("Ready=True/Placeholder")
	a.absent("helmreleases")
	a.remove()
}

func TestInstanceOrphansAndTakesBack(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.Spec.DeletionPolicy = appsv1alpha1.DeletionPolicyOrphan
	uid := a.create().ready().shown().UID
	a.remove()
	a.awaitEvents("LeftBehind")

	// Taking it back with another chart would uninstall it.
	other := a.sibling("app")
	other.Spec.Chart.Name = "other"
	other.create().expect("Blocked=True/ReleaseConflict", `its chart is "sample"`).remove()

	again := a.sibling("app").create().ready()
	a.equal("ConfigMap's UID", again.shown().UID, uid)
	a.equal("revision", again.revision(), 1)
}

func TestInstanceInUngatedNamespace(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.kubectl("label", "namespace", a.Namespace, appsv1alpha1.GateLabel+"-")
	a.expect("Blocked=True/NamespaceNotGated", "managed-by=vworkspace").expect("Ready=False/NamespaceNotGated").remove()
	a.equal("HelmRelease is being deleted", a.release().DeletionTimestamp != nil, false)
	a.awaitShown("hello")
}

func TestInstanceWaitsForItsSourceToGo(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.kubectl("patch", "ocirepository/app-source", "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]`)
	a.kubectl("delete", "appinst/app", "--wait=false")
	a.expect("Deleting=True/WaitingForChildResources", "source")
	a.kubectl("patch", "ocirepository/app-source", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	a.env.AwaitGone(t, a.ApplicationInstance)
}

func TestInstanceGoesWithItsNamespace(t *testing.T) {
	t.Parallel()
	a := newApp(t).create().ready()
	a.kubectl("delete", "namespace", a.Namespace, "--wait=false")
	a.env.AwaitGone(t, a.ApplicationInstance)
}
