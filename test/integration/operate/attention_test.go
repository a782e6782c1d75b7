package operate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// troubledNamespace has three instances that miss their objective: the placeholder "blog", whose Backup has halted a
// FleetOperation of the namespace's name, and "old" and "current", which are blocked since this cluster has no Flux.
func troubledNamespace(t *testing.T, env *harness.Env) string {
	t.Helper()
	namespace := env.Namespace(t)
	registry := env.Registry().Push(t,
		env.Chart(t, cluster.SampleChart, cluster.SampleVersion), env.Chart(t, cluster.SampleChart, cluster.SampleNewVersion))
	blog, old, current := placeholder(namespace, "blog"), env.Instance(namespace, "old"), env.Instance(namespace, "current")
	old.Spec.Chart.URL, current.Spec.Chart.URL, current.Spec.Chart.Version = registry.URL, registry.URL, cluster.SampleNewVersion
	env.Create(t, blog, old, current)

	strict, all := &metav1.LabelSelector{MatchLabels: map[string]string{"strict": "true"}}, []string{"*"}
	named := metav1.ObjectMeta{Name: namespace}
	env.CreateForTest(t, &opsv1alpha1.Cluster{ObjectMeta: named, Spec: opsv1alpha1.ClusterSpec{
		ChartSources: &opsv1alpha1.ChartSources{Insecure: []string{registry.URL}},
		NamespacePolicies: []opsv1alpha1.NamespacePolicy{
			{Name: "strict", NamespaceSelector: strict, AllowedOperationTemplates: all, RecoveryPointObjective: "26h"},
			{Name: "others", AllowedOperationTemplates: all},
		},
	}})
	env.CreateForTest(t, &appsv1alpha1.CatalogEntry{ObjectMeta: named, Spec: appsv1alpha1.CatalogEntrySpec{
		Chart: &appsv1alpha1.CatalogChart{URL: registry.URL, Name: cluster.SampleChart},
	}})
	env.Await(t, old, func() error {
		if old.Status.AvailableVersion != cluster.SampleNewVersion {
			return fmt.Errorf("the available version is %q", old.Status.AvailableVersion)
		}
		return nil
	})

	// Nothing tells the instances of a new label, of a new objective, or of the time that then passes.
	env.AwaitCondition(t, blog, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	env.Kubectl(t, "label", "namespace", namespace, "strict=true")
	env.AwaitCondition(t, blog, appsv1alpha1.ConditionProtected, metav1.ConditionFalse, policy.ReasonAwaitingFirstBackup)
	env.Kubectl(t, "patch", "clusters.ops.vworkspace.io", namespace, "--type=json",
		`--patch=[{"op":"replace","path":"/spec/namespacePolicies/0/recoveryPointObjective","value":"5s"}]`)
	for _, instance := range []*appsv1alpha1.ApplicationInstance{blog, old, current} {
		env.AwaitCondition(t, instance, appsv1alpha1.ConditionProtected, metav1.ConditionFalse, policy.ReasonNoRestorePoint)
	}
	env.AwaitCondition(t, blog, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")

	// Without Velero, the Backup waits until it fails.
	backups := &opsv1alpha1.FleetOperation{ObjectMeta: named, Spec: opsv1alpha1.FleetOperationSpec{
		Selector: opsv1alpha1.FleetSelector{
			CatalogID:         "blog",
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		},
		Operation: opsv1alpha1.FleetWork{Type: opsv1alpha1.TypeBackup, WaitTimeout: "1s"}, MaxFailures: new(int32(0)),
	}}
	env.CreateForTest(t, backups)
	env.Await(t, backups, func() error {
		if backups.Status.Phase != opsv1alpha1.FleetHalted {
			return fmt.Errorf("the phase is %s", backups.Status.Phase)
		}
		return nil
	})
	return namespace
}

// checkListsAgree has Prometheus run the dashboard's queries over the served series of a troubledNamespace.
// Its three tables must name the same instances as the plugin's lists.
func checkListsAgree(t *testing.T, env *harness.Env, namespace string, exported []string) {
	t.Helper()
	var series, cases []string
	for _, line := range exported {
		if name, value, _ := strings.Cut(line, "} "); strings.HasPrefix(name, "vworkspace_") && strings.Contains(name, namespace) {
			series = append(series, fmt.Sprintf("{series: %q, values: %q}", name+"}", value))
		}
	}
	expect := func(shipped string, names ...string) {
		queries := shippedQueries(t)
		i := slices.IndexFunc(queries, func(q query) bool { return strings.Contains(q.expr, shipped) })
		if i < 0 {
			t.Fatalf("no query has %s", shipped)
		}
		var samples []string
		for _, name := range names {
			samples = append(samples, fmt.Sprintf(`{labels: '{name=%q}', value: 1}`, name))
		}
		expr := "sum by (name) (" + strings.ReplaceAll(queries[i].expr, "$namespace", namespace) + ")"
		cases = append(cases, fmt.Sprintf("{expr: %q, exp_samples: [%s]}", expr, strings.Join(samples, ", ")))
	}
	for list, want := range map[string][]string{
		"unhealthy": {"current", "old"}, "unprotected": {"blog", "current", "old"}, "outdated": {"old"},
	} {
		listed := env.Kubectl(t, "vworkspace", "list", "-n", namespace, "--"+list, "-o=jsonpath={.items[*].metadata.name}")
		if !slices.Equal(strings.Fields(listed), want) {
			t.Errorf("the plugin lists %q as %s, want %q", listed, list, want)
		}
		expect(") (vworkspace_instance_"+list+"{", want...)
	}
	// The run's one instance is done.
	expect(`vworkspace_fleet_operation_instances{state=~"succeeded|failed"}`, namespace)
	file := filepath.Join(t.TempDir(), "lists.yaml")
	content := fmt.Sprintf("tests: [{input_series: [%s], promql_expr_test: [%s]}]", strings.Join(series, ", "), strings.Join(cases, ", "))
	harness.Must(t, os.WriteFile(file, []byte(content), 0o600))
	runPromtool(t, "test", "rules", file)
}
