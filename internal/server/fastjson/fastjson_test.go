package fastjson

import (
	"bytes"
	"io"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"sigs.k8s.io/randfill"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func jsonOf(codecs runtime.NegotiatedSerializer) runtime.Serializer {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	return info.Serializer
}

func TestJSONIsTheLibrarys(t *testing.T) {
	codecs := serializer.NewCodecFactory(scheme.New())
	filler := fuzzer.FuzzerFor(fuzzer.MergeFuzzerFuncs(metafuzzer.Funcs, func(serializer.CodecFactory) []any {
		return []any{func(raw *runtime.RawExtension, _ randfill.Continue) {
			raw.Raw = []byte("{ \"<a>\": [null, 9223372036854775807, 1.50, \"\\u00e9\u2028\"], \"b\": {} }")
		}}
	}), rand.NewSource(1), codecs)
	objects := []runtime.Object{
		&appsv1alpha1.ApplicationInstanceList{},
		&metav1.Table{Rows: []metav1.TableRow{{Cells: []any{"a<", 1, nil}, Object: runtime.RawExtension{Object: &metav1.PartialObjectMetadata{}}}}},
	}
	for range 50 {
		for _, object := range []runtime.Object{
			&appsv1alpha1.ApplicationInstanceList{}, &appsv1alpha1.CatalogEntry{}, &opsv1alpha1.Operation{},
			&opsv1alpha1.OperationSchedule{}, &opsv1alpha1.OperationTemplate{}, &opsv1alpha1.Cluster{}, &metav1.Status{},
		} {
			filler.Fill(object)
			objects = append(objects, object)
		}
	}
	for _, object := range objects {
		want, wantErr := runtime.Encode(jsonOf(codecs), object)
		got, gotErr := runtime.Encode(jsonOf(Wrap(codecs)), object)
		if wantErr != nil || gotErr != nil || !bytes.Equal(got, want) {
			t.Fatalf("%T:\n got %s, %v\nwant %s, %v", object, got, gotErr, want, wantErr)
		}
	}
}

// The library decides from the size of the first write whether to compress a response.
func TestLibraryCompressesWhatItWouldWithItsOwnEncoder(t *testing.T) {
	for _, size := range []int{10, 200 << 10} {
		instance := largeInstance(size)
		list := &appsv1alpha1.ApplicationInstanceList{Items: []appsv1alpha1.ApplicationInstance{*instance}}
		for _, object := range []runtime.Object{instance, list} {
			request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
			request.Header.Set("Accept-Encoding", "gzip")
			encoder := jsonOf(Wrap(serializer.NewCodecFactory(scheme.New())))
			responsewriters.SerializeObject(runtime.ContentTypeJSON, encoder, response, request, http.StatusOK, object)
			if compressed, want := response.Header().Get("Content-Encoding") == "gzip", size > 128<<10; compressed != want {
				t.Errorf("%T of %d bytes: compressed %t, want %t", object, size, compressed, want)
			}
		}
	}
}

type writeCounter int

func (c *writeCounter) Write(data []byte) (int, error) {
	*c++
	return len(data), nil
}

// A watch over a WebSocket sends each write as a message of its own.
func TestWatchEventIsOneWrite(t *testing.T) {
	codecs := Wrap(serializer.NewCodecFactory(scheme.New()))
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	event := &metav1.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Object: largeInstance(3 * chunkSize)}}
	var writes writeCounter
	if err := info.StreamSerializer.Encode(event, &writes); err != nil || writes != 1 {
		t.Errorf("got %d writes, %v", writes, err)
	}
}

func largeInstance(size int) *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Finalizers: slices.Repeat([]string{"ten bytes."}, size/10)}}
}

func BenchmarkList(b *testing.B) {
	instance := appsv1alpha1.ApplicationInstance{}
	fields := metav1.NewFieldsV1(`{` + strings.Repeat(`"f:conditions":{".":{},"f:message":{},"f:reason":{}},`, 30) + `".":{}}`)
	instance.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: fields}}
	instance.Status.Conditions = slices.Repeat([]metav1.Condition{{Type: "Ready", Message: "No work is in progress.", LastTransitionTime: metav1.Now()}}, 6)
	list := &appsv1alpha1.ApplicationInstanceList{Items: slices.Repeat([]appsv1alpha1.ApplicationInstance{instance}, 1000)}
	codecs := serializer.NewCodecFactory(scheme.New())
	for name, encoder := range map[string]runtime.Encoder{"library": jsonOf(codecs), "ours": jsonOf(Wrap(codecs))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := encoder.Encode(list, io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
