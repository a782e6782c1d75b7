package apiserver

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	clientrest "k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/openapi"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// anyEntry is a storage that has a CatalogEntry of every name.
type anyEntry struct{}

func (anyEntry) New() runtime.Object     { return &appsv1alpha1.CatalogEntry{} }
func (anyEntry) Destroy()                {}
func (anyEntry) NamespaceScoped() bool   { return false }
func (anyEntry) GetSingularName() string { return "catalogentry" }
func (anyEntry) Get(_ context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	return &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
}

func TestGroupOfTwoVersionsIsServedAsTheLibraryServesIt(t *testing.T) {
	const group = appsv1alpha1.GroupName
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	beta, withoutStorage := schema.GroupVersion{Group: group, Version: "v1beta1"}, schema.GroupVersion{Group: group, Version: "v0"}
	scheme := serverScheme()
	scheme.AddKnownTypes(beta, &appsv1alpha1.CatalogEntry{})
	metav1.AddToGroupVersion(scheme, beta)
	check(scheme.SetVersionPriority(beta, appsv1alpha1.SchemeGroupVersion, withoutStorage))
	codecs := serializer.NewCodecFactory(scheme)
	storage := storageByVersion{"v1alpha1": {"catalogentries": anyEntry{}}, "v1beta1": {"catalogentries": anyEntry{}}}

	emptyServer := func() (*genericserver.GenericAPIServer, *genericserver.Config) {
		config := genericserver.NewConfig(codecs)
		config.ExternalAddress, config.LoopbackClientConfig = "127.0.0.1:443", &clientrest.Config{}
		config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
		config.OpenAPIV3Config = openapi.V3(scheme, "test", nil)
		server, err := config.Complete(nil).New("test", genericserver.NewEmptyDelegate())
		check(err)
		return server, config
	}
	ours, config := emptyServer()
	check(installGroup(ours, config, scheme, group, storage))
	library, _ := emptyServer()
	info := genericserver.NewDefaultAPIGroupInfo(group, scheme, runtime.NewParameterCodec(scheme), codecs)
	info.VersionedResourcesStorageMap = storage
	check(library.InstallAPIGroup(&info))

	const aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	for _, c := range []struct{ path, accept, contains string }{
		{"/apis", "", `"version":"v1alpha1"`},
		{"/apis", aggregated, `"version":"v1beta1"`},
		{"/apis/" + group, "", `"preferredVersion":{"groupVersion":"apps.vworkspace.io/v1beta1"`},
		{"/apis/" + group + "/v1alpha1", "", `"name":"catalogentries"`},
		{"/apis/" + group + "/v1beta1", "", `"name":"catalogentries"`},
		{"/apis/" + group + "/v0", "", `"code":404`},
		{"/apis/" + group + "/v1alpha1/catalogentries/blog", "", `"apiVersion":"apps.vworkspace.io/v1alpha1"`},
		{"/apis/" + group + "/v1beta1/catalogentries/blog", "", `"apiVersion":"apps.vworkspace.io/v1beta1"`},
	} {
		get := func(server *genericserver.GenericAPIServer) string {
			request, response := httptest.NewRequest(http.MethodGet, c.path, nil), httptest.NewRecorder()
			request.Header.Set("Accept", c.accept)
			server.Handler.ServeHTTP(response, request)
			return response.Body.String()
		}
		if got, want := get(ours), get(library); got != want || !strings.Contains(got, c.contains) {
			t.Errorf("%s:\n got %s\nwant %s\nwith %s", c.path, got, want, c.contains)
		}
	}
}
