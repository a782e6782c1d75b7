package store

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/json"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestEqualSetsAreSharedAndStayIntact(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := appsv1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	codec := ShareManagedFields(protobuf.NewSerializer(scheme, scheme))
	stored := func(set string) *metav1.FieldsV1 {
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(set)}, {}}}}
		entry.SetGroupVersionKind(appsv1alpha1.SchemeGroupVersion.WithKind("CatalogEntry"))
		object, err := runtime.Decode(codec, []byte(runtime.EncodeOrDie(codec, entry)))
		if err != nil {
			t.Fatal(err)
		}
		return object.(metav1.Object).GetManagedFields()[0].FieldsV1
	}
	const a, b = `{"f:a":{}}`, `{"f:b":{}}`
	first, second, third := stored(a), stored(a), stored(a)
	if &first.GetRawBytes()[0] != &second.GetRawBytes()[0] {
		t.Error("equal sets are held twice")
	}
	// Sharing is safe only while the library's decoders leave the old bytes alone.
	encoded, err := stored(b).Marshal()
	if err = errors.Join(err, json.Unmarshal([]byte(b), second), third.Unmarshal(encoded)); err != nil {
		t.Fatal(err)
	}
	if first.String() != a || stored(a).String() != a || second.String() != b || third.String() != b {
		t.Errorf("got %s, %s and %s", first, second, third)
	}
}
