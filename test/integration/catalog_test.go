package integration

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestCatalogListsVersionsAndHoldsEditsToItsStops(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	env, registry := a.env, a.env.PrivateRegistry(t)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0+build", "4.0.0"} {
		registry.Push(t, env.Chart(t, cluster.SampleChart, version))
	}
	login, ca := &appsv1alpha1.SecretReference{Name: a.Namespace + "-login"}, &appsv1alpha1.SecretReference{Name: a.Namespace + "-ca"}
	for _, namespace := range []string{cluster.SystemNamespace, a.Namespace} {
		env.CreateForTest(t, registry.CredentialsSecret(namespace, login.Name))
		env.CreateForTest(t, registry.CASecret(namespace, ca.Name))
	}
	entry := a.catalog(appsv1alpha1.CatalogEntrySpec{
		Chart:    &appsv1alpha1.CatalogChart{URL: registry.URL, Name: cluster.SampleChart, CertSecretRef: ca},
		Versions: &appsv1alpha1.VersionRules{Forbidden: []string{"4.x"}, Stops: []string{"2.0.0"}},
	})
	harness.WantText(t, env.AwaitCondition(t, entry, "Ready", metav1.ConditionFalse, "RepositoryUnreadable").Message, "secretRef")
	a.Spec.Chart.URL, a.Spec.Chart.SecretRef, a.Spec.Chart.CertSecretRef = registry.URL, login, ca
	a.Spec.DeletionPolicy = appsv1alpha1.DeletionPolicyOrphan
	a.create().ready().equal("available while none is listed", a.Status.AvailableVersion, "")

	patch := func(object client.Object, format string, args ...any) error {
		return env.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
	}
	harness.Must(t, patch(entry, `{"spec":{"chart":{"secretRef":{"name":%q}}}}`, login.Name))
	env.AwaitCondition(t, entry, "Ready", metav1.ConditionTrue, "VersionsListed")
	a.equal("versions", fmt.Sprint(entry.Status.Versions), "[{4.0.0 4.0.0} {3.0.0+build 3.0.0+build} {2.0.0 2.0.0} {1.0.0 1.0.0}]")
	harness.WantText(t, env.Kubectl(t, "get", "catalogentry", entry.Name), "LATEST", "4.0.0", "True")
	env.Await(t, a.ApplicationInstance, func() error {
		if available := a.Status.AvailableVersion; available != "3.0.0+build" {
			return fmt.Errorf("available is %q", available)
		}
		return nil
	})

	const setVersion = `{"spec":{"chart":{"version":%q}}}`
	harness.WantText(t, fmt.Sprint(patch(a.ApplicationInstance, setVersion, "3.0.0+build")), "would skip 2.0.0")
	again := env.Instance(a.Namespace, a.Name)
	again.Spec = *a.Spec.DeepCopy()
	a.remove()
	again.Spec.Chart.Version = "3.0.0+build"
	harness.WantText(t, fmt.Sprint(env.Client.Create(t.Context(), again)), "HelmRelease", "would skip 2.0.0")
	again.Spec.Chart.Version, a.ApplicationInstance = "2.0.0", again
	a.create().ready()
	harness.Must(t, patch(a.ApplicationInstance, setVersion, "3.0.0+build"))
	a.ready().equal("available at the newest", a.Status.AvailableVersion, "")
}

// The shipped entries name public repositories, and other tests made-up ones.
func TestCatalogReadsNothingBeyondLoopback(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	proxy := &url.URL{Scheme: "http", Host: env.Addr("closed")}
	if connection, err := net.Dial("tcp", proxy.Host); err == nil {
		t.Fatalf("something listens on %s: %v", proxy.Host, connection.Close())
	}
	for _, component := range []string{cluster.Controller, cluster.SourceController} {
		service, err := env.Processes.Service(component)
		if err != nil {
			t.Skipf("the environment of an attached cluster is not known: %v", err)
		}
		for _, setting := range []string{"HTTP_PROXY=" + proxy.String(), "HTTPS_PROXY=" + proxy.String(), "NO_PROXY=", "no_proxy="} {
			if !slices.Contains(service.Env, setting) {
				t.Fatalf("%s runs without %s", component, setting)
			}
		}
	}
	for _, address := range []string{"https://charts.invalid", "oci://registry.invalid/charts"} {
		scheme, _, _ := strings.Cut(address, ":")
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{GenerateName: scheme + "-"}}
		entry.Spec.Chart = &appsv1alpha1.CatalogChart{URL: address, Name: "app"}
		env.CreateForTest(t, entry)
		harness.WantText(t, env.AwaitCondition(t, entry, "Ready", metav1.ConditionFalse, "").Message, "proxy can't be reached")
	}
}
