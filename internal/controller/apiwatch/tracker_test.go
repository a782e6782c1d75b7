package apiwatch

import (
	"context"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestServedFollowsTheDefinition(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	anyVersion, v2 := widgetKind.GroupKind().WithVersion(""), widgetKind.GroupKind().WithVersion("v2")
	want := func(when string, served map[schema.GroupVersionKind]bool) {
		t.Helper()
		for kind, want := range served {
			if got := c.Served(kind); got != want {
				t.Errorf("%s, %s: served is %t, want %t", when, kind, got, want)
			}
		}
	}
	want("with no definition", map[schema.GroupVersionKind]bool{
		widgetKind: false, anyVersion: false, configMapKind: true, opsv1alpha1.SchemeGroupVersion.WithKind("Operation"): true,
	})

	c.put(definitions, widgetDefinition("first"))
	c.awaitServed(widgetKind, true)
	want("once established", map[schema.GroupVersionKind]bool{anyVersion: true, v2: false, widgetKind.GroupVersion().WithKind("Gadget"): false})

	notEstablished, noVersionServed := widgetDefinition("first"), widgetDefinition("first")
	notEstablished.Status.Conditions[0].Status = apiextensionsv1.ConditionFalse
	noVersionServed.Spec.Versions[0].Served = false
	for when, withdraw := range map[string]func(){
		"not established":   func() { c.put(definitions, notEstablished) },
		"no version served": func() { c.put(definitions, noVersionServed) },
		"deleted":           func() { c.remove(definitions, widgetDefinitionName) },
	} {
		c.put(definitions, widgetDefinition("first"))
		c.awaitServed(widgetKind, true)
		withdraw()
		c.awaitServed(widgetKind, false)
		want(when, map[schema.GroupVersionKind]bool{anyVersion: false})
	}
}

func TestChangesReportsOnlyWhenAWatchedKindComesOrGoes(t *testing.T) {
	t.Parallel()
	c := newFakeCluster(t)
	c.put(definitions, widgetDefinition("first"))
	c.awaitServed(widgetKind, true)

	// The requests are numbered, so one too many shows in the name of the next.
	calls, queue := 0, c.newQueue()
	changes := c.Changes(func(context.Context) []reconcile.Request {
		calls++
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: strconv.Itoa(calls) + " " + strconv.FormatBool(c.Served(widgetKind))}}}
	}, widgetKind)
	must(t, changes.Start(t.Context(), queue))
	must(t, changes.(source.SyncingSource).WaitForSync(t.Context()))
	c.wantRequest(queue, "1 true")

	otherKind, otherVersion, notEstablished := widgetDefinition("other"), widgetDefinition("first"), widgetDefinition("second")
	otherKind.Name, otherKind.Spec.Names.Kind = "gadgets.example.test", "Gadget"
	otherVersion.Spec.Versions[1].Served = true
	notEstablished.Status.Conditions = nil

	c.put(definitions, otherKind)
	c.put(definitions, otherVersion)
	c.remove(definitions, otherKind.Name)
	c.remove(definitions, widgetDefinitionName)
	c.wantRequest(queue, "2 false")

	c.put(definitions, notEstablished)
	c.put(definitions, widgetDefinition("second"))
	c.wantRequest(queue, "3 true")

	c.put(definitions, notEstablished)
	c.wantRequest(queue, "4 false")
}

func TestTrimDefinitionKeepsOnlyWhatTheTrackerReads(t *testing.T) {
	t.Parallel()
	full := widgetDefinition("first")
	full.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": "{}"}
	full.Spec.Versions[0].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}}
	trimmed, err := TrimDefinition(full)
	must(t, err)
	if diff := cmp.Diff(widgetDefinition("first"), trimmed); diff != "" {
		t.Error(diff)
	}
}

func TestTrimDefinitionKeepsWhatTellsAnEnginesVersion(t *testing.T) {
	t.Parallel()
	copies := widgetDefinition("first")
	copies.Name = "podvolumerestores.velero.io"
	copies.Spec.Versions[0].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{}}
	_, err := TrimDefinition(copies)
	must(t, err)
	if copies.Spec.Versions[0].Schema == nil {
		t.Error("without its schema, any Velero would pass for a new one")
	}
}
