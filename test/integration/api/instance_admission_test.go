package api

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestNamespaceGate(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	op := n.stored("op", opsv1alpha1.TypeUpgrade)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	harness.Must(t, n.patch(n.User, namespace, `{"metadata":{"labels":{"managed-by":null}}}`))
	n.awaitRefusal(n.User, n.instance("new"), "managed-by=vworkspace")
	wantRefusal(t, n.try(n.User, n.instance("new")), 403)
	wantRefusal(t, n.try(n.User, n.operation("new", opsv1alpha1.TypeUpgrade)), 403, "managed-by=vworkspace")
	wantRefusal(t, n.patch(n.User, n.app, `{"spec":{"suspend":true}}`), 403, "managed-by=vworkspace")
	wantRefusal(t, n.patch(n.User, op, `{"spec":{"cancel":true,"ttlSecondsAfterFinished":1}}`), 403, "managed-by=vworkspace")

	harness.Must(t, n.patchStatus(n.app, `{"status":{"deployedVersion":"1.0.0"}}`))
	harness.Must(t, n.patch(n.User, op, `{"spec":{"cancel":true}}`))
	harness.Must(t, n.Client.Delete(t.Context(), n.app))
	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"finalizers":null}}`))

	// The label counts at once.
	harness.Must(t, n.patch(n.User, namespace, `{"metadata":{"labels":{"managed-by":"vworkspace"}}}`))
	n.Create(t, n.instance("app"), n.operation("new", opsv1alpha1.TypeUpgrade))
}

func TestReleaseNameIsUnique(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	second := n.instance("second")
	second.Spec.Release.Name = "app"
	wantRefusal(t, n.try(n.User, second), 422, "spec.release.name", `"app"`)
}

func TestOrphaningNeedsTheField(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	orphan := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	wantRefusal(t, n.Client.Delete(t.Context(), n.app, orphan), 403, "spec.deletionPolicy")
	wantRefusal(t, n.Client.DeleteAllOf(t.Context(), n.app, client.InNamespace(n.namespace), orphan), 403, "spec.deletionPolicy")
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"deletionPolicy":"Orphan"}}`))
	harness.Must(t, n.Client.Delete(t.Context(), n.app, orphan))
}

func TestInstanceBorrowsNoRights(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	writer := n.user("writer", allow(appsv1alpha1.GroupName, "applicationinstances", "*"), allow("", "secrets", "get", "mine"))
	for patch, want := range map[string]string{
		`{"spec":{"values":{"source":"secretRef","inline":null,"secretRef":{"name":"theirs","key":"k"}}}}`: `get resource "secrets"`,
		`{"spec":{"chart":{"secretRef":{"name":"theirs"}}}}`:                                               "spec.chart.secretRef",
		`{"spec":{"chart":{"certSecretRef":{"name":"theirs"}}}}`:                                           "spec.chart.certSecretRef",
		`{"metadata":{"annotations":{"apps.vworkspace.io/adopt":"true"}}}`:                                 `update resource "helmreleases"`,
	} {
		wantRefusal(t, n.patch(writer, n.app, patch), 403, want)
	}
	harness.Must(t, n.patch(writer, n.app, `{"spec":{"chart":{"secretRef":{"name":"mine"}}}}`))

	// Another's Secret may stay, but not be sent elsewhere.
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"chart":{"secretRef":{"name":"theirs"}}}}`))
	harness.Must(t, n.patch(writer, n.app, `{"spec":{"chart":{"version":"1.1.0"}}}`))
	wantRefusal(t, n.patch(writer, n.app, `{"spec":{"chart":{"url":"oci://elsewhere.example"}}}`), 403, "theirs")
}

func TestClusterPolicyJudgesOnlyWhatChanges(t *testing.T) {
	n := newTenant(t)
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"values":{"inline":{"password":"old"}}}}`))
	n.cluster(`{clusterId: here, inlineSecrets: Reject, requireCatalogEntry: true, chartSources: {allowed: ["oci://good.example/charts"]}}`)

	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"chart":{"version":"1.1.0"},"values":{"inline":{"replicas":2}}}}`))
	for patch, want := range map[string]string{
		`{"spec":{"chart":{"url":"oci://good.example/charts-evil"}}}`:      "spec.chartSources.allowed",
		`{"spec":{"values":{"inline":{"password":"new"}}}}`:                "spec.values.inline.password",
		`{"spec":{"values":{"inline":{"db":"postgres://app:new@db"}}}}`:    "spec.values.inline.db",
		`{"spec":{"appRef":{"catalogId":"unknown"}}}`:                      "requireCatalogEntry",
		`{"metadata":{"labels":{"app.vworkspace.io/cluster-id":"there"}}}`: "spec.clusterId",
	} {
		wantRefusal(t, n.patch(n.User, n.app, patch), 403, want)
	}
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"chart":{"url":"oci://good.example/charts/"}}}`))
}

func TestCatalogBindsInstancesAndUpgrades(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.patch(n.User, n.app, fmt.Sprintf(`{"spec":{"appRef":{"catalogId":%q}}}`, n.namespace)))
	n.CreateForTest(t, &appsv1alpha1.CatalogEntry{
		ObjectMeta: metav1.ObjectMeta{Name: n.namespace},
		Spec:       appsv1alpha1.CatalogEntrySpec{Versions: &appsv1alpha1.VersionRules{Forbidden: []string{"1.1.0"}, Deprecated: []string{"1.2.x"}}},
	})
	const forbidden = `{"spec":{"chart":{"version":"v1.1.0+x"}}}`
	wantRefusal(t, n.patch(n.User, n.app, forbidden), 403, "spec.versions.forbidden")
	wantRefusal(t, n.try(n.User, n.operation("up", opsv1alpha1.TypeUpgrade)), 403, "spec.versions.forbidden")

	warned := n.instance("warned")
	warned.Spec.AppRef.CatalogID, warned.Spec.Chart.Version = n.namespace, "1.2.3"
	warned.Spec.Values.Inline = raw(`{"ingress":{"host":"own.example"},"db":{"password":"x"}}`)
	warned.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: "a.example"}}
	warned.Annotations["apps.vworkspace.io/reconcile"] = "disabled"
	harness.WantText(t, n.warnings(warned), "spec.suspend", "is deprecated", "spec.values.inline.db.password", "ingress.host is also set", "generic")

	// Only the controller's writes for a running Operation, such as a rollback, pass; the field manager's name is not enough.
	asController := client.FieldOwner(appsv1alpha1.ManagedByOperator)
	editor := n.UserWithRoles(t, n.namespace, "editor", "vworkspace:edit")
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-"+cluster.Controller)
	wantRefusal(t, controller.Client.Patch(t.Context(), n.app, merge(forbidden), asController), 403, "spec.versions.forbidden")
	upgrade := n.operation("allowed", opsv1alpha1.TypeUpgrade)
	upgrade.Spec.Parameters = raw(`{"targetVersion":"1.3.0"}`)
	n.Create(t, upgrade)
	harness.Must(t, n.patchStatus(upgrade, `{"status":{"phase":"Running"}}`))
	wantRefusal(t, editor.Client.Patch(t.Context(), n.app, merge(forbidden), asController), 403, "spec.versions.forbidden")
	harness.Must(t, controller.Client.Patch(t.Context(), n.app, merge(forbidden), asController))
}
