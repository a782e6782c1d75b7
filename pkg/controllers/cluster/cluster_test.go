package cluster

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/helm"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux/fluxtest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestStatusFollowsTheAPIs(t *testing.T) {
	cluster := &opsv1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "any"},
		Status:     opsv1alpha1.ClusterStatus{ManagedNamespaces: []opsv1alpha1.ManagedNamespace{{Name: "tenant"}}},
	}
	store := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(cluster).WithStatusSubresource(cluster).Build()
	for _, served := range []bool{false, true, false} {
		r := &reconciler{client: store, engines: []engines.Engine{helm.New()}, served: func(schema.GroupVersionKind) bool { return served }}
		r.definition = func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition { return nil }
		var versions [2]string
		for i := range versions {
			if _, err := r.Reconcile(t.Context(), reconcile.Request{}); err != nil {
				t.Fatal(err)
			}
			if err := store.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster); err != nil {
				t.Fatal(err)
			}
			versions[i] = cluster.ResourceVersion
		}
		status := cluster.Status
		if len(status.Engines) != 1 || status.Engines[0].Available != served || strings.Contains(status.Engines[0].Message, "HelmRelease") == served ||
			meta.IsStatusConditionTrue(status.Conditions, opsv1alpha1.ConditionControllersHealthy) != served {
			t.Errorf("served %v: status = %+v", served, status)
		}
		if len(status.ManagedNamespaces) != 1 {
			t.Error("managedNamespaces was touched")
		}
		if versions[0] != versions[1] {
			t.Error("an unchanged status was written")
		}
	}
}

func TestStatusNamesAnOldFlux(t *testing.T) {
	for minor, want := range map[int]string{1: "False The cluster's helm-controller is too old", 3: "True The cluster serves Flux's APIs, but helm-controller before 1.6"} {
		r := &reconciler{
			served: func(schema.GroupVersionKind) bool { return true },
			definition: func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
				return fluxtest.Definition(minor)
			},
		}
		var cluster opsv1alpha1.Cluster
		r.report(&cluster)
		if got := cluster.Status.Conditions[0]; !strings.HasPrefix(string(got.Status)+" "+got.Message, want) {
			t.Errorf("helm-controller 1.%d: %+v", minor, got)
		}
	}
}

func TestStatusNamesAnOldEngine(t *testing.T) {
	r := &reconciler{
		engines: []engines.Engine{velero.New("")},
		served:  func(schema.GroupVersionKind) bool { return true },
		definition: func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
			return &apiextensionsv1.CustomResourceDefinition{}
		},
	}
	var cluster opsv1alpha1.Cluster
	r.report(&cluster)
	if got := cluster.Status.Engines[0]; got.Available || !strings.Contains(got.Message, "needs Velero 1.17") {
		t.Errorf("got %+v", got)
	}
}
