package integration

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestInstanceFromPrivateRegistry(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	const version = "1.2.3+up4"
	registry := a.env.PrivateRegistry(t).Push(t, a.env.Chart(t, cluster.SampleChart, version))
	a.Spec.Chart.URL, a.Spec.Chart.Version = registry.URL+"/", version
	a.Spec.Chart.SecretRef, a.Spec.Chart.CertSecretRef = &appsv1alpha1.SecretReference{Name: "login"}, &appsv1alpha1.SecretReference{Name: "ca"}
	a.create().expect("Ready=False/WaitingForSecret", "Secret login")

	wrong := *registry
	wrong.Password = "wrong"
	a.env.Create(t, registry.CASecret(a.Namespace, "ca"), wrong.CredentialsSecret(a.Namespace, "login"))
	a.expect("Ready=False/ChartUnreachable")
	harness.Must(t, a.env.Client.Update(t.Context(), registry.CredentialsSecret(a.Namespace, "login")))
	a.equal("deployedVersion", a.ready().Status.DeployedVersion, version)

	// What is deployed stays Ready when its registry stops answering.
	harness.Must(t, a.env.Client.Update(t.Context(), wrong.CredentialsSecret(a.Namespace, "login")))
	a.expect("Degraded=True/ChartUnreachable").ready()
}

func TestInstanceUpgradesToRenamedChart(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	uid := a.create().ready().shown().UID
	mirror := a.env.Registry().Push(t, a.env.ChartFromFiles(t, "renamed", "2.0.0", map[string]string{
		"templates/configmap.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: renamed}}`,
	}))
	mirror.Copy(t, "renamed:2.0.0", a.Spec.Chart.Name+":2.0.0")

	a.edit(func() { a.Spec.Chart.URL, a.Spec.Chart.Version = mirror.URL, "2.0.0" }).ready()
	a.equal("message", a.shown().Data["message"], "renamed")
	a.equal("ConfigMap's UID, which a reinstall would change", a.shown().UID, uid)
}

func TestInstanceSwitchesRepositories(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	classic := a.env.TLSHelmRepository(t).Push(t, a.env.Chart(t, cluster.SampleChart, cluster.SampleVersion))
	a.env.Create(t, classic.CASecret(a.Namespace, "ca"))
	oci := *a.Spec.Chart
	uid := a.create().ready().shown().UID

	a.edit(func() {
		a.Spec.Chart.SourceType, a.Spec.Chart.URL = appsv1alpha1.ChartSourceHelm, classic.URL
		a.Spec.Chart.CertSecretRef = &appsv1alpha1.SecretReference{Name: "ca"}
	}).ready()
	a.env.AwaitGone(t, &sourcev1.OCIRepository{ObjectMeta: a.named("app-source")})

	// This version is newer than the index that Flux holds.
	classic.Push(t, a.env.Chart(t, cluster.SampleChart, "v2.0.0"))
	a.edit(func() { a.Spec.Chart.Version = "v2.0.0" }).ready()
	a.equal("version", a.shown().Data["version"], "v2.0.0")
	a.edit(func() { a.Spec.Chart.Version = "9.9.9" }).expect("Ready=False/ChartUnreachable", "9.9.9")
	a.equal("deployedVersion", a.Status.DeployedVersion, "v2.0.0")

	a.edit(func() { a.Spec.Chart = &oci }).ready()
	a.env.AwaitGone(t, &sourcev1.HelmRepository{ObjectMeta: a.named("app-source")})
	a.equal("ConfigMap's UID, which a reinstall would change", a.shown().UID, uid)
}
