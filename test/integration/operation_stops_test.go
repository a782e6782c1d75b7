package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// newStopsTarget returns an instance at 1.0.0 of a chart of its own, whose catalog knows 2.0.0 and has a stop at 1.5.0.
// The enforced values come after the install.
func newStopsTarget(t *testing.T, values string) *opTarget {
	env := harness.Shared(t)
	repository := env.TLSHelmRepository(t)
	for _, version := range []string{"1.0.0", "1.5.0", "2.0.0"} {
		repository.Push(t, env.Chart(t, cluster.SampleChart, version))
	}
	o := newOpTarget(t, func(instance *appsv1alpha1.ApplicationInstance) {
		chart := instance.Spec.Chart
		chart.SourceType, chart.URL = appsv1alpha1.ChartSourceHelm, repository.URL
		chart.CertSecretRef, instance.Spec.Values.Inline.Raw = &appsv1alpha1.SecretReference{Name: instance.Namespace}, []byte(values)
		for _, namespace := range []string{cluster.SystemNamespace, instance.Namespace} {
			env.CreateForTest(t, repository.CASecret(namespace, chart.CertSecretRef.Name))
		}
	})
	name := o.instance.Namespace
	o.CreateForTest(t, &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1alpha1.CatalogEntrySpec{
		Chart:    &appsv1alpha1.CatalogChart{URL: repository.URL, Name: cluster.SampleChart, CertSecretRef: o.instance.Spec.Chart.CertSecretRef},
		Versions: &appsv1alpha1.VersionRules{Stops: []string{"1.5.0"}},
		Values:   &appsv1alpha1.CatalogValues{Enforced: &runtime.RawExtension{Raw: []byte(`{"service":{"port":81}}`)}},
	}})
	o.Await(t, o.instance, func() error {
		if available := o.instance.Status.AvailableVersion; available != "2.0.0" {
			return fmt.Errorf("the available version is %q", available)
		}
		return nil
	})
	return o
}

func (o *opTarget) runUpgrade(name, parameters, want string) *opsv1alpha1.Operation {
	o.t.Helper()
	op := o.operation(name, opsv1alpha1.TypeUpgrade, parameters)
	o.Create(o.t, op)
	o.await(op, want)
	return op
}

func (o *opTarget) wantServicePort(want string) {
	o.t.Helper()
	if got := o.Kubectl(o.t, "get", "services", "-n", o.instance.Namespace, "-o=jsonpath={.items[*].spec.ports[0].port}"); got != want {
		o.t.Errorf("the Service has port %s, want %s", got, want)
	}
}

func TestUpgradeToLatestWalksItsStopsAndRollsBackToARevision(t *testing.T) {
	t.Parallel()
	o := newStopsTarget(t, `{"message":"old"}`)
	namespace := o.instance.Namespace

	// A failure takes back the enforced values that came with it.
	o.runUpgrade("bad", `{"valuesPatch":{"fail":{"apply":true}}}`, "Failed/HelmUpgradeFailed")
	o.wantServicePort("80")

	o.Create(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "login"}, StringData: map[string]string{"word": "x"}})
	o.patch(o.instance, `{"spec":{"secretValues":[{"name":"login","key":"word","targetPath":"word"}]}}`)
	withSecret := o.instance.Status.Revisions[len(o.instance.Status.Revisions)-1].Number
	o.AwaitCondition(t, o.instance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	o.patch(o.instance, `{"spec":{"secretValues":null}}`)
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	o.patch(entry, `{"spec":{"values":{"enforced":{"service":{"port":82}}}}}`)

	latest := o.runUpgrade("latest", `{"toLatest":true,"valuesPatch":{"message":"new"}}`, "Succeeded/HelmUpgradeSucceeded")
	o.wantDeployed("2.0.0", "new")
	o.wantServicePort("82")
	revisions := o.instance.Status.Revisions
	stop := revisions[len(revisions)-2]
	if stop.Version != "1.5.0" || stop.Outcome != appsv1alpha1.RevisionDeployed || len(latest.Status.Steps) != 4 {
		t.Errorf("the revisions are %+v, and the steps %+v", revisions, latest.Status.Steps)
	}
	err := o.Client.Create(t.Context(), o.operation("again", opsv1alpha1.TypeUpgrade, `{"toLatest":true}`))
	if refusal.Cause(err).Type != opsv1alpha1.CauseNoNewerVersion {
		t.Errorf("at the latest version, toLatest is answered with %v", err)
	}
	o.wantTickSkipped("nothing to upgrade to")

	back := o.operation("back", opsv1alpha1.TypeUpgrade, fmt.Sprintf(`{"toRevision":%d}`, withSecret))
	o.wantWarnings(back, "doesn't roll data back")
	user := o.UserWithRoles(t, namespace, "roller", "vworkspace:operation:upgrade")
	for _, rule := range []rbacv1.PolicyRule{
		{Verbs: []string{"update"}, APIGroups: []string{appsv1alpha1.GroupName}, Resources: []string{"applicationinstances"}},
		{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"login"}},
	} {
		err := user.Client.Create(t.Context(), back.DeepCopy())
		if refusal.Cause(err).Type != opsv1alpha1.CauseRightMissing || !strings.Contains(err.Error(), rule.Resources[0]) {
			t.Fatalf("without %v, toRevision is answered with %v", rule, err)
		}
		o.Grant(t, namespace, user.Name, rule)
	}
	o.Eventually(t, func() error { return user.Client.Create(t.Context(), back) })
	o.await(back, "Succeeded/HelmUpgradeSucceeded")
	o.wantDeployed("1.0.0", "old")
	last := o.instance.Status.Revisions[len(o.instance.Status.Revisions)-1]
	if len(o.instance.Spec.SecretValues) != 1 || last.By != user.Name {
		t.Errorf("the spec is %+v, and the revision %+v", o.instance.Spec, last)
	}
}

