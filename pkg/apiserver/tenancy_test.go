package apiserver

import (
	"context"
	"errors"
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/kubernetes/fake"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/apps/applicationinstance"
)

// tenants is the storage of instances on a real etcd, with nothing that sorts them in the background.
type tenants struct {
	*store.REST
	t    *testing.T
	ctx  context.Context
	host *fake.Clientset
	// noRoom is what the store says when it is asked for room.
	noRoom error
}

func newTenants(t *testing.T) *tenants {
	b := &tenants{t: t, ctx: request.WithNamespace(t.Context(), "team"), host: fake.NewClientset()}
	etcd, err := embeddedetcd.Start(t.Context(), t.TempDir(), embeddedetcd.DefaultQuota)
	b.must(err)
	t.Cleanup(func() { b.must(etcd.Close()) })
	scheme := serverScheme()
	config := storagebackend.NewDefaultConfig(storagePrefix, storageCodec(scheme, serializer.NewCodecFactory(scheme)))
	config.Transport.ServerList = []string{etcd.Endpoint}
	options := generic.RESTOptions{
		StorageConfig: config.ForResource(appsv1alpha1.Resource("applicationinstances")), Decorator: generic.UndecoratedStorage,
		ResourcePrefix: "applicationinstances",
	}
	b.REST, err = applicationinstance.NewREST(scheme, options)
	b.must(err)
	t.Cleanup(b.Destroy)
	// The cache is behind: it still has the first namespace, which is being deleted.
	stale := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	b.must(stale.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", UID: "first", DeletionTimestamp: new(metav1.Now())}}))
	b.must(b.TieToNamespaces(options, store.Tenancy{
		Namespaces: store.Namespaces{Cache: corev1listers.NewNamespaceLister(stale), Client: b.host.CoreV1().Namespaces()},
		CheckRoom:  func() error { return b.noRoom }, Outdate: outdate,
	}))
	return b
}

func (b *tenants) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *tenants) passName(uid types.UID, inherits string) {
	namespaces := b.host.CoreV1().Namespaces()
	_ = namespaces.Delete(b.ctx, "team", metav1.DeleteOptions{})
	_, err := namespaces.Create(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "team", UID: uid, Annotations: map[string]string{policy.InheritsAnnotation: inherits},
	}}, metav1.CreateOptions{})
	b.must(err)
}

func placeholder(name string) *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef: appsv1alpha1.AppReference{CatalogID: "blog"}, Mode: appsv1alpha1.ModePlaceholder,
			DeletionPolicy: appsv1alpha1.DeletionPolicyDelete,
		},
		Status: appsv1alpha1.ApplicationInstanceStatus{NamespaceUID: "forged"},
	}
}

func (b *tenants) create(name string) (runtime.Object, error) {
	return b.Create(b.ctx, placeholder(name), nil, &metav1.CreateOptions{})
}

func (b *tenants) update(name string, creates bool) (runtime.Object, error) {
	object, _, err := b.Update(b.ctx, name, rest.DefaultUpdatedObjectInfo(placeholder(name)), nil, nil, creates, &metav1.UpdateOptions{})
	return object, err
}

func (b *tenants) want(served, aside int) {
	b.t.Helper()
	list, listErr := b.List(b.ctx, &metainternal.ListOptions{})
	kept, err := b.SetAside(b.ctx)
	if b.must(errors.Join(listErr, err)); meta.LenList(list) != served || len(kept) != aside {
		b.t.Errorf("%d are served and %d set aside, want %d and %d", meta.LenList(list), len(kept), served, aside)
	}
}

func TestNoVerbReachesAFormerTenantsObject(t *testing.T) {
	b := newTenants(t)
	b.passName("first", "")
	for _, name := range []string{"read", "updated", "created", "applied"} {
		_, err := b.create(name)
		b.must(err)
	}
	b.must(b.OutdateAll(b.ctx, math.MaxUint64, outdate))
	b.want(4, 0)

	b.passName("second", "")
	b.want(0, 0)
	_, getErr := b.Get(b.ctx, "read", &metav1.GetOptions{})
	_, liveErr := b.Live(b.ctx, "team", "read")
	_, _, deleteErr := b.Delete(b.ctx, "read", nil, &metav1.DeleteOptions{})
	_, updateErr := b.update("updated", false)
	for verb, err := range map[string]error{"get": getErr, "admission's read": liveErr, "delete": deleteErr, "update": updateErr} {
		if !apierrors.IsNotFound(err) {
			t.Errorf("%s: got %v, want NotFound", verb, err)
		}
	}
	b.noRoom = errors.New("full")
	if _, err := b.create("created"); err == nil {
		t.Error("an object has been replaced that could not be set aside")
	}
	b.noRoom = nil
	created, createErr := b.create("created")
	applied, applyErr := b.update("applied", true)
	b.must(errors.Join(createErr, applyErr))
	for _, object := range []runtime.Object{created, applied} {
		if uid := *policy.NamespaceUID(object); uid != "second" {
			t.Errorf("status.namespaceUID is %q", uid)
		}
	}
	b.want(2, 3)
	b.must(b.SortByNamespace(b.ctx, ""))
	b.want(2, 4)

	// Two of the names are taken.
	b.passName("second", "first")
	b.must(b.SortByNamespace(b.ctx, "team"))
	b.want(4, 2)
}
