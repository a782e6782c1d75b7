package api

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestControllerCreatesAndDeletesOnlyStagingNamespaces(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	controller := n.ServiceAccount(t, cluster.SystemNamespace, "vworkspace-"+cluster.Controller).Client
	dryRun := client.NewDryRunClient(controller)
	named := func(name string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	// The policy takes a moment after the cluster's start.
	n.Eventually(t, func() error {
		if dryRun.Delete(t.Context(), named(n.namespace)) == nil {
			return errors.New("the controller may delete a tenant's namespace")
		}
		return nil
	})

	const onlyStaging = "only namespaces named vworkspace-staging-*"
	wantRefusal(t, dryRun.Delete(t.Context(), named(n.namespace)), 403, onlyStaging)
	for _, other := range []metav1.ObjectMeta{{Name: "other"}, {Name: "a-vworkspace-staging-1"}, {GenerateName: "vworkspace-staging"}} {
		wantRefusal(t, dryRun.Create(t.Context(), &corev1.Namespace{ObjectMeta: other}), 403, onlyStaging)
	}
	staging := named("vworkspace-staging-" + n.namespace)
	harness.Must(t, controller.Create(t.Context(), staging))
	harness.Must(t, controller.Delete(t.Context(), staging))
}
