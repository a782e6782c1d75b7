package api

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// Each folder in storesDir has a data folder as a release wrote it, and what that release served from it.
const (
	storesDir    = "testdata/stores"
	dataFile     = "data.zip.gz"
	expectedFile = "objects.json"
	// storedNamespace is that of the objects in every store.
	storedNamespace = "stored"
)

func storeNames(t *testing.T) []string {
	t.Helper()
	folders, err := os.ReadDir(storesDir)
	harness.Must(t, err)
	var names []string
	for _, folder := range folders {
		names = append(names, folder.Name())
	}
	return names
}

func expectedObjects(t *testing.T, store string) []unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(storesDir, store, expectedFile))
	harness.Must(t, err)
	var objects []unstructured.Unstructured
	harness.Must(t, json.Unmarshal(text, &objects))
	return objects
}

// servedObjects lists every kind, but for the built-in templates, which each release replaces.
func servedObjects(t *testing.T, config *rest.Config) []unstructured.Unstructured {
	t.Helper()
	var objects []unstructured.Unstructured
	for _, k := range kinds {
		var list unstructured.UnstructuredList
		harness.Must(t, list.UnmarshalJSON([]byte(call{method: http.MethodGet, path: collection(k.resource, "")}.want(t, config, 200).body)))
		objects = append(objects, slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool {
			return k.resource == templates && strings.Contains(o.GetName(), ".")
		})...)
	}
	return objects
}

func (n *tenant) pathOf(object *unstructured.Unstructured) string {
	n.t.Helper()
	mapping, err := n.Client.RESTMapper().RESTMapping(object.GroupVersionKind().GroupKind())
	harness.Must(n.t, err)
	return collection(mapping.Resource, object.GetNamespace())
}

// inStoredNamespace returns a tenant whose namespace lasts, since the host's namespace controller can't see a second server.
func inStoredNamespace(t *testing.T) *tenant {
	t.Helper()
	n := &tenant{Env: harness.Shared(t), t: t, namespace: storedNamespace}
	harness.Must(t, n.Apply(t.Context(), manifest(t, n.Client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: storedNamespace, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue},
		Annotations: map[string]string{policy.InheritsAnnotation: formerNamespaces(t)},
	}})))
	return n
}

// formerNamespaces lists the namespaces that the stores were recorded in, each in a cluster that is gone.
// A store from before status.namespaceUID needs no entry.
func formerNamespaces(t *testing.T) string {
	t.Helper()
	former := sets.New[string]()
	for _, store := range storeNames(t) {
		if _, err := os.Stat(filepath.Join(storesDir, store, expectedFile)); err != nil {
			continue // It is being recorded.
		}
		for _, object := range expectedObjects(t, store) {
			if uid, found, _ := unstructured.NestedString(object.Object, "status", "namespaceUID"); found {
				former.Insert(uid)
			}
		}
	}
	return strings.Join(sets.List(former), ",")
}

func unpack(t *testing.T, store string) string {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join(storesDir, store, dataFile))
	harness.Must(t, err)
	outer, err := gzip.NewReader(bytes.NewReader(packed))
	harness.Must(t, err)
	inner, err := io.ReadAll(outer)
	harness.Must(t, err)
	files, err := zip.NewReader(bytes.NewReader(inner), int64(len(inner)))
	harness.Must(t, err)
	dir := t.TempDir()
	harness.Must(t, os.CopyFS(dir, files))
	return dir
}

func TestEarlierStoresOpenWhole(t *testing.T) {
	t.Parallel()
	for _, store := range storeNames(t) {
		t.Run(store, func(t *testing.T) {
			n := inStoredNamespace(t)
			config := at(secondServer(t, unpack(t, store)), n.Config)
			got, want := servedObjects(t, config), expectedObjects(t, store)
			if len(got) != len(want) {
				t.Fatalf("got %d objects, want %d", len(got), len(want))
			}
			for i := range want {
				title := want[i].GetKind() + " " + want[i].GetName()
				wantEqual[any](t, title, withoutNewKeys(got[i].Object, want[i].Object), want[i].Object)

				// Today's rules must still take it, and a write must keep the rest of it.
				patch := call{method: http.MethodPatch, path: n.pathOf(&want[i]) + "/" + want[i].GetName(), contentType: mergeType, body: `{"metadata":{"annotations":{"opened":"yes"}}}`}
				var written unstructured.Unstructured
				harness.Must(t, written.UnmarshalJSON([]byte(patch.want(t, config, 200, "opened").body)))
				wantEqual(t, title+": generation after a write", written.GetGeneration(), want[i].GetGeneration())
				for _, part := range []string{"spec", "status"} {
					wantEqual(t, title+": "+part+" after a write", written.Object[part], got[i].Object[part])
				}
			}
		})
	}
}

// withoutNewKeys removes from a JSON value the keys that want lacks, since a later release may default a new field.
func withoutNewKeys(value, want any) any {
	switch value := value.(type) {
	case map[string]any:
		known, _ := want.(map[string]any)
		kept := map[string]any{}
		for key := range known {
			if inner, set := value[key]; set {
				kept[key] = withoutNewKeys(inner, known[key])
			}
		}
		return kept
	case []any:
		known, _ := want.([]any)
		kept := slices.Clone(value)
		for i := range min(len(kept), len(known)) {
			kept[i] = withoutNewKeys(kept[i], known[i])
		}
		return kept
	}
	return value
}

// Some fields exclude each other, so it takes several objects to set them all.
func TestStoresLeaveNoFieldUnset(t *testing.T) {
	t.Parallel()
	types := scheme.New()
	all, set := sets.New[string](), sets.New[string]()
	for kind, goType := range types.AllKnownTypes() {
		if _, stored := types.AllKnownTypes()[kind.GroupVersion().WithKind(kind.Kind+"List")]; stored {
			noteFields(reflect.New(goType), all, set)
		}
	}
	for _, store := range storeNames(t) {
		for _, object := range expectedObjects(t, store) {
			typed, err := types.New(object.GroupVersionKind())
			harness.Must(t, err)
			harness.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, typed, true))
			noteFields(reflect.ValueOf(typed), all, set)
		}
	}
	if unset := all.Difference(set); unset.Len() > 0 || all.Len() == 0 {
		t.Errorf("no store sets %s; set them in %s, and run make record-store", sets.List(unset), seedFile)
	}
}

// noteFields adds the fields of our own types within a value to all, and those that aren't zero to set.
func noteFields(value reflect.Value, all, set sets.Set[string]) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			noteFields(value.Elem(), all, set)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range value.Seq2() {
			noteFields(item, all, set)
		}
	case reflect.Struct:
		if _, group, ours := strings.Cut(value.Type().PkgPath(), "vworkspace-apiserver/pkg/apis/"); ours {
			for field, inner := range value.Fields() {
				name := fmt.Sprintf("%s.%s.%s", group, value.Type().Name(), field.Name)
				if all.Insert(name); !inner.IsZero() && !reflect.Indirect(inner).IsZero() {
					set.Insert(name)
				}
				noteFields(inner, all, set)
			}
		}
	default:
	}
}
