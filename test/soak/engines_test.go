package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

var argo = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

// workflow is what the test reads of one.
type workflow struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Shutdown string `json:"shutdown"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

func (w workflow) ended() bool {
	return w.Status.Phase == "Succeeded" || w.Status.Phase == "Failed"
}

// player plays the kubelet and Argo, as the cluster has no node. Work ends after a few steps, mostly well.
type player struct {
	client client.Client
	dice   *rand.Rand
}

// step ignores errors, because the next finds the same work.
func (e *player) step(ctx context.Context) {
	var pods corev1.PodList
	_ = e.client.List(ctx, &pods, client.MatchingFields{"status.phase": string(corev1.PodPending)})
	for _, pod := range pods.Items {
		if e.dice.IntN(2) == 0 {
			_ = e.client.Status().Patch(ctx, &pod, e.ending())
		}
	}
	workflows, _ := engines.List[workflow](ctx, e.client, argo.WithKind("Workflow"))
	for _, found := range workflows {
		object := argoObject("Workflow", found.Namespace, found.Name)
		switch {
		case found.ended():
		case found.Spec.Shutdown != "":
			_ = e.client.Patch(ctx, object, phasePatch("Failed"))
		case found.Status.Phase == "":
			_ = e.client.Patch(ctx, object, phasePatch("Running"))
		case e.dice.IntN(2) == 0:
			_ = e.client.Patch(ctx, object, e.ending())
		}
	}
}

func (e *player) ending() client.Patch {
	if e.dice.IntN(8) == 0 {
		return phasePatch("Failed")
	}
	return phasePatch("Succeeded")
}

func phasePatch(phase string) client.Patch {
	return merge(fmt.Sprintf(`{"status":{"phase":%q}}`, phase))
}

func argoObject(kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(argo.WithKind(kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

func workflowTemplate(namespace string) client.Object {
	return argoObject("WorkflowTemplate", namespace, "steps")
}

func definitionNamed(name string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// argoDefinitions have no schema. The end-to-end tests hold the engine to Argo's own.
func argoDefinitions() (definitions []client.Object) {
	for _, kind := range []string{"Workflow", "WorkflowTemplate"} {
		definitions = append(definitions, harness.BareDefinition(argo.Group, argo.Version, kind))
	}
	return definitions
}

func (w *workload) installArgo(t *testing.T) {
	t.Helper()
	for _, definition := range argoDefinitions() {
		harness.Must(t, process.Await(t.Context(), definition.GetName(), func(ctx context.Context) error {
			return client.IgnoreAlreadyExists(w.admin.Create(ctx, definition))
		}))
	}
}
