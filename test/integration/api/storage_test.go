package api

import (
	"bytes"
	"fmt"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestAcknowledgedWritesSurviveKill(t *testing.T) {
	n := newTenant(t)
	for i := range 20 {
		n.stored(fmt.Sprintf("op-%d", i), opsv1alpha1.TypeUpgrade)
	}
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"values":{"inline":{"last":"word"}}}}`))
	n.KillComponent(t, cluster.APIServer)
	n.StartComponent(t, cluster.APIServer)

	var list opsv1alpha1.OperationList
	n.Eventually(t, func() error { return n.Client.List(t.Context(), &list, client.InNamespace(n.namespace)) })
	wantEqual(t, "Operations", len(list.Items), 20)
	after := &appsv1alpha1.ApplicationInstance{}
	harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(n.app), after))
	wantEqual(t, "the spec", after.Spec, n.app.Spec)
}

func TestExternalEtcdHoldsProtobuf(t *testing.T) {
	t.Parallel()
	env := harness.Start(t, cluster.Options{ExternalEtcd: true, Without: append(withoutControllers(), cluster.FluxCRDs, cluster.KubeControllerManager)})
	namespace := env.Namespace(t)
	env.Create(t, env.Instance(namespace, "app"))

	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{env.Addr(cluster.Etcd)}})
	harness.Must(t, err)
	t.Cleanup(func() { _ = etcd.Close() })
	got, err := etcd.Get(t.Context(), "/registry/vworkspace.io/apps.vworkspace.io/applicationinstances/"+namespace+"/app")
	harness.Must(t, err)
	if len(got.Kvs) != 1 || !bytes.HasPrefix(got.Kvs[0].Value, []byte("k8s\x00")) {
		t.Fatalf("stored: %v", got.Kvs)
	}
	harness.WantText(t, string(got.Kvs[0].Value), "apps.vworkspace.io/v1alpha1")
}
