package charttest

import (
	"path"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/jsonpath"
)

const awkwardDir = "../../charts/awkward"

// objects holds what a chart renders, hooks and CRDs included, by Kind/name.
type objects map[string]*unstructured.Unstructured

// liveSecrets is what the lookup function finds.
type liveSecrets []runtime.Object

func (s liveSecrets) GetClientFor(_, _ string) (dynamic.NamespaceableResourceInterface, bool, error) {
	return fake.NewSimpleDynamicClient(runtime.NewScheme(), s...).Resource(corev1.SchemeGroupVersion.WithResource("secrets")), true, nil
}

// renderFiles renders the awkward chart as release app in namespace team, with values in YAML.
func renderFiles(valuesYAML string, live liveSecrets) (map[string]string, error) {
	chart, err := loader.Load(awkwardDir)
	if err != nil {
		return nil, err
	}
	values, err := common.ReadValues([]byte(valuesYAML))
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(chart, values); err != nil {
		return nil, err
	}
	values, err = util.ToRenderValues(chart, values, common.ReleaseOptions{Name: "app", Namespace: "team"}, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.RenderWithClientProvider(chart, values, live)
	if err != nil {
		return nil, err
	}
	for _, crd := range chart.CRDObjects() {
		files[crd.Filename] = string(crd.File.Data)
	}
	return files, nil
}

// render is renderFiles for values that must work. An unknown field in a built-in kind fails the test.
func render(t *testing.T, valuesYAML string, live ...runtime.Object) objects {
	t.Helper()
	files, err := renderFiles(valuesYAML, live)
	must(t, err)
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	rendered := objects{}
	for name, content := range files {
		for _, document := range releaseutil.SplitManifests(content) {
			if strings.TrimSpace(document) == "" {
				continue
			}
			if _, _, err := strict.Decode([]byte(document), nil, nil); err != nil && !runtime.IsNotRegisteredError(err) {
				t.Fatalf("%s: %v\n%s", name, err, document)
			}
			object := &unstructured.Unstructured{}
			must(t, yaml.Unmarshal([]byte(document), &object.Object))
			rendered[path.Join(object.GetKind(), object.GetName())] = object
		}
	}
	return rendered
}

// field returns the value at "Kind/name JSONPath", which is empty if the object lacks it.
func (o objects) field(t *testing.T, reference string) string {
	t.Helper()
	name, expression, _ := strings.Cut(reference, " ")
	if o[name] == nil {
		t.Fatalf("the chart has no %s", name)
	}
	parser := jsonpath.New(name).AllowMissingKeys(true)
	must(t, parser.Parse("{"+expression+"}"))
	var value strings.Builder
	must(t, parser.Execute(&value, o[name].Object))
	return value.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
