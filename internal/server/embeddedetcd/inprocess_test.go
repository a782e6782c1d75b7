package embeddedetcd

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/kubernetes/scheme"
)

// No list of a kind succeeds while one of its objects is undecodable, so the error must say which.
func TestAnUndecodableObjectIsNamedAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	serving(t, t.TempDir(), func(server *Server, client *clientv3.Client) {
		const prefix, key = "/configmaps", "/configmaps/broken"
		_, err := client.Put(t.Context(), "/registry"+key, "not an object")
		check(t, err)
		config := storagebackend.NewDefaultConfig("/registry", scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion))
		config.CompactionInterval = 0
		store, destroy, err := inProcess{server: server}.open(config.ForResource(corev1.Resource("configmaps")), prefix,
			func(object runtime.Object) (string, error) { return storage.NoNamespaceKeyFunc(prefix, object) },
			func() runtime.Object { return &corev1.ConfigMap{} }, func() runtime.Object { return &corev1.ConfigMapList{} },
			storage.DefaultClusterScopedAttr, nil, nil)
		check(t, err)
		defer destroy()

		err = store.Get(t.Context(), key, storage.GetOptions{}, &corev1.ConfigMap{})
		if !storage.IsCorruptObject(err) || !strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want %s reported as corrupt", err, key)
		}
		check(t, store.Delete(t.Context(), key, &corev1.ConfigMap{}, nil, storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{ExpectTransformOrDecodeError: true}))
		if err := store.Get(t.Context(), key, storage.GetOptions{}, &corev1.ConfigMap{}); !storage.IsNotFound(err) {
			t.Errorf("after the deletion, got %v", err)
		}
	})
}