func TestScheduleSkipsAVersionWhoseStopHasFailed(t *testing.T) {
	t.Parallel()
	o := newStopsTarget(t, `{"fail":{"applyAtVersion":"1.5.0"},"message":"old"}`)
	o.runUpgrade("first", `{"toLatest":true}`, "Failed/HelmUpgradeFailed")
	o.wantDeployed("1.0.0", "old")
	for i := range 10 {
		o.patch(o.instance, fmt.Sprintf(`{"spec":{"values":{"inline":{"count":%d}}}}`, i))
	}

	o.wantTickSkipped("version 1.5.0 has already failed")
}

// wantTickSkipped writes a schedule of toLatest, and has it owe a tick.
func (o *opTarget) wantTickSkipped(why string) {
	t := o.t
	t.Helper()
	schedule := &opsv1alpha1.OperationSchedule{ObjectMeta: metav1.ObjectMeta{Namespace: o.instance.Namespace, Name: "latest"}}
	schedule.Spec.Schedule, schedule.Spec.Operation = "@yearly", o.operation("", opsv1alpha1.TypeUpgrade, `{"toLatest":true}`).Spec
	o.Create(t, schedule)
	o.AwaitCondition(t, schedule, opsv1alpha1.ConditionReady, metav1.ConditionTrue, opsv1alpha1.ReasonScheduled)
	owed := fmt.Appendf(nil, `{"status":{"nextScheduleTime":"%d-01-01T00:00:00Z"}}`, time.Now().UTC().Year())
	harness.Must(t, o.Client.Status().Patch(t.Context(), schedule, client.RawPatch(types.MergePatchType, owed)))
	skipped := o.AwaitCondition(t, schedule, opsv1alpha1.ConditionReady, metav1.ConditionTrue, opsv1alpha1.ReasonTickSkipped)
	harness.WantText(t, skipped.Message, why)
}

func TestGuardedEditFailsAfterAStopAndIsRolledBack(t *testing.T) {
	t.Parallel()
	o := newStopsTarget(t, `{"fail":{"applyAtVersion":"2.0.0"},"message":"old"}`)
	o.patch(o.instance, `{"spec":{"upgradePolicy":{},"chart":{"version":"2.0.0"},"values":{"inline":{"message":"new"}}}}`)
	failed := o.AwaitCondition(t, o.instance, appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonEditFailed)
	harness.WantText(t, failed.Message, "back at version 1.5.0 (the last stop")
	if o.instance.Spec.Chart.Version != "2.0.0" || o.instance.Status.DeployedVersion != "1.5.0" {
		t.Fatalf("the spec has %s, and %s is deployed", o.instance.Spec.Chart.Version, o.instance.Status.DeployedVersion)
	}
	err := o.Client.Create(t.Context(), o.operation("beside", opsv1alpha1.TypeUpgrade, `{"toLatest":true}`))
	if refusal.Cause(err).Type != opsv1alpha1.CauseEditHeld {
		t.Errorf("beside a held edit, an Upgrade is answered with %v", err)
	}
	o.runUpgrade("back", `{"toRevision":1}`, "Succeeded/HelmUpgradeSucceeded")
	o.wantDeployed("1.0.0", "old")
}
