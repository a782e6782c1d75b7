package api

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/manual"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// Every manifest that we ship or print in the manual must be accepted. It isn't
// parallel, because some of them are cluster-wide.
func TestExampleManifests(t *testing.T) {
	root, err := tools.Root()
	harness.Must(t, err)
	files, err := filepath.Glob(filepath.Join(root, "artifacts", "examples", "*.yaml"))
	harness.Must(t, err)
	catalog, err := filepath.Glob(filepath.Join(root, "artifacts", "catalog", "*.yaml"))
	harness.Must(t, err)
	if len(files) == 0 || len(catalog) == 0 {
		t.Fatal("no examples or no catalog entries were found")
	}
	n := newTenant(t)
	for _, name := range []string{"blog", "sample"} {
		target := n.instance(name)
		target.Annotations["ops.vworkspace.io/backup"] = "velero,snapshot,volsync"
		target.Annotations["ops.vworkspace.io/restore"] = "velero,snapshot,volsync"
		target.Annotations["ops.vworkspace.io/migration"] = "helmHookJob,workflow"
		n.Create(t, target)
	}

	// The files build on each other, as a Restore does on its Backup, so they are stored.
	for _, file := range slices.Concat(files, catalog) {
		text, err := os.ReadFile(file)
		harness.Must(t, err)
		for _, object := range n.objectsOf(string(text)) {
			if err := n.Client.Create(t.Context(), object, client.FieldValidation("Strict")); client.IgnoreAlreadyExists(err) != nil {
				t.Errorf("%s: %v", file, err)
			} else if object.GetNamespace() == "" {
				t.Cleanup(func() { harness.Must(t, client.IgnoreNotFound(n.Client.Delete(context.Background(), object))) })
			}
		}
	}
	pages, err := manual.Pages()
	harness.Must(t, err)
	for name, page := range pages {
		for _, block := range manual.Blocks(page, "yaml") {
			if !strings.HasPrefix(block, "apiVersion:") {
				continue
			}
			for _, object := range n.objectsOf(block) {
				if err := n.Client.Create(t.Context(), object, client.FieldValidation("Strict"), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}

// objectsOf moves the objects into the tenant's namespace. It leaves out those of the
// engines' kinds, which this cluster lacks and the end-to-end tests apply.
func (n *tenant) objectsOf(text string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		harness.Must(n.t, err)
		namespaced, err := n.Client.IsObjectNamespaced(object)
		if meta.IsNoMatchError(err) && !strings.Contains(object.GetAPIVersion(), "vworkspace") || object.GetKind() == "Namespace" {
			continue
		}
		harness.Must(n.t, err)
		if release, _, _ := unstructured.NestedString(object.Object, "spec", "release", "namespace"); release != "" && release == object.GetNamespace() {
			harness.Must(n.t, unstructured.SetNestedField(object.Object, n.namespace, "spec", "release", "namespace"))
		}
		if namespaced {
			object.SetNamespace(n.namespace)
		}
		objects = append(objects, object)
	}
}
