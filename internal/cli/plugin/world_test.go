package plugin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	systemNamespace = "vworkspace-system"
	day             = 24 * time.Hour
)

// world is a server that stores objects. Like the controller, it moves a lost point into the namespace that recovers it, and not at once.
type world struct {
	t  *testing.T
	mu sync.Mutex
	// objects has keys such as secrets/team/values and namespaces//team, and manifests the names of points.
	objects   map[string]object
	manifests map[string]*opsv1alpha1.RestorePointManifest
	// refused lists requests that get a 403, such as "POST secrets/team/".
	refused []string
	writes  []string
}

func newWorld(t *testing.T) *world {
	return &world{t: t, objects: map[string]object{}, manifests: map[string]*opsv1alpha1.RestorePointManifest{}}
}

func (w *world) run(line string, status int, texts ...string) string {
	w.t.Helper()
	w.writes = nil
	return runAgainst(w.t, w, line, status, texts...)
}

// wantWrites checks what the last command wrote.
func (w *world) wantWrites(keys ...string) {
	w.t.Helper()
	if !slices.Equal(w.writes, keys) {
		w.t.Errorf("it wrote %q, want %q", w.writes, keys)
	}
}

// wantStored checks parts of an object's JSON. One that begins with ! must not be there.
func (w *world) wantStored(key string, parts ...string) {
	w.t.Helper()
	content, _ := json.Marshal(w.objects[key])
	for _, part := range parts {
		if text, isUnwanted := strings.CutPrefix(part, "!"); strings.Contains(string(content), text) == isUnwanted {
			w.t.Errorf("%s: want %s in %s", key, part, content)
		}
	}
}

func (w *world) put(resource string, stored object) {
	stored.SetResourceVersion("1")
	w.objects[resource+"/"+stored.GetNamespace()+"/"+stored.GetName()] = stored
}

func (w *world) namespace(name string, uid types.UID) {
	w.put("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}})
}

func (w *world) instance(name string) *appsv1alpha1.ApplicationInstance {
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}}
	w.put("applicationinstances", instance)
	return instance
}

// point adds a restorable point of an instance, given as namespace/name. It is lost unless a namespace has that UID.
func (w *world) point(name, instance string, uid types.UID, age time.Duration) *opsv1alpha1.RestorePoint {
	namespace, instance, _ := strings.Cut(instance, "/")
	point := &opsv1alpha1.RestorePoint{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name},
		Status: opsv1alpha1.RestorePointStatus{
			Source: opsv1alpha1.RestorePointSource{
				Namespace: namespace, NamespaceUID: uid, Instance: instance, OperationUID: types.UID(name),
			},
			Engine: opsv1alpha1.EngineVelero, Contents: opsv1alpha1.ContentsApplication, Consistency: opsv1alpha1.ConsistencyCrash,
			TakenAt: new(metav1.NewTime(time.Now().Add(-age))), Chart: &opsv1alpha1.RestorePointChart{Version: "1.0.0"},
			Conditions: []metav1.Condition{{Type: opsv1alpha1.ConditionRestorable, Status: metav1.ConditionTrue}},
		},
	}
	if home := w.objects["namespaces//"+namespace]; home != nil && home.GetUID() == uid {
		point.Namespace = namespace
	}
	w.put("restorepoints", point)
	w.manifests[name] = &opsv1alpha1.RestorePointManifest{}
	w.record(name, fmt.Sprintf(`{namespaceLabels: {managed-by: vworkspace}, instance: {metadata: {name: %s, namespace: %s},
		spec: {appRef: {catalogId: blog}, chart: {name: blog, version: 1.0.0}, release: {name: %[1]s, namespace: %[2]s},
		values: {source: inline, inline: {}}}}}`, instance, namespace))
	return point
}

// record lays YAML over a point's manifest.
func (w *world) record(point, text string) {
	w.t.Helper()
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), w.manifests[point]); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	response.Header().Set("Content-Type", "application/json")
	answer, refusal := w.serve(r)
	respond(response, answer, refusal)
}

