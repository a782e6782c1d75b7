package plugin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// hostile is text of a tenant's that would clear the screen and forge a line. It is written for YAML.
const hostile = `"bad\e[2J\nforged"`

// fleetWorld is a world that also patches and watches FleetOperations, and selects instances by catalog id.
type fleetWorld struct {
	*world
	// later holds the statuses that a watch shows, in YAML.
	later []string
	// intercept, if set, sees each request first, and may answer it with an error.
	intercept func(*http.Request) *apierrors.StatusError

	serving  sync.Mutex
	requests []string
}

func newFleetWorld(t *testing.T) *fleetWorld { return &fleetWorld{world: newWorld(t)} }

func (w *fleetWorld) run(line string, status int, texts ...string) string {
	w.t.Helper()
	return w.answer(strings.NewReader(""), line, status, texts...)
}

func (w *fleetWorld) answer(stdin io.Reader, line string, status int, texts ...string) string {
	w.t.Helper()
	w.writes, w.requests = nil, nil
	return runWithInput(w.t, w, stdin, line, status, texts...)
}

// lay lays YAML over an object.
func lay[T any](t *testing.T, object T, text string) T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), object); err != nil {
		t.Error(err)
	}
	return object
}

// tenant adds a gated namespace with a healthy instance "app" of blog 1.0.0, and lays YAML over that.
func (w *fleetWorld) tenant(namespace, text string) {
	w.t.Helper()
	w.namespace(namespace, types.UID(namespace))
	w.objects["namespaces//"+namespace].SetLabels(map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue, "name": namespace})
	instance := lay(w.t, &appsv1alpha1.ApplicationInstance{}, `{metadata: {name: app, annotations: {ops.vworkspace.io/upgrade: helm}},
		spec: {appRef: {catalogId: blog}, chart: {name: blog, version: 1.0.0}},
		status: {deployedVersion: 1.0.0, health: Healthy, conditions: [{type: Ready, status: "True"}]}}`)
	instance.Namespace = namespace
	w.put("applicationinstances", lay(w.t, instance, text))
}

// fleet stores the FleetOperation "fix", an Upgrade of blog with a canary, and lays YAML over it.
func (w *fleetWorld) fleet(text string) *opsv1alpha1.FleetOperation {
	w.t.Helper()
	fleetOp := lay(w.t, &opsv1alpha1.FleetOperation{}, `{metadata: {name: fix, uid: f, generation: 1},
		spec: {selector: {catalogId: blog}, operation: {type: Upgrade, parameters: {targetVersion: 2.0.0}},
		stages: [{name: canary, count: 1, soak: 5m}]}, status: {observedGeneration: 1, phase: Pending, requestedBy: {username: ann}}}`)
	w.put("fleetoperations", lay(w.t, fleetOp, text))
	return fleetOp
}

func (w *fleetWorld) operation(text string) *opsv1alpha1.Operation {
	w.t.Helper()
	op := lay(w.t, &opsv1alpha1.Operation{}, text)
	w.put("operations", op)
	return op
}

func (w *fleetWorld) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	w.serving.Lock()
	defer w.serving.Unlock()
	w.requests = append(w.requests, r.Method+" "+path.Base(r.URL.Path)+" "+r.URL.Query().Get("fieldSelector"))
	response.Header().Set("Content-Type", "application/json")
	var answer any
	var refusal *apierrors.StatusError
	if w.intercept != nil {
		refusal = w.intercept(r)
	}
	switch resource := path.Base(r.URL.Path); {
	case refusal != nil:
	case resource == "selfsubjectrulesreviews":
		answer = json.RawMessage(`{"status": {"resourceRules": [{"resources": ["namespaces"], "resourceNames": ["named", "no/name"]}]}}`)
	case r.URL.Query().Has("watch"):
		w.watch(response)
		return
	case r.Method == http.MethodPatch:
		answer, refusal = w.patch(r)
	case resource == "applicationinstances":
		answer, refusal = w.selectInstances(r)
	default:
		answer, refusal = w.serve(r)
	}
	respond(response, answer, refusal)
}

func (w *fleetWorld) selectInstances(r *http.Request) (any, *apierrors.StatusError) {
	all, refusal := w.serve(r)
	encoded, _ := json.Marshal(all)
	list := lay(w.t, &appsv1alpha1.ApplicationInstanceList{}, string(encoded))
	id, _ := fields.ParseSelectorOrDie(r.URL.Query().Get("fieldSelector")).RequiresExactMatch("spec.appRef.catalogId")
	list.Items = slices.DeleteFunc(list.Items, func(i appsv1alpha1.ApplicationInstance) bool {
		return id != "" && i.Spec.AppRef.CatalogID != id
	})
	return list, refusal
}

func (w *fleetWorld) watch(response io.Writer) {
	for _, status := range w.later {
		fleetOp := w.objects["fleetoperations//fix"].(*opsv1alpha1.FleetOperation).DeepCopy()
		fleetOp.APIVersion, fleetOp.Kind = opsv1alpha1.SchemeGroupVersion.String(), "FleetOperation"
		fleetOp.Status = opsv1alpha1.FleetOperationStatus{ObservedGeneration: fleetOp.Generation, Run: &opsv1alpha1.FleetRun{Number: 1}}
		lay(w.t, &fleetOp.Status, status)
		encoded, _ := json.Marshal(fleetOp)
		_, _ = fmt.Fprintf(response, `{"type": "MODIFIED", "object": %s}`, encoded)
	}
}

func (w *fleetWorld) patch(r *http.Request) (any, *apierrors.StatusError) {
	stored := w.objects["fleetoperations//"+path.Base(r.URL.Path)].(*opsv1alpha1.FleetOperation)
	patched := stored.DeepCopy()
	_ = json.NewDecoder(r.Body).Decode(patched)
	if patched.ResourceVersion != stored.ResourceVersion || patched.UID != stored.UID {
		return nil, apierrors.NewConflict(opsv1alpha1.Resource("fleetoperations"), stored.Name, io.EOF)
	}
	if !r.URL.Query().Has("dryRun") {
		patched.Generation++
		*stored = *touch(patched)
		w.writes = append(w.writes, "fleetoperations//"+stored.Name)
	}
	return patched, nil
}

// touch gives an object its next resource version.
func touch[T metav1.Object](object T) T {
	version, _ := strconv.Atoi(object.GetResourceVersion())
	object.SetResourceVersion(strconv.Itoa(version + 1))
	return object
}

func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	var got []string
	for line := range strings.Lines(output) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
