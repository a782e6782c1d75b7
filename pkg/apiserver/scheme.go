package apiserver

import (
	"errors"
	"net/url"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var servedVersions = schema.GroupVersions{appsv1alpha1.SchemeGroupVersion, opsv1alpha1.SchemeGroupVersion}

// publishedScheme holds the kinds as clients know them.
func publishedScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(appsv1alpha1.AddToScheme(scheme))
	utilruntime.Must(opsv1alpha1.AddToScheme(scheme))
	unversioned := schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(scheme, unversioned)
	scheme.AddUnversionedTypes(unversioned, &metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	return scheme
}

// serverScheme registers each struct as its own internal version too. With one served
// version, a second set of types would only cost a conversion on every request.
func serverScheme() *runtime.Scheme {
	scheme := publishedScheme()
	for _, version := range servedVersions {
		internal := schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}
		for _, kind := range scheme.KnownTypes(version) {
			if strings.Contains(kind.PkgPath(), "/vworkspace-apiserver/") {
				scheme.AddKnownTypes(internal, reflect.New(kind).Interface().(runtime.Object))
			}
		}
		utilruntime.Must(scheme.SetVersionPriority(version))
	}
	utilruntime.Must(scheme.AddConversionFunc((*url.Values)(nil), (*opsv1alpha1.OperationLogOptions)(nil), func(from, to any, _ conversion.Scope) error {
		return parseLogQuery(*from.(*url.Values), to.(*opsv1alpha1.OperationLogOptions))
	}))
	return scheme
}

func parseLogQuery(query url.Values, options *opsv1alpha1.OperationLogOptions) error {
	follow := query["follow"]
	if err := runtime.Convert_Slice_string_To_bool(&follow, &options.Follow, nil); err != nil {
		return err
	}
	if tail := query["tailLines"]; len(tail) > 0 {
		if err := runtime.Convert_Slice_string_To_Pointer_int64(&tail, &options.TailLines, nil); err != nil {
			return errors.New("tailLines must be a whole number")
		}
	}
	return nil
}

// storageCodec writes protobuf, and reads any encoding that the server knows.
func storageCodec(scheme *runtime.Scheme, codecs serializer.CodecFactory) runtime.Codec {
	return codecs.CodecForVersions(protobuf.NewSerializer(scheme, scheme), codecs.UniversalDeserializer(), servedVersions, runtime.InternalGroupVersioner)
}
