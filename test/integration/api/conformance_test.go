package api

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// subject is one stored object of a kind, and the ways to reach it.
type subject struct {
	*tenant
	kind
	object  client.Object
	dynamic dynamic.ResourceInterface
	own     metav1.ListOptions
	// path is the URL of its collection.
	path string
}

func (s *subject) another(suffix string) client.Object {
	object := s.new(s.tenant, s.namespace+suffix)
	object.SetLabels(map[string]string{"test": s.namespace})
	return object
}

func (s *subject) read(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	object, err := s.dynamic.Get(t.Context(), s.object.GetName(), metav1.GetOptions{})
	harness.Must(t, err)
	return object
}

func TestConformance(t *testing.T) {
	for _, k := range kinds {
		t.Run(k.resource.Resource, func(t *testing.T) {
			s := &subject{tenant: newTenant(t), kind: k}
			s.own.LabelSelector = "test=" + s.namespace
			s.object = s.another("-a")
			s.dynamic = dynamic.NewForConfigOrDie(s.Config).Resource(k.resource).Namespace(s.object.GetNamespace())
			s.path = collection(k.resource, s.object.GetNamespace())

			harness.Must(t, s.try(s.User, s.object))
			_, err := s.dynamic.Get(t.Context(), s.object.GetName(), metav1.GetOptions{})
			wantRefusal(t, err, 404)
			s.Create(t, s.object)
			wantRefusal(t, s.Client.Create(t.Context(), s.another("-a")), 409)

			for _, check := range []struct {
				name string
				run  func(*testing.T)
			}{
				{"discovery", s.discovery}, {"no-op", s.noOp}, {"strict", s.strict}, {"encodings", s.encodings}, {"protobuf", s.protobuf},
				{"watch", s.watch}, {"refusals", s.refusals}, {"limits", s.limits}, {"aliases", s.aliases}, {"free-form", s.freeForm},
				{"generation", s.generation}, {"status", s.status}, {"pages", s.pages},
			} {
				t.Run(check.name, check.run)
			}
			if s.object.GetNamespace() != "" && !k.byController {
				s.cluster(`{requireCatalogEntry: true, chartSources: {allowed: ["oci://none.example"]}, namespacePolicies: [{name: nothing}]}`)
				t.Run("tightened", s.tightened)
			}
			t.Run("delete", s.delete)
		})
	}
}

func (s *subject) noOp(t *testing.T) {
	original := manifest(t, s.Client, s.another("-a"))
	for _, route := range [][]string{{"apply", "--server-side"}, {"replace"}} {
		harness.Must(t, s.TryKubectl(t, original, append(route, "-f", "-")...).Err)
		before := s.read(t)
		harness.Must(t, s.TryKubectl(t, original, append(route, "-f", "-")...).Err)
		wantEqual(t, route[0]+": resourceVersion", s.read(t).GetResourceVersion(), before.GetResourceVersion())
		wantEqual(t, route[0]+": generation", before.GetGeneration(), 1)
	}
}

func (s *subject) strict(t *testing.T) {
	_, err := s.dynamic.Patch(t.Context(), s.object.GetName(), types.MergePatchType, []byte(`{"spec":{"typo":1}}`), metav1.PatchOptions{FieldValidation: "Strict"})
	wantRefusal(t, err, 422, `unknown field "spec.typo"`)
}

func (s *subject) encodings(t *testing.T) {
	for accept, want := range map[string]string{
		"application/json":                                             `"generation":1`,
		"application/yaml":                                             "generation: 1",
		"application/vnd.kubernetes.protobuf":                          "k8s\x00",
		"application/json;as=Table;v=v1;g=meta.k8s.io":                 `"name":"` + s.column + `"`,
		"application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io": `"kind":"PartialObjectMetadata"`,
	} {
		body, err := s.Kube.Discovery().RESTClient().Get().AbsPath("/apis", s.resource.Group, s.resource.Version).
			NamespaceIfScoped(s.object.GetNamespace(), s.object.GetNamespace() != "").
			Resource(s.resource.Resource).Name(s.object.GetName()).SetHeader("Accept", accept).DoRaw(t.Context())
		harness.Must(t, err)
		harness.WantText(t, string(body), want)
	}
}

func (s *subject) watch(t *testing.T) {
	options := s.own
	options.SendInitialEvents, options.AllowWatchBookmarks, options.ResourceVersionMatch = new(true), true, metav1.ResourceVersionMatchNotOlderThan
	options.TimeoutSeconds = new(int64(120))
	stream, err := s.dynamic.Watch(t.Context(), options)
	harness.Must(t, err)
	defer stream.Stop()
	wantEqual(t, "the first event", (<-stream.ResultChan()).Type, watch.Added)
	wantEqual(t, "the end of the list", (<-stream.ResultChan()).Type, watch.Bookmark)
	harness.Must(t, s.patch(s.User, s.object, `{"metadata":{"annotations":{"seen":"yes"}}}`))
	for event := range stream.ResultChan() {
		if event.Type == watch.Modified {
			return
		}
	}
	t.Error("the watch ended without the change")
}