func respond(response http.ResponseWriter, answer any, refusal *apierrors.StatusError) {
	if refusal != nil {
		response.WriteHeader(int(refusal.ErrStatus.Code))
		refusal.ErrStatus.APIVersion, refusal.ErrStatus.Kind = "v1", "Status"
		answer = refusal.ErrStatus
	}
	_ = json.NewEncoder(response).Encode(answer)
}

func (w *world) serve(r *http.Request) (any, *apierrors.StatusError) {
	words := strings.Split(r.URL.Path, "/")
	words = words[slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "v1") })+1:]
	namespace := ""
	if words[0] == "namespaces" && len(words) > 2 {
		namespace, words = words[1], words[2:]
	}
	words = append(words, "", "")
	resource, name, subresource := schema.GroupResource{Resource: words[0]}, words[1], words[2]
	key := words[0] + "/" + namespace + "/" + name
	switch stored := w.objects[key]; {
	case slices.Contains(w.refused, r.Method+" "+key) || subresource == "report":
		return nil, apierrors.NewForbidden(resource, name, io.EOF)
	case r.Method == http.MethodPost:
		return w.create(r, resource, namespace)
	case name == "":
		return w.list(r, words[0], namespace), nil
	case stored == nil:
		w.movePoints()
		return nil, apierrors.NewNotFound(resource, name)
	case subresource == "manifest":
		return w.manifests[name], nil
	case r.Method == http.MethodDelete:
		delete(w.objects, key)
		return metav1.Status{Status: metav1.StatusSuccess}, nil
	case r.Method == http.MethodPatch:
		var patch metav1.PartialObjectMetadata
		_ = json.NewDecoder(r.Body).Decode(&patch)
		stored.SetAnnotations(patch.Annotations)
		w.writes = append(w.writes, key)
		return stored, nil
	default:
		return stored, nil
	}
}

func (w *world) list(r *http.Request, resource, namespace string) any {
	var list struct {
		Items []object `json:"items"`
	}
	_, instance, _ := strings.Cut(r.URL.Query().Get("fieldSelector"), "=")
	for _, key := range slices.Sorted(maps.Keys(w.objects)) {
		item := w.objects[key]
		point, isPoint := item.(*opsv1alpha1.RestorePoint)
		isSelected := !isPoint || instance == "" || point.Status.Source.Instance == instance
		if isSelected && strings.HasPrefix(key, resource+"/"+cmp.Or(namespace, item.GetNamespace())+"/") {
			list.Items = append(list.Items, item)
		}
	}
	return list
}

func (w *world) create(r *http.Request, resource schema.GroupResource, namespace string) (any, *apierrors.StatusError) {
	body, _ := io.ReadAll(r.Body)
	decoded, err := runtime.Decode(serializer.NewCodecFactory(scheme.New()).UniversalDeserializer(), body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	created := decoded.(object)
	key := resource.Resource + "/" + namespace + "/" + created.GetName()
	if instance, isInstance := created.(*appsv1alpha1.ApplicationInstance); isInstance && instance.Spec.RestoreFrom != nil {
		from := instance.Spec.RestoreFrom
		if w.objects["restorepoints/"+cmp.Or(from.Namespace, namespace)+"/"+from.Name] == nil {
			return nil, apierrors.NewBadRequest("there is no such restore point")
		}
	}
	switch {
	case namespace != "" && w.objects["namespaces//"+namespace] == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, namespace)
	case w.objects[key] != nil:
		return nil, apierrors.NewAlreadyExists(resource, created.GetName())
	case !r.URL.Query().Has("dryRun"):
		w.put(resource.Resource, created)
		w.writes = append(w.writes, key)
	}
	return created, nil
}

func (w *world) movePoints() {
	for key, stored := range maps.Clone(w.objects) {
		point, isPoint := stored.(*opsv1alpha1.RestorePoint)
		if !isPoint {
			continue
		}
		source := point.Status.Source
		home := w.objects["namespaces//"+source.Namespace]
		if home != nil && strings.Contains(home.GetAnnotations()[opsv1alpha1.RecoversAnnotation], string(source.NamespaceUID)) {
			delete(w.objects, key)
			point.Namespace = source.Namespace
			w.put("restorepoints", point)
		}
	}
}
