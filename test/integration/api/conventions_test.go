package api

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// These checks of TestConformance cover what our API adds to a built-in kind's behaviour.

func (s *subject) discovery(t *testing.T) {
	list, err := s.Kube.Discovery().ServerResourcesForGroupVersion(s.resource.GroupVersion().String())
	harness.Must(t, err)
	var main metav1.APIResource
	var subresources []string
	for _, resource := range list.APIResources {
		if name, found := strings.CutPrefix(resource.Name, s.resource.Resource+"/"); found {
			subresources = append(subresources, name)
		} else if resource.Name == s.resource.Resource {
			main = resource
		}
	}
	wantEqual(t, "subresources", strings.Join(subresources, " "), s.subresources)
	wantEqual(t, "short names", strings.Join(main.ShortNames, " "), s.shortName)
	wantEqual(t, "categories", main.Categories, []string{"vworkspace"})
	wantEqual(t, "namespaced", main.Namespaced, s.object.GetNamespace() != "")
	wantEqual(t, "verbs", strings.Join(slices.Sorted(slices.Values(main.Verbs)), " "), "create delete deletecollection get list patch update watch")
}

func (s *subject) refusals(t *testing.T) {
	wantRefusal(t, s.patch(s.User, s.object, s.badPatch), 422, s.badFields...)
	stranger := s.NewUser(t, "stranger")
	wantRefusal(t, s.patch(stranger, s.object, s.specPatch), 403, "stranger", `cannot patch resource "`+s.resource.Resource)
}

// withFreeForm returns the manifest of a new object that has a value at a path.
func (s *subject) withFreeForm(t *testing.T, path, value string) string {
	t.Helper()
	var object, decoded map[string]any
	harness.Must(t, yaml.Unmarshal([]byte(manifest(t, s.Client, s.another("-free"))), &object))
	harness.Must(t, yaml.Unmarshal([]byte(value), &decoded))
	harness.Must(t, unstructured.SetNestedMap(object, decoded, strings.Split(path, ".")...))
	delete(object, "status")
	text, err := yaml.Marshal(object)
	harness.Must(t, err)
	return string(text)
}

func (s *subject) limits(t *testing.T) {
	for _, f := range s.freeForms {
		// Around is the number of bytes, and of levels, that the field's own shape takes.
		around, levels := len(fmt.Sprintf(f.shape, `{"k":""}`)), strings.Count(f.shape, "{")
		sized := func(size int) string { return `{"k":"` + strings.Repeat("hunter2", size)[:size-around] + `"}` }
		nested := func(depth int) string {
			return strings.Repeat(`{"k":`, depth-levels) + `"hunter2"` + strings.Repeat("}", depth-levels)
		}
		for value, code := range map[string]int{sized(f.limit): 201, sized(f.limit + 1): 422, nested(64): 201, nested(65): 422} {
			create := call{method: http.MethodPost, path: s.path + "?dryRun=All", contentType: yamlType, body: s.withFreeForm(t, f.path, fmt.Sprintf(f.shape, value))}
			if code == 201 {
				create.want(t, s.Config, code)
			} else if strings.Contains(create.want(t, s.Config, code, f.path).body, "hunter2") {
				t.Errorf("the refusal of %s quotes a value", f.path)
			}
		}
	}
}

func (s *subject) aliases(t *testing.T) {
	object := s.path + "/" + s.object.GetName()
	calls := []call{
		{method: http.MethodPost, path: s.path, contentType: yamlType},
		{method: http.MethodPut, path: object, contentType: "Application/YAML; charset=utf-8"},
		{method: http.MethodPatch, path: object, contentType: string(types.ApplyYAMLPatchType) + ";a=1;a=2"},
		{method: http.MethodDelete, path: object, contentType: yamlType},
		{method: http.MethodDelete, path: s.path, contentType: yamlType},
	}
	for _, c := range calls {
		c.path, c.body = c.path+"?fieldManager=test&labelSelector="+s.own.LabelSelector, badinput.WideAliases()
		c.want(t, s.Config, 413, "aliases")
	}
	call{method: http.MethodPatch, path: object + "?dryRun=All&fieldManager=test", contentType: string(types.ApplyYAMLPatchType), body: fmt.Sprintf(
		"{apiVersion: %s, kind: %s, metadata: {labels: {one: &same text, two: *same}}}", s.resource.GroupVersion(), s.read(t).GetKind()),
	}.want(t, s.Config, 200, `"two":"text"`)
}

