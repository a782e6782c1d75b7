//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// The workloads of chart awkward, installed as blog.
const (
	awkwardWeb      = "deployment/blog"
	awkwardDatabase = "statefulset/blog-db"
)

// awkwardTenant is a namespace with chart awkward as the instance blog.
type awkwardTenant struct {
	dataTenant
}

func newAwkwardTenant(t *testing.T) awkwardTenant {
	return awkwardTenant{newDataTenant(t, opsv1alpha1.EngineSnapshot)}
}

func (a awkwardTenant) blog() *appsv1alpha1.ApplicationInstance {
	return a.Instance(a.namespace, "blog")
}

// create creates the instance, with values in YAML.
func (a awkwardTenant) create(values string, changes ...func(*appsv1alpha1.ApplicationInstanceSpec)) {
	a.t.Helper()
	instance := a.blog()
	instance.Spec.AppRef.CatalogID, instance.Spec.Chart.Name = cluster.AwkwardChart, cluster.AwkwardChart
	instance.Spec.Values.Inline = podruntest.Raw(a.t, values)
	for _, change := range changes {
		change(&instance.Spec)
	}
	a.Create(a.t, instance)
}

// install is create, and waits until the instance is Ready and Healthy.
func (a awkwardTenant) install(values string, changes ...func(*appsv1alpha1.ApplicationInstanceSpec)) {
	a.t.Helper()
	a.create(values, changes...)
	a.awaitWell()
}

func (a awkwardTenant) awaitWell() *appsv1alpha1.ApplicationInstance {
	a.t.Helper()
	a.AwaitCondition(a.t, a.blog(), appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	return a.awaitHealth(appsv1alpha1.HealthHealthy)
}

// patch merges YAML into the instance's spec.
func (a awkwardTenant) patch(spec string) {
	a.t.Helper()
	a.kubectl("patch", "applicationinstance/blog", "--type=merge", "--patch=spec: "+spec)
}

func (a awkwardTenant) awaitHealth(want appsv1alpha1.Health) *appsv1alpha1.ApplicationInstance {
	a.t.Helper()
	instance := a.blog()
	a.Await(a.t, instance, func() error {
		if instance.Status.Health != want || instance.Status.ObservedGeneration != instance.Generation {
			return fmt.Errorf("want health %s", want)
		}
		return nil
	})
	return instance
}

// awaitReason waits until a condition has a reason, and all the parts in its message.
func (a awkwardTenant) awaitReason(conditionType, reason string, parts ...string) *appsv1alpha1.ApplicationInstance {
	a.t.Helper()
	instance := a.blog()
	a.Await(a.t, instance, func() error {
		got := meta.FindStatusCondition(instance.Status.Conditions, conditionType)
		if got == nil || got.Reason != reason || got.ObservedGeneration != instance.Generation {
			return fmt.Errorf("want %s/%s", conditionType, reason)
		}
		for _, part := range parts {
			if !strings.Contains(got.Message, part) {
				return fmt.Errorf("the message of %s lacks %q", conditionType, part)
			}
		}
		a.t.Logf("%s/%s: %s", got.Type, got.Reason, got.Message)
		return nil
	})
	return instance
}

// wantObjects waits until the namespace holds exactly these objects of some kinds, as kubectl names them.
func (a awkwardTenant) wantObjects(kinds string, want ...string) {
	a.t.Helper()
	a.Eventually(a.t, func() error {
		if got := strings.Join(strings.Fields(a.kubectl("get", kinds, "--output=name")), " "); got != strings.Join(want, " ") {
			return fmt.Errorf("the namespace holds %q, want %q", got, want)
		}
		return nil
	})
}

// wantNoneDeleted checks that no claim is only waiting for its Pod to end.
func (a awkwardTenant) wantNoneDeleted() {
	a.t.Helper()
	if deleted := a.kubectl("get", "persistentvolumeclaims", "--output=jsonpath={.items[*].metadata.deletionTimestamp}"); deleted != "" {
		a.t.Fatalf("claims are being deleted since %s", deleted)
	}
}

func (a awkwardTenant) wantNoWarning() {
	a.t.Helper()
	instance := a.blog()
	a.Await(a.t, instance, func() error {
		if warning := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionWarning); warning != nil {
			return fmt.Errorf("it warns: %s", warning.Message)
		}
		return nil
	})
}

func wantHealth(t *testing.T, instance *appsv1alpha1.ApplicationInstance, want appsv1alpha1.Health) {
	t.Helper()
	if instance.Status.Health != want {
		t.Errorf("health is %s, want %s", instance.Status.Health, want)
	}
}
