package workflow

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

func TestStructsFitArgosCRDs(t *testing.T) {
	cache, err := tools.Open(io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	source, err := cache.ArgoSource(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for kind, local := range map[schema.GroupVersionKind]reflect.Type{
		workflowKind:        reflect.TypeFor[workflow](),
		templateKind:        reflect.TypeFor[workflowTemplate](),
		clusterTemplateKind: reflect.TypeFor[workflowTemplate](),
	} {
		content, err := os.ReadFile(filepath.Join(source, "manifests/base/crds/full", kind.Group+"_"+strings.ToLower(kind.Kind)+"s.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(content, &crd); err != nil {
			t.Fatal(err)
		}
		version := crd.Spec.Versions[0]
		if version.Name != kind.Version || crd.Spec.Names.Kind != kind.Kind {
			t.Errorf("%s: the CRD serves %s in %s", kind, crd.Spec.Names.Kind, version.Name)
		}
		checkFits(t, kind.Kind, local, *version.Schema.OpenAPIV3Schema)
	}
}

func checkFits(t *testing.T, path string, local reflect.Type, actual apiextensionsv1.JSONSchemaProps) {
	t.Helper()
	if local.Kind() == reflect.Pointer {
		local = local.Elem()
	}
	if local == reflect.TypeFor[anyString]() {
		local = reflect.TypeFor[string]()
	}
	if local.Kind() == reflect.Struct && local.PkgPath() != reflect.TypeFor[workflow]().PkgPath() {
		return
	}
	want := map[reflect.Kind]string{
		reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array",
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int32: "integer", reflect.Int64: "integer",
	}[local.Kind()]
	if actual.Type != want {
		t.Errorf("%s is %q in the CRD, and %s here", path, actual.Type, local)
		return
	}
	switch local.Kind() {
	case reflect.Slice:
		checkFits(t, path+"[]", local.Elem(), *actual.Items.Schema)
	case reflect.Map:
		checkFits(t, path+"[]", local.Elem(), *actual.AdditionalProperties.Schema)
	case reflect.Struct:
		for field := range local.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property, known := actual.Properties[name]; known {
				checkFits(t, path+"."+name, field.Type, property)
			} else {
				t.Errorf("the CRD has no %s.%s", path, name)
			}
		}
	}
}
