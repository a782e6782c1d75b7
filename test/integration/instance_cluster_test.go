package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// TestInstanceOnItsOwnCluster holds what changes the whole cluster, or counts the controller's requests.
func TestInstanceOnItsOwnCluster(t *testing.T) {
	t.Parallel()
	// Without a Lease, every write that the controller makes is one to count.
	env := harness.Start(t, cluster.Options{Without: cluster.Flux(), Args: map[string][]string{cluster.Controller: {"--leader-elect=false", "--track-inventory=false"}}})

	a := appIn(t, env).create().expect("Blocked=True/MissingDependencies", "Flux").expect("Ready=False/MissingDependencies")
	harness.Must(t, env.Add(t.Context(), cluster.FluxCRDs))
	a.expect("Ready=Unknown/Reconciling").expect("Reconciling=True/ChartSourceSyncing")
	harness.Must(t, env.Add(t.Context(), cluster.SourceController, cluster.HelmController))
	a.ready()

	counted := a.sibling("counted").refer(appsv1alpha1.ValuesSourceSecret).store("values.yaml", "message: counted")
	counted.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: "app.example.com"}}
	// The only POSTs are Events and one ControllerRevision.
	before := controllerRequests(t, env, "PUT", "PATCH", "DELETE")
	counted.create().expect("Ready=True/HelmReleaseReadyWithWarnings")
	if writes := controllerRequests(t, env, "PUT", "PATCH", "DELETE") - before; writes < 4 || writes > 6 {
		t.Errorf("%d writes from create to Ready, want 4 to 6", writes)
	}

	counted.awaitEvents("HelmReleaseReadyWithWarnings")
	events := a.kubectl("get", "events", "--field-selector=involvedObject.uid="+string(counted.UID), "-oname")
	if len(strings.Fields(events)) > 3 {
		t.Errorf("more than 3 Events from create to Ready:\n%s", events)
	}

	classic := checkClusterPolicy(a)
	checkAddOns(a)

	// Nor may a restart change its mind about what is wrong.
	a.sibling("failed").refer(appsv1alpha1.ValuesSourceConfigMap).store("values.yaml", "fail: {apply: true}").create().expect("Ready=False/HelmReleaseFailed")
	env.Helm(t, "-n", a.Namespace, "install", "taken", env.ChartDir(cluster.SampleChart))
	a.sibling("taken").create().expect("Blocked=True/ReleaseConflict")
	// A held edit costs nothing while it waits, nor once it has failed.
	for name, suspend := range map[string]bool{"waiting": true, "failing": false} {
		held := a.sibling(name)
		held.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{}
		held.create().expect("Ready=True/HelmReleaseReadyWithWarnings")
		held.edit(func() { held.inline(`{"fail":{"render":"no good"}}`).Spec.Suspend = suspend })
		if suspend {
			held.expect("Ready=Unknown/AwaitingUpgrade").awaitEvents("AwaitingUpgrade", "ManuallySuspended")
		} else {
			held.expect("Ready=False/EditFailed").awaitEvents("EditFailed")
		}
	}

	env.RestartComponent(t, cluster.Controller)
	env.Eventually(t, func() error {
		if controllerMetric(t, env, `controller_runtime_reconcile_total\{controller="applicationinstance",result="success"`) < 8 {
			return errors.New("not every instance has been reconciled")
		}
		return nil
	})
	// Flux's own pass over a release, as at every interval, must cost nothing either.
	for _, each := range []*app{a, counted, classic} {
		each.patchRelease(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"interval"}}}`)
		each.awaitRelease("has been reconciled", func(r *helmv2.HelmRelease) bool { return r.Status.LastHandledReconcileAt == "interval" })
	}
	reads := controllerRequests(t, env, "GET")
	env.Consistently(t, 3*time.Second, func() error {
		if writes, more := controllerRequests(t, env, "POST", "PUT", "PATCH", "DELETE"), controllerRequests(t, env, "GET")-reads; writes+more > 0 {
			return fmt.Errorf("%d writes since the restart, and %d reads at rest", writes, more)
		}
		return nil
	})

	checkOlderFlux(a)
	checkFluxRemoval(a)
}

func checkClusterPolicy(a *app) *app {
	t, env := a.t, a.env
	repository := env.HelmRepository(t).Push(t, env.Chart(t, cluster.SampleChart, cluster.SampleVersion))
	env.Create(t, &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: opsv1alpha1.ClusterSpec{
		ClusterID:    "east",
		ChartSources: &opsv1alpha1.ChartSources{Insecure: []string{repository.URL, a.Spec.Chart.URL}, Deprecated: []string{a.Spec.Chart.URL}},
	}})
	a.expect("Warning=True/ChartSourceDeprecated").expect("Ready=True/HelmReleaseReadyWithWarnings")
	source := &sourcev1.OCIRepository{}
	a.get("app-source", source)
	a.equal("insecure", source.Spec.Insecure, true)
	a.equal("cluster-id", a.release().Labels[appsv1alpha1.ClusterIDLabel], "east")

	classic := a.sibling("classic")
	classic.Spec.Chart.SourceType, classic.Spec.Chart.URL = appsv1alpha1.ChartSourceHelm, repository.URL
	return classic.create().ready()
}

func checkAddOns(a *app) {
	b := a.sibling("add-ons")
	b.Spec.Integrations = &appsv1alpha1.Integrations{CertManager: &appsv1alpha1.Integration{Enabled: true}, ExternalSecrets: &appsv1alpha1.Integration{Enabled: true}}
	b.create().expect("Blocked=True/MissingDependencies", "cert-manager", "external-secrets")
	routes := harness.BareDefinition("gateway.networking.k8s.io", "v1", "HTTPRoute")
	routes.SetAnnotations(map[string]string{"api-approved.kubernetes.io": "unapproved, for a test"})
	a.env.Create(a.t, routes, harness.BareDefinition("cert-manager.io", "v1", "Certificate"), harness.BareDefinition("external-secrets.io", "v1", "ExternalSecret"))
	b.expect("Ready=True/HelmReleaseReadyWithWarnings")
	b.equal("values", string(b.release().Spec.Values.Raw), `{"certManager":{"enabled":true},"externalSecrets":{"enabled":true}}`)

	harness.Must(a.t, a.env.Apply(a.t.Context(), fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: %[1]s, labels: {helm.toolkit.fluxcd.io/name: add-ons, helm.toolkit.fluxcd.io/namespace: %[1]s}}
spec: {hostnames: [route.example.com]}
`, a.Namespace)))
	a.env.Await(a.t, b.ApplicationInstance, func() error {
		if b.Status.Endpoints[0].URL != "https://route.example.com" {
			return errors.New("want the route's address first")
		}
		return nil
	})
}