func (s *subject) generation(t *testing.T) {
	for patchType, patch := range map[types.PatchType]string{
		types.MergePatchType:          `{"metadata":{"labels":{"merge":"yes"}}}`,
		types.StrategicMergePatchType: `{"metadata":{"labels":{"strategic":"yes"}}}`,
		types.JSONPatchType:           `[{"op":"add","path":"/metadata/labels/json","value":"yes"}]`,
	} {
		harness.Must(t, s.Client.Patch(t.Context(), s.object, client.RawPatch(patchType, []byte(patch))))
	}
	labels := s.object.GetLabels()
	wantEqual(t, "the labels", labels["merge"]+labels["strategic"]+labels["json"], "yesyesyes")
	wantEqual(t, "generation after metadata changes", s.object.GetGeneration(), 1)
	stale := s.object.DeepCopyObject().(client.Object)
	harness.Must(t, s.patch(s.User, s.object, s.specPatch))
	wantEqual(t, "generation after a spec change", s.object.GetGeneration(), 2)
	wantRefusal(t, s.Client.Update(t.Context(), stale), 409)
}

func (s *subject) status(t *testing.T) {
	if s.statusPatch == "" {
		wantRefusal(t, s.patchStatus(s.object, `{}`), 404)
		return
	}
	before := s.read(t)
	harness.Must(t, s.patch(s.User, s.object, s.statusPatch))
	wantEqual(t, "status after a write to the main resource", s.read(t).Object["status"], before.Object["status"])

	harness.Must(t, s.patchStatus(s.object, s.statusPatch))
	harness.Must(t, s.patchStatus(s.object, `{"spec":null,"metadata":{"labels":{"sneaked":"in"},"annotations":null,"finalizers":null}}`))
	after := s.read(t)
	generation, _, _ := unstructured.NestedInt64(after.Object, "status", "observedGeneration")
	wantEqual(t, "observedGeneration", generation, 7)
	for _, object := range []*unstructured.Unstructured{before, after} {
		delete(object.Object, "status")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
	}
	wantEqual(t, "the rest after status writes", after, before)
}

func (s *subject) pages(t *testing.T) {
	if s.single {
		wantRefusal(t, s.try(s.User, s.another("-b")), 403, "only one", s.object.GetName())
		return
	}
	s.Create(t, s.another("-b"), s.another("-c"))
	options := s.own
	options.Limit = 2
	first, err := s.dynamic.List(t.Context(), options)
	harness.Must(t, err)
	options.Continue = first.GetContinue()
	second, err := s.dynamic.List(t.Context(), options)
	harness.Must(t, err)
	wantEqual(t, "the pages' sizes", []int{len(first.Items), len(second.Items)}, []int{2, 1})
}

func (s *subject) delete(t *testing.T) {
	if s.undoPatch != "" {
		harness.Must(t, s.patch(s.User, s.object, s.undoPatch))
	}
	finalizers := s.read(t).GetFinalizers()
	harness.Must(t, s.patch(s.User, s.object, `{"metadata":{"finalizers":null}}`))
	wantEqual(t, "finalizers before the deletion", s.read(t).GetFinalizers(), finalizers)

	harness.Must(t, s.dynamic.DeleteCollection(t.Context(), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}, s.own))
	wantEqual(t, "deletionTimestamp after a dry run", s.read(t).GetDeletionTimestamp(), nil)
	harness.Must(t, s.dynamic.DeleteCollection(t.Context(), metav1.DeleteOptions{}, s.own))
	if s.finalized {
		wantEqual(t, "finalizers", s.read(t).GetFinalizers(), []string{s.resource.Group + "/finalizer"})
		harness.Must(t, s.patch(s.User, s.object, `{"metadata":{"finalizers":null}}`))
	}
	s.AwaitGone(t, s.object)
}

func TestFieldSelectors(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	other := n.instance("other")
	other.Spec.AppRef.CatalogID, other.Spec.Chart.Name, other.Spec.Chart.Version = "wiki", "wiki", "2.0.0"
	command := n.operation("other", opsv1alpha1.TypeRunCommand)
	command.Spec.TargetRef.Name = "other"
	n.Create(t, other, command, n.operation("upgrade", opsv1alpha1.TypeUpgrade))
	harness.Must(t, n.patchStatus(command, `{"status":{"phase":"Running"}}`))

	for selector, resource := range map[string]string{
		"spec.appRef.catalogId=wiki": "appinst", "spec.chart.name=wiki": "appinst", "spec.chart.version!=1.0.0": "appinst",
		"spec.type=RunCommand": "op", "spec.engine=job": "op", "spec.targetRef.name=other": "op", "status.phase=Running": "op",
		"status.admitted.exclusive=false,spec.engine=job": "op",
	} {
		wantEqual(t, selector, n.Kubectl(t, "get", resource, "-n", n.namespace, "--field-selector", selector, "-o", "jsonpath={.items[*].metadata.name}"), "other")
	}
	err := n.Client.List(t.Context(), &opsv1alpha1.OperationList{}, client.MatchingFields{"index.unfinished": n.namespace})
	wantRefusal(t, err, 400, "status.phase")
}
