package harness

import (
	"context"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a gated namespace, named after the test and deleted when it ends.
func (e *Env) Namespace(t testing.TB) string {
	t.Helper()
	return e.NamespaceWithLabels(t, map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue})
}

// NamespaceWithLabels is Namespace with exactly these labels; nil leaves it ungated.
func (e *Env) NamespaceWithLabels(t testing.TB, labels map[string]string) string {
	t.Helper()
	prefix := notInNames.ReplaceAllString(strings.ToLower(t.Name()), "-")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: strings.Trim(prefix[:min(len(prefix), 24)], "-") + "-",
		Labels:       labels,
	}}
	e.CreateForTest(t, namespace)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(e.mentions(namespace.Name))
		}
	})
	return namespace.Name
}

// Instance returns a valid instance of the sample chart that allows an Upgrade. It isn't created yet.
func (e *Env) Instance(namespace, name string) *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespace,
			Name:        name,
			Annotations: map[string]string{"ops.vworkspace.io/upgrade": "helm"},
		},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef: appsv1alpha1.AppReference{CatalogID: cluster.SampleChart},
			Chart: &appsv1alpha1.ChartSpec{
				SourceType: "oci",
				URL:        e.ChartRegistry(),
				Name:       cluster.SampleChart,
				Version:    cluster.SampleVersion,
			},
			Release: &appsv1alpha1.ReleaseSpec{Name: name, Namespace: namespace},
			Values:  &appsv1alpha1.ValuesSpec{Source: "inline", Inline: &runtime.RawExtension{Raw: []byte("{}")}},
		},
	}
}

// BareDefinition returns a CustomResourceDefinition of a namespaced kind that takes any fields. It isn't created yet.
func BareDefinition(group, version, kind string) *unstructured.Unstructured {
	plural := strings.ToLower(kind) + "s"
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"metadata":   map[string]any{"name": plural + "." + group},
		"spec": map[string]any{
			"group": group, "scope": "Namespaced", "names": map[string]any{"kind": kind, "plural": plural},
			"versions": []any{map[string]any{
				"name": version, "served": true, "storage": true,
				"schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	}}
}

// Create creates objects as the user. It must succeed.
func (u *User) Create(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		Must(t, u.Client.Create(t.Context(), object))
	}
}

// CreateForTest creates an object, and deletes it when the test ends: for one that no namespace takes away.
func (e *Env) CreateForTest(t testing.TB, object client.Object) {
	t.Helper()
	e.Create(t, object)
	t.Cleanup(func() {
		// The test's own context has ended by now.
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := e.Client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			t.Errorf("cleaning up: %v", err)
		}
	})
}

// Hold keeps a deleted object from going until release is called. Other finalizers are left alone.
func (e *Env) Hold(t testing.TB, object client.Object) (release func()) {
	t.Helper()
	change := func(finalizers func(client.Object, string) bool) {
		t.Helper()
		e.Await(t, object, func() error {
			before := client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
			finalizers(object, "example.com/hold")
			return e.Client.Patch(t.Context(), object, before)
		})
	}
	change(controllerutil.AddFinalizer)
	return func() { t.Helper(); change(controllerutil.RemoveFinalizer) }
}