func (s *subject) freeForm(t *testing.T) {
	editor := filepath.Join(t.TempDir(), "editor")
	harness.Must(t, os.WriteFile(editor, []byte("#!/bin/sh\nsed -i 's/colour: green/colour: blue/' \"$1\"\n"), 0o700))
	for _, f := range s.freeForms {
		object, keys := s.another("-free"), strings.Split(f.path, ".")
		quiet := func(result harness.Result) {
			t.Helper()
			harness.Must(t, result.Err)
			wantEqual(t, f.path+": warnings", result.Stderr, "")
		}
		apply := func(value string) harness.Result {
			return s.TryKubectl(t, s.withFreeForm(t, f.path, fmt.Sprintf(f.shape, value)), "apply", "-f", "-")
		}
		strategic := client.RawPatch(types.StrategicMergePatchType,
			[]byte(`{"`+strings.Join(keys, `":{"`)+`":`+fmt.Sprintf(f.shape, `{"in":{"added":2}}`)+strings.Repeat("}", len(keys))))
		quiet(apply(`{"in":{"colour":"red","kept":1,"gone":1}}`))
		if f.immutable {
			quiet(apply(`{"in":{"colour":"red","kept":1,"gone":1}}`))
			wantRefusal(t, s.Client.Patch(t.Context(), object, strategic), 422, f.path, "immutable")
		} else {
			quiet(apply(`{"in":{"colour":"green","kept":1}}`))
			edit := s.KubectlCommand("edit", s.resource.GroupResource().String(), object.GetName(), "-n", s.namespace)
			edit.Env = append(edit.Env, "KUBE_EDITOR="+editor)
			quiet(s.Run(t, edit))
			harness.Must(t, s.Client.Patch(t.Context(), object, strategic))
			call{method: http.MethodGet, path: s.path + "/" + object.GetName()}.want(t, s.Config, 200, fmt.Sprintf(f.shape, `{"in":{"added":2,"colour":"blue","kept":1}}`))
		}
		harness.Must(t, s.Client.Delete(t.Context(), object))
		s.release(t, object)
	}
}

// tightened runs under a Cluster that allows nothing, and closes the gate too. The deletion that follows must still work.
func (s *subject) tightened(t *testing.T) {
	wantRefusal(t, s.try(s.User, s.another("-new")), 403)
	harness.Must(t, s.patch(s.User, s.object, `{"metadata":{"annotations":{"edited":"yes"}}}`))
	s.Kubectl(t, "label", "namespace", s.namespace, "managed-by-")
	s.Eventually(t, func() error {
		return wantCode(call{method: http.MethodPatch, path: s.path + "/" + s.object.GetName() + "?dryRun=All", contentType: mergeType, body: s.gatedPatch}.send(t, s.Config), 403)
	})
	harness.Must(t, s.patchStatus(s.object, `{"status":{"observedGeneration":8}}`))
}

// protobuf writes the object back in that encoding, with a change.
func (s *subject) protobuf(t *testing.T) {
	const protobufType = "application/vnd.kubernetes.protobuf"
	path := s.path + "/" + s.object.GetName()
	harness.Must(t, s.patch(s.User, s.object, `{"metadata":{"annotations":{"encoding":"from-json"}}}`))
	stored := call{method: http.MethodGet, path: path, header: http.Header{"Accept": {protobufType}}}.want(t, s.Config, 200)
	changed := strings.Replace(stored.body, "from-json", "from-wire", 1)
	call{method: http.MethodPut, path: path, contentType: protobufType, body: changed}.want(t, s.Config, 200, `"encoding":"from-wire"`)
}

func TestOneApplyOfANamespaceAnInstanceAndItsOperation(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.namespace += "-new"
	namespace := fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {managed-by: vworkspace}}\n", n.namespace)
	all := []string{namespace, manifest(t, n.Client, n.instance("app")), manifest(t, n.Client, n.operation("op", opsv1alpha1.TypeUpgrade))}
	result := n.TryKubectl(t, strings.Join(all, "---\n"), "apply", "-f", "-")
	harness.Must(t, result.Err)
	harness.WantText(t, result.Stdout, "operation.ops.vworkspace.io/op created")
	n.Kubectl(t, "delete", "namespace", n.namespace, "--wait=false")
}
