package applicationinstance

import (
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// An etcd that was restored without the server's knowledge marks nothing, and an earlier release of ours recorded no Origin.
func TestOutdatedInstanceIsBlocked(t *testing.T) {
	type instance = *appsv1alpha1.ApplicationInstance
	upgraded := func(generation int64) func(instance) {
		return func(i instance) { i.Spec.Chart.Version, i.Generation = "2.0.0", generation }
	}
	recreated := func(after time.Duration) func(instance) {
		return func(i instance) {
			upgraded(9)(i)
			i.UID, i.CreationTimestamp = "another", metav1.NewTime(start.Add(after))
		}
	}
	for name, tc := range map[string]struct {
		// released turns the stored instance, of generation 5, into the one that the release was written from.
		released            func(instance)
		marked, lacksOrigin bool
		want                string
	}{
		"a later generation":                  {released: upgraded(6), want: "another spec"},
		"the same generation, counted again":  {released: upgraded(5), want: "another spec"},
		"an ordinary edit":                    {released: upgraded(4), want: "Unblocked"},
		"a lower generation, of a later time": {released: upgraded(4), marked: true, want: "another spec"},
		"a later instance":                    {released: recreated(time.Hour), want: "created since"},
		"an earlier instance":                 {released: recreated(-time.Hour), want: "Unblocked"},
		"no origin, and an ordinary edit":     {released: upgraded(4), lacksOrigin: true, want: "Unblocked"},
		"no origin, and another version":      {released: upgraded(6), lacksOrigin: true, marked: true, want: "may have been given"},
		"no origin, and no change":            {released: func(instance) {}, lacksOrigin: true, marked: true, want: "Unblocked"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := newInstance("blog")
			stored.Generation = 5
			released := stored.DeepCopy()
			tc.released(released)
			release := flux.Release(inputOf(released), nil)
			if !tc.lacksOrigin {
				release.Annotations[policy.OriginAnnotation] = policy.OriginOf(released).String()
			}
			if tc.marked {
				stored.Annotations = map[string]string{policy.StoreRestoredAnnotation: policy.RestoreMark(stored)}
			}
			b := newBench(t, gatedNamespace(), stored, release, flux.Source(inputOf(released), nil))
			b.client = client.WithFieldOwner(b.client, appsv1alpha1.ManagedByOperator)
			if got, _ := b.at(0, "blog", "Blocked"); !strings.Contains(got, tc.want) {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestInstanceFromASnapshotIsNotRestoredAgain(t *testing.T) {
	instance := newInstance("blog")
	instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: "point"}
	instance.Status.Restore = &appsv1alpha1.RestoreStatus{Phase: appsv1alpha1.RestorePending}
	instance.Annotations = map[string]string{policy.StoreRestoredAnnotation: policy.RestoreMark(instance)}
	newBench(t, gatedNamespace(), instance).expect(0, "blog", "Blocked", "StoreRestored: ", 0)
}

func TestFormerTenantsInstanceIsLeftAlone(t *testing.T) {
	namespace, instance := gatedNamespace(), deleted(newInstance("blog"), appsv1alpha1.Finalizer)
	namespace.UID, instance.Status.NamespaceUID = "now", "then"
	release := flux.Release(inputOf(instance), nil)
	b := newBench(t, namespace, instance, release)
	if got, _ := b.at(0, "blog", "Deleting"); got != ": " {
		t.Errorf("the deletion went on: %s", got)
	}
	if err := b.client.Get(t.Context(), client.ObjectKeyFromObject(release), &helmv2.HelmRelease{}); err != nil {
		t.Errorf("the new tenant's release: %v", err)
	}
}
