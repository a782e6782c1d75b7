package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestPluginInstallsFromTheCatalog(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	registry := env.Registry().Push(t,
		env.Chart(t, cluster.SampleChart, cluster.SampleVersion), env.Chart(t, cluster.SampleChart, cluster.SampleNewVersion))
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Spec: appsv1alpha1.CatalogEntrySpec{
		Chart:   &appsv1alpha1.CatalogChart{URL: registry.URL, Name: cluster.SampleChart},
		Install: &appsv1alpha1.CatalogInstall{Version: cluster.SampleVersion, GeneratedValues: []string{"db.password"}},
	}}
	env.CreateForTest(t, entry)
	install := "install blog --catalog " + namespace + " "
	secret := func(name string) (*corev1.Secret, error) {
		found := &corev1.Secret{}
		return found, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, found)
	}

	editor := newPluginUser(t, namespace, "edit")
	editor.fails(install, "blog-generated", "forbidden")
	env.Grant(t, namespace, "edit-user", rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "create"},
	})
	editor.fails(install+"--host not_a_host", "spec.integrations.ingress.host")
	editor.ok(install+"--dry-run=server", "would be created")
	if _, err := secret("blog-generated"); !apierrors.IsNotFound(err) {
		t.Fatalf("without an instance, reading its Secret gives %v", err)
	}

	editor.ok(install+"--wait --timeout 2m", "new Secret blog-generated", "Ready")
	generated, err := secret("blog-generated")
	harness.Must(t, err)
	rendered, err := secret("blog-rendered")
	harness.Must(t, err)
	password := string(generated.Data["db.password"])
	if password == "" || !strings.Contains(string(rendered.Data["values.json"]), password) {
		t.Errorf("the password %q is not among the chart's values: %q", password, rendered.Data)
	}

	plan := editor.ok("upgrade blog --to 1.1.0 --set message=new --diff --timeout 2m", "1.0.0 -> 1.1.0", "~ ConfigMap/blog", "not shown")
	if strings.Contains(plan, password) {
		t.Errorf("the plan shows the password:\n%s", plan)
	}
	editor.ok("status blog", "Version: 1.0.0")
	// The shared cluster doesn't let the controller list a registry over plain HTTP. Versions stay while it can't.
	listed := client.RawPatch(types.MergePatchType, []byte(`{"status":{"versions":[{"version":"1.1.0"},{"version":"1.0.0"}]}}`))
	harness.Must(t, env.Client.Status().Patch(t.Context(), entry, listed))
	env.Eventually(t, func() error {
		if status := editor.ok("status blog"); !strings.Contains(status, "Available:") {
			return fmt.Errorf("no available version in:\n%s", status)
		}
		return nil
	})
	editor.ok("upgrade blog --latest --name up --wait --timeout 2m", "Succeeded")
	editor.ok("rollback blog --name back --wait --timeout 2m", "revision 1", "Succeeded")
	editor.ok("status blog", "Version: 1.0.0")
	editor.ok("history blog", "(install) - edit-user", "Succeeded 2 (1.1.0) back", "Succeeded 3 (1.0.0)")
	if left := strings.Fields(editor.ok("history blog -o name")); len(left) != 2 {
		t.Errorf("the Operations are %q, want up and back", left)
	}
}
