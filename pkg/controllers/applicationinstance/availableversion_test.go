package applicationinstance

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestOnlyNewVersionsWakeInstancesAndOnlyThoseOfTheChart(t *testing.T) {
	instance, stranger := newInstance("blog"), newInstance("stranger")
	stranger.Spec.Chart.Name, stranger.Spec.Release.Name = "other", "other"
	old := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}
	old.Spec.Chart = &appsv1alpha1.CatalogChart{URL: instance.Spec.Chart.URL, Name: instance.Spec.Chart.Name}
	old.Status.Versions = []appsv1alpha1.ChartVersion{{Version: "1.0.0"}}

	entry := old.DeepCopy()
	entry.Status.LastCheckedTime, entry.Status.Versions[0].AppVersion = new(metav1.NewTime(start)), "7"
	if listedVersionsChanged.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: entry}) {
		t.Error("a read that found no new version wakes instances")
	}
	entry.Status.Versions = append(entry.Status.Versions, appsv1alpha1.ChartVersion{Version: "1.1.0"})
	if !listedVersionsChanged.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: entry}) {
		t.Error("a new version wakes no instance")
	}
	b := newBench(t, gatedNamespace(), instance, stranger, entry)
	if woken := (router{instances: b.client}).ofChart(t.Context(), entry); len(woken) != 1 || woken[0].Name != "blog" {
		t.Errorf("woken: %v", woken)
	}

	b.at(time.Second, "blog", appsv1alpha1.ConditionReady)
	if err := b.client.Get(t.Context(), client.ObjectKeyFromObject(instance), instance); err != nil || instance.Status.AvailableVersion != "1.1.0" {
		t.Errorf("available: %q, %v", instance.Status.AvailableVersion, err)
	}
}

func TestAnInstanceThatIsHeldBackLearnsOfANewVersion(t *testing.T) {
	instance := newInstance("blog")
	instance.Annotations = map[string]string{policy.StoreRestoredAnnotation: policy.RestoreMark(instance)}
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}
	entry.Spec.Chart = &appsv1alpha1.CatalogChart{URL: instance.Spec.Chart.URL, Name: instance.Spec.Chart.Name}
	entry.Status.Versions = []appsv1alpha1.ChartVersion{{Version: "1.1.0"}}
	b := newBench(t, gatedNamespace(), instance, entry)
	b.expect(0, "blog", appsv1alpha1.ConditionBlocked, policy.ReasonStoreRestored, 0)
	if err := b.client.Get(t.Context(), client.ObjectKeyFromObject(instance), instance); err != nil || !policy.IsOutdated(instance) {
		t.Errorf("available: %q, %v", instance.Status.AvailableVersion, err)
	}
}