func checkFluxRemoval(a *app) {
	a.env.StopComponent(a.t, cluster.HelmController)
	a.kubectl("delete", "appinst/app", "--wait=false")
	a.expect("Deleting=True/Uninstalling")
	a.kubectl("delete", "crd/helmreleases.helm.toolkit.fluxcd.io", "--wait=false")
	for _, name := range strings.Fields(a.kubectl("get", "helmreleases", "-oname")) {
		a.kubectl("patch", name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
	a.env.AwaitGone(a.t, a.ApplicationInstance)
	counted := a.sibling("counted").expect("Blocked=True/MissingDependencies", "Flux")
	counted.remove()
	counted.awaitEvents("LeftBehind")

	classic := a.sibling("classic").expect("Blocked=True/MissingDependencies", "Flux")
	harness.Must(a.t, a.env.Add(a.t.Context(), cluster.FluxCRDs))
	a.env.StartComponent(a.t, cluster.HelmController)
	classic.ready()
}

func controllerRequests(t *testing.T, env *harness.Env, methods ...string) int {
	t.Helper()
	return controllerMetric(t, env, `rest_client_requests_total\{.*method="(?:`+strings.Join(methods, "|")+`)"`)
}

// controllerMetric sums the samples whose name and labels begin with a pattern.
func controllerMetric(t *testing.T, env *harness.Env, pattern string) int {
	t.Helper()
	response, err := http.Get("http://" + env.Addr(cluster.MetricsPort(cluster.Controller)) + "/metrics")
	harness.Must(t, err)
	body, err := io.ReadAll(response.Body)
	harness.Must(t, errors.Join(err, response.Body.Close()))
	sum := 0
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`.* (\d+)$`).FindAllStringSubmatch(string(body), -1) {
		value, err := strconv.Atoi(match[1])
		harness.Must(t, err)
		sum += value
	}
	return sum
}
