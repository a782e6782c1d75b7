package namespace

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestAccountsAreKeptInGatedNamespacesOnly(t *testing.T) {
	gate := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}
	both := []string{
		"account vworkspace-deployer", "account vworkspace-operation-runner",
		"binding of vworkspace-deployer to vworkspace:deployer", "binding of vworkspace-operation-runner to vworkspace:operation-runner",
	}
	tampered := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: appsv1alpha1.DeployerServiceAccount, UID: "uid", Labels: ownLabels()},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "someone"}},
	}
	for _, test := range []struct {
		name     string
		labels   map[string]string
		existing []client.Object
		want     []string
	}{
		{name: "not gated"},
		{name: "gated", labels: gate, want: both},
		{name: "a binding was changed", labels: gate, existing: []client.Object{tampered}, want: both},
	} {
		t.Run(test.name, func(t *testing.T) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant", Labels: test.labels}}
			cluster := fake.NewClientBuilder().WithObjects(append(test.existing, namespace)...).Build()
			r := &reconciler{client: client.WithFieldOwner(cluster, "test"), live: cluster, serviceAccounts: cluster, bindings: cluster}
			_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(namespace)})
			var serviceAccounts corev1.ServiceAccountList
			var bindings rbacv1.RoleBindingList
			if err := errors.Join(err, cluster.List(t.Context(), &serviceAccounts), cluster.List(t.Context(), &bindings)); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, serviceAccount := range serviceAccounts.Items {
				got = append(got, "account "+serviceAccount.Name)
			}
			for _, binding := range bindings.Items {
				for _, subject := range binding.Subjects {
					got = append(got, fmt.Sprintf("binding of %s to %s", subject.Name, binding.RoleRef.Name))
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
