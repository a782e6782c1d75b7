package typeconverter

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"pgregory.net/rapid"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/openapi"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type instance = appsv1alpha1.ApplicationInstance

var kind = appsv1alpha1.SchemeGroupVersion.WithKind("ApplicationInstance")

// managers returns a field manager with our converter, and one with the library's.
func managers(t testing.TB) (ours, library *managedfields.FieldManager) {
	scheme := runtime.NewScheme()
	if err := appsv1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	types, err := New(openapi.V3(scheme, "test", nil), &instance{})
	if err != nil {
		t.Fatal(err)
	}
	with := func(types managedfields.TypeConverter) *managedfields.FieldManager {
		manager, err := managedfields.NewDefaultFieldManager(types, runtime.UnsafeObjectConvertor(scheme), scheme, scheme, kind, kind.GroupVersion(), "", nil)
		if err != nil {
			t.Fatal(err)
		}
		return manager
	}
	return with(types), with(types.(converter).TypeConverter)
}

func document(t rapid.TB, metadata, inline string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: files, %s}, spec: {appRef: {catalogId: nextcloud},
	  chart: {sourceType: oci, url: "oci://registry.example.com/charts", name: nextcloud, version: 6.6.2}, values: {source: inline, inline: %s}}}`,
		kind.GroupVersion(), kind.Kind, metadata, inline)
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func withConditions(live *instance, count int) *instance {
	changed := live.DeepCopy()
	changed.Status.Conditions = nil
	for i := range count {
		changed.Status.Conditions = append(changed.Status.Conditions, metav1.Condition{
			Type: fmt.Sprint("Type", i), Status: metav1.ConditionTrue, Reason: "Reason", Message: "A message.", LastTransitionTime: metav1.NewTime(time.Unix(int64(count), 0)),
		})
	}
	return changed
}

func TestWritesGiveWhatTheLibraryGives(t *testing.T) {
	ours, library := managers(t)
	// The entries' times, which also order them, can differ by a second.
	entries := cmp.Transformer("", func(all []metav1.ManagedFieldsEntry) map[string]string {
		fields := map[string]string{}
		for _, entry := range all {
			fields[entry.Manager+string(entry.Operation)] = entry.FieldsV1.GetRawString()
		}
		return fields
	})
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		live := &instance{}
		live.SetGroupVersionKind(kind)
		for range 8 {
			who, force := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "manager"), rapid.Bool().Draw(t, "force")
			metadata := rapid.SampledFrom([]string{"", "labels: {a: b}", "labels: {a: c, d: e}", "finalizers: [x/y]", "managedFields: [{}]"}).Draw(t, "metadata")
			inline := rapid.SampledFrom([]string{"{}", "{a: 1}", "{a: 2.5, b: {c: null}}", "{b: {d: [1, {e: f}]}}", "{b: 9007199254740993}"}).Draw(t, "inline")
			conditions := rapid.IntRange(-4, 3).Draw(t, "conditions, or an apply if negative")
			write := func(manager *managedfields.FieldManager) (runtime.Object, string) {
				given := live.DeepCopy()
				result, err := manager.Apply(given, document(t, metadata, inline), who, force)
				if conditions >= 0 {
					result, err = manager.Update(given, withConditions(live, conditions), who)
				}
				if diff := cmp.Diff(live, given); diff != "" {
					t.Fatalf("the stored object was changed: %s", diff)
				}
				return result, fmt.Sprintf("%.9v", fmt.Sprint(err))
			}
			got, gotErr := write(ours)
			want, wantErr := write(library)
			if diff := cmp.Diff(want, got, entries); diff != "" || gotErr != wantErr {
				t.Fatalf("got the error %s, want %s; %s", gotErr, wantErr, diff)
			}
			if got != nil {
				live = got.(*instance)
				live.UID = "1"
			}
		}
	})
}

func TestEveryFieldIsSeenAsTheLibrarySeesIt(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(appsv1alpha1.AddToScheme(scheme), opsv1alpha1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	examples := []runtime.Object{
		&instance{}, &appsv1alpha1.CatalogEntry{}, &opsv1alpha1.Operation{}, &opsv1alpha1.OperationSchedule{}, &opsv1alpha1.OperationTemplate{}, &opsv1alpha1.Cluster{},
	}
	ours, err := New(openapi.V3(scheme, "test", nil), examples...)
	if err != nil {
		t.Fatal(err)
	}
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).Funcs(
		func(raw *runtime.RawExtension, _ randfill.Continue) {
			raw.Raw = []byte(`{"a":{"b":null,"c":[1,2.5,9007199254740993]}}`)
		},
		func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {},
	)
	for _, example := range examples {
		kinds, _, _ := scheme.ObjectKinds(example)
		for range 100 {
			object := example.DeepCopyObject()
			filler.Fill(object)
			object.GetObjectKind().SetGroupVersionKind(kinds[0])
			got, gotErr := ours.ObjectToTyped(object, typed.AllowDuplicates)
			want, wantErr := ours.(converter).TypeConverter.ObjectToTyped(object, typed.AllowDuplicates)
			if err := errors.Join(gotErr, wantErr); err != nil {
				t.Fatalf("%T: got %v, want %v", object, gotErr, wantErr)
			}
			if !value.Equals(got.AsValue(), want.AsValue()) {
				t.Fatalf("%T: %s", object, cmp.Diff(want.AsValue().Unstructured(), got.AsValue().Unstructured()))
			}
		}
	}
}

func BenchmarkFieldManager(b *testing.B) {
	ours, library := managers(b)
	values := func(edit int) *unstructured.Unstructured {
		return document(b, "labels: {a: b}", fmt.Sprintf("{edit: %d, persistence: {enabled: true, size: 50Gi}, resources: {requests: {cpu: 500m, memory: 1Gi}}}", edit))
	}
	empty := &instance{}
	empty.SetGroupVersionKind(kind)
	live, err := library.Apply(empty, values(0), "user", false)
	if err != nil {
		b.Fatal(err)
	}
	live = library.UpdateNoErrors(live, withConditions(live.(*instance), 6), "controller")
	for name, manager := range map[string]*managedfields.FieldManager{"ours": ours, "library": library} {
		b.Run("apply/"+name, func(b *testing.B) {
			for patch := values(1); b.Loop(); {
				if _, err := manager.Apply(live, patch, "user", false); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("update/"+name, func(b *testing.B) {
			for b.Loop() {
				if _, err := manager.Update(live, withConditions(live.(*instance), 5), "controller"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
