package wire

import (
	"bytes"
	"compress/gzip"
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
	"k8s.io/apiserver/pkg/endpoints/request"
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
		got, gotErr := runtime.Encode(jsonOf(WithQuickJSON(codecs)), object)
		if wantErr != nil || gotErr != nil || !bytes.Equal(got, want) {
			t.Fatalf("%T:\n got %s, %v\nwant %s, %v", object, got, gotErr, want, wantErr)
		}
	}
}

func TestOnlyLongListsAreCompressed(t *testing.T) {
	for _, c := range []struct {
		verb, accept string
		size         int
		compressed   bool
	}{
		{"list", "gzip", minCompressed + 1, true},
		{"list", "gzip", minCompressed / 2, false},
		{"list", "", minCompressed + 1, false},
		{"watch", "gzip", minCompressed + 1, false},
	} {
		content := strings.Repeat("x", c.size)
		handler := WithQuickGzip(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.verb == "list" && r.Header.Get("Accept-Encoding") != "" {
				t.Error("the library would compress it a second time")
			}
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			_, _ = io.WriteString(w, content)
		}))
		r := httptest.NewRequestWithContext(request.WithRequestInfo(t.Context(), &request.RequestInfo{Verb: c.verb}), http.MethodGet, "/", nil)
		r.Header.Set("Accept-Encoding", c.accept)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		compressed := w.Header().Get("Content-Encoding") == "gzip"
		var body io.Reader = w.Body
		if compressed {
			var err error
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := io.ReadAll(body); err != nil || string(got) != content || compressed != c.compressed {
			t.Errorf("%+v: compressed %t, %d bytes, %v", c, compressed, len(got), err)
		}
	}
}

func BenchmarkList(b *testing.B) {
	instance := appsv1alpha1.ApplicationInstance{}
	fields := metav1.NewFieldsV1(`{` + strings.Repeat(`"f:conditions":{".":{},"f:message":{},"f:reason":{}},`, 30) + `".":{}}`)
	instance.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: fields}}
	instance.Status.Conditions = slices.Repeat([]metav1.Condition{{Type: "Ready", Message: "No work is in progress.", LastTransitionTime: metav1.Now()}}, 6)
	list := &appsv1alpha1.ApplicationInstanceList{Items: slices.Repeat([]appsv1alpha1.ApplicationInstance{instance}, 1000)}
	codecs := serializer.NewCodecFactory(scheme.New())
	for name, encoder := range map[string]runtime.Encoder{"library": jsonOf(codecs), "ours": jsonOf(WithQuickJSON(codecs))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := encoder.Encode(list, io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
