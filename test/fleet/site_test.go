package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// The application, and its versions from the oldest.
const (
	catalogID = "wiki"
	appName   = "app"

	firstVersion  = "1.0.0"
	fixVersion    = "1.1.0"
	aheadVersion  = "1.2.0"
	brokenVersion = "1.3.0"
	mendedVersion = "1.4.0"
)

// The tenants that a roll-out of fixVersion must leave alone.
const (
	alreadyThere = "tenant-003"
	ahead        = "tenant-007"
	keptInGit    = "tenant-011"
	// bystander has another application, and isn't counted among the tenants.
	bystander = "bystander"
)

// Every tenth namespace has the label window=late, and the others window=early.
const (
	windowLabel = "window"
	early       = "early"
	late        = "late"
)

// site is a cluster whose tenants each have one instance of the application.
type site struct {
	*harness.Env
	charts *harness.Repository
	// operator runs the fleet.
	operator *harness.User
	witness  *witness
	// windows gives each tenant's label, by namespace.
	windows map[string]string
	// harmed lists the tenants on whom brokenVersion has failed.
	harmed []string
}

func startSite(t *testing.T) *site {
	env := harness.Start(t, cluster.Options{
		ExternalEtcd: true, Progress: t.Output(), Args: map[string][]string{cluster.Controller: {"--catalog-interval=2s"}},
	})
	s := &site{Env: env, charts: env.Registry(), windows: map[string]string{}, witness: startWitness(t, env)}
	s.operator = s.NewOperator(t, "operator")
	for _, version := range []string{firstVersion, fixVersion, aheadVersion, brokenVersion} {
		s.charts.Push(t, s.Chart(t, cluster.SampleChart, version))
	}
	s.Create(t, &opsv1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "local"},
		Spec:       opsv1alpha1.ClusterSpec{ChartSources: &opsv1alpha1.ChartSources{Insecure: []string{s.ChartRegistry()}}},
	}, &appsv1alpha1.CatalogEntry{
		ObjectMeta: metav1.ObjectMeta{Name: catalogID},
		Spec:       appsv1alpha1.CatalogEntrySpec{Chart: &appsv1alpha1.CatalogChart{URL: s.charts.URL, Name: cluster.SampleChart}},
	})

	began := time.Now()
	s.createNamespace(t, bystander, early)
	s.Create(t, s.Instance(bystander, appName))
	for range *tenantCount {
		s.addTenant(t)
	}
	s.awaitReady(t)
	t.Logf("Installed %d tenants in %s", len(s.windows), time.Since(began).Round(time.Second))
	return s
}

func (s *site) createNamespace(t *testing.T, name, window string) {
	labels := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue, windowLabel: window}
	s.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

func (s *site) addTenant(t *testing.T) {
	number := len(s.windows)
	namespace, window := fmt.Sprintf("tenant-%03d", number), early
	if number%10 == 9 {
		window = late
	}
	s.windows[namespace] = window
	s.createNamespace(t, namespace, window)

	instance := s.Instance(namespace, appName)
	instance.Spec.AppRef.CatalogID, instance.Spec.Chart.URL = catalogID, s.charts.URL
	instance.Spec.Values.Inline.Raw = fmt.Appendf(nil, `{"service":{"enabled":false},"fail":{"applyAtVersion":%q}}`, brokenVersion)
	switch namespace {
	case alreadyThere:
		instance.Spec.Chart.Version = fixVersion
	case ahead:
		instance.Spec.Chart.Version = aheadVersion
	case keptInGit:
		s.ApplyAsGitOps(t, instance)
		return
	}
	s.Create(t, instance)
}

// awaitReady waits until every instance runs the version that it asks for, and is Healthy.
func (s *site) awaitReady(t *testing.T) {
	t.Helper()
	s.EventuallyWithin(t, 20*time.Minute, func() error {
		var instances appsv1alpha1.ApplicationInstanceList
		if err := s.Client.List(t.Context(), &instances); err != nil {
			return err
		}
		for _, instance := range instances.Items {
			status := instance.Status
			isDeployed := meta.IsStatusConditionTrue(status.Conditions, "Ready") && status.DeployedVersion == instance.Spec.Chart.Version
			if !isDeployed || status.Health != appsv1alpha1.HealthHealthy {
				time.Sleep(time.Second) // Listing them all is costly.
				return fmt.Errorf("%s is %s: %v", instance.Namespace, status.Health, status.Conditions)
			}
		}
		return nil
	})
}

// tenantsBut returns the tenants' namespaces in order, without some.
func (s *site) tenantsBut(left ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.windows)), func(namespace string) bool { return slices.Contains(left, namespace) })
}

// plugin returns the command for a line of the plugin.
func (s *site) plugin(line string, more ...string) process.Command {
	return s.KubectlCommand(slices.Concat([]string{"vworkspace"}, strings.Fields(line), more)...)
}

// run runs a command as a user, and returns all that it printed. It must succeed.
func run(t *testing.T, user *harness.User, command process.Command) string {
	t.Helper()
	result := user.Run(t, command)
	harness.Must(t, result.Err)
	return result.Stdout + result.Stderr
}

// upgraded returns what releases become if each of the namespaces is upgraded exactly once, and no other is touched.
func upgraded(before map[string]harness.Release, version string, namespaces []string) map[string]harness.Release {
	after := maps.Clone(before)
	for _, namespace := range namespaces {
		after[namespace] = harness.Release{Version: version, Status: "deployed", Revision: before[namespace].Revision + 1}
	}
	return after
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
