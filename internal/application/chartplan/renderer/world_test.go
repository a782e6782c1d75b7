package renderer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestMain(m *testing.M) {
	RunIfAsked()
	os.Exit(m.Run())
}

const noItems = `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList","items":[]}`

// files is a chart, without its Chart.yaml unless it needs more than a name.
type files map[string]string

func only(template string) files {
	return files{"templates/a.yaml": template}
}

// world is a chart repository, and a cluster that takes every object as it is. test/integration has the real one.
type world struct {
	t testing.TB
	// served has the bodies of GETs by their paths, and refused the Status for each name that is refused.
	served  map[string]string
	refused map[string]metav1.Status
	// limits are the namespace's quotas and LimitRanges.
	limits  []client.Object
	request chartplan.Request
}

func newWorld(t testing.TB, chart files) *world {
	resources := func(groupVersion string, kinds ...string) string {
		list := metav1.APIResourceList{GroupVersion: groupVersion}
		for _, kind := range kinds {
			resource := metav1.APIResource{Name: strings.ToLower(kind) + "s", Kind: kind, Namespaced: true}
			list.APIResources = append(list.APIResources, resource)
		}
		return asJSON(list)
	}
	w := &world{t: t, refused: map[string]metav1.Status{}, served: map[string]string{
		"/version":      `{"major":"1","minor":"35","gitVersion":"v1.35.0"}`,
		"/api":          `{"versions":["v1"]}`,
		"/apis":         `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1","version":"v1"}]}]}`,
		"/api/v1":       resources("v1", "ConfigMap", "Secret", "PersistentVolumeClaim", "Pod", "Service"),
		"/apis/apps/v1": resources("apps/v1", "Deployment", "StatefulSet"),

		"/api/v1/namespaces/team/secrets":                noItems,
		"/api/v1/namespaces/team/persistentvolumeclaims": noItems,

		"/index.yaml": "apiVersion: v1\nentries:\n  app:\n" +
			"  - name: app\n    urls:\n    - 1.0.0.tgz\n    version: 1.0.0\n" +
			"  - name: app\n    urls:\n    - 2.0.0.tgz\n    version: 2.0.0\n",
	}}
	w.publish("2.0.0", chart)
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.request = chartplan.Request{Config: &rest.Config{Host: server.URL}, Instance: &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			Chart:   &appsv1alpha1.ChartSpec{SourceType: appsv1alpha1.ChartSourceHelm, URL: server.URL, Name: "app", Version: "2.0.0"},
			Release: &appsv1alpha1.ReleaseSpec{Name: "app"},
		},
	}}
	return w
}

func (w *world) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	response.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(request.Body)
	if request.Method == http.MethodGet {
		text, isServed := w.served[request.URL.Path]
		if body = []byte(text); !isServed {
			response.WriteHeader(http.StatusNotFound)
		}
	} else if status, isRefused := w.refused[path.Base(request.URL.Path)]; isRefused {
		status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
		body = []byte(asJSON(status))
		response.WriteHeader(int(status.Code))
	} else {
		response.Header().Set("Content-Type", strings.Replace(request.Header.Get("Content-Type"), "apply-patch+yaml", "json", 1))
	}
	_, _ = response.Write(body)
}

func (w *world) publish(version string, chart files) {
	all := files{"Chart.yaml": "apiVersion: v2\nname: app\nversion: " + version}
	maps.Copy(all, chart)
	var archive bytes.Buffer
	packer := gzip.NewWriter(&archive)
	writer := tar.NewWriter(packer)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		w.must(writer.WriteHeader(&tar.Header{Name: "app/" + name, Size: int64(len(all[name])), Mode: 0o600}))
		_, err := io.WriteString(writer, all[name])
		w.must(err)
	}
	w.must(writer.Close())
	w.must(packer.Close())
	w.served["/"+version+".tgz"] = archive.String()
}

// deploy stores a release of version 1.0.0 with these objects, given as JSON, and makes them live.
func (w *world) deploy(objects ...string) *world {
	w.publish("1.0.0", nil)
	release := releasev1.Release{
		Chart: &chartv2.Chart{Metadata: &chartv2.Metadata{Name: "app", Version: "1.0.0"}}, ApplyMethod: "ssa",
		Manifest: strings.Join(objects, "\n---\n"),
	}
	const name = "sh.helm.release.v1.app.v1"
	metadata := `"metadata":{"name":"` + name + `","labels":{"status":"deployed","version":"1"}}`
	payload := base64.StdEncoding.EncodeToString([]byte(base64.StdEncoding.EncodeToString([]byte(asJSON(release)))))
	w.served["/api/v1/namespaces/team/secrets"] = strings.Replace(noItems, "[]", "[{"+metadata+"}]", 1)
	w.live(`{"apiVersion":"v1","kind":"Secret",` + metadata + `,"type":"helm.sh/release.v1","data":{"release":"` + payload + `"}}`)
	for _, object := range objects {
		w.live(object)
	}
	return w
}

func (w *world) live(object string) {
	var head metav1.PartialObjectMetadata
	w.must(json.Unmarshal([]byte(object), &head))
	prefix := "/apis/"
	if head.APIVersion == "v1" {
		prefix = "/api/"
	}
	w.served[fmt.Sprintf("%s%s/namespaces/team/%ss/%s", prefix, head.APIVersion, strings.ToLower(head.Kind), head.Name)] = object
}

func (w *world) plan(values string) chartplan.Result {
	w.t.Helper()
	w.request.Values, w.request.Reader = []byte(values), fake.NewClientBuilder().WithObjects(w.limits...).Build()
	result, err := chartplan.Compute(w.t.Context(), w.request)
	w.must(err)
	return result
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// want checks that the JSON of a part of a result has each of the phrases.
func (w *world) want(part any, phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		if text := asJSON(part); !strings.Contains(text, phrase) {
			w.t.Errorf("want %q in %.3000s", phrase, text)
		}
	}
}

func (w *world) field(result chartplan.Result, name, path string) opsv1alpha1.PlannedField {
	w.t.Helper()
	for _, object := range result.Plan.Objects {
		for _, field := range object.Fields {
			if object.Name == name && field.Path == path {
				return field
			}
		}
	}
	w.t.Fatalf("no field %s of %s in %s", path, name, asJSON(result))
	return opsv1alpha1.PlannedField{}
}

func configMap(name, data string) string {
	return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"` + name + `"},"data":` + data + "}\n"
}

func secret(name, stringData string) string {
	return `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"` + name + `"},"stringData":` + stringData + "}\n"
}
