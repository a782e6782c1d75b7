package apiserver

import (
	"fmt"
	"math/rand"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/equality"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/randfill"
)

// A field without a protobuf tag would be dropped silently on its way into etcd.
func TestEveryFieldSurvivesStorage(t *testing.T) {
	scheme := serverScheme()
	codecs := serializer.NewCodecFactory(scheme)
	codec := storageCodec(scheme, codecs)
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), codecs).NilChance(0).NumElements(1, 2).Funcs(
		func(raw *runtime.RawExtension, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"a":%d}`, c.Int63())
		},
		func(condition *metav1.Condition, c randfill.Continue) { condition.Type = c.String(0) },
	)
	for _, version := range servedVersions {
		for name, kind := range scheme.KnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}) {
			if !strings.Contains(kind.PkgPath(), "vworkspace") {
				continue
			}
			for range 20 {
				object := reflect.New(kind).Interface().(runtime.Object)
				filler.Fill(object)
				scheme.Default(object)
				stored, err := runtime.Encode(codec, object)
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				loaded, err := runtime.Decode(codec, stored)
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				if !equality.Semantic.DeepEqual(object, loaded) {
					t.Fatalf("%s (-stored +loaded):\n%s", name, cmp.Diff(object, loaded))
				}
			}
		}
	}
}
