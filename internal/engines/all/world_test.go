package all

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fixture is testdata/<template>.yaml: what one Operation of that template needs to start.
// Its target is the instance "app" of namespace "tenant" (UID tenant-uid), with release "app".
type fixture struct {
	Parameters runtime.RawExtension        `json:"parameters"`
	Objects    []unstructured.Unstructured `json:"objects"`
}

// world is a cluster in memory, in which nothing acts but the engine.
type world struct {
	t        *testing.T
	engine   engines.Engine
	template engines.Template
	run      engines.Run
	clock    *clocktesting.FakePassiveClock
	// store is the cluster without the bookkeeping below.
	store   client.WithWatch
	created []client.Object
	writes  int
	down    bool
	// isQuotaFull refuses each creation, as Kubernetes does before it looks at the name.
	isQuotaFull bool
}

func newWorld(t *testing.T, engine engines.Engine, template engines.Template) *world {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", template.Name+".yaml"))
	if err != nil {
		t.Fatalf("each template needs a fixture: %v", err)
	}
	var given fixture
	if err := yaml.UnmarshalStrict(content, &given); err != nil {
		t.Fatal(err)
	}
	target := &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "app", UID: "app-uid", Generation: 1},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			Mode:    appsv1alpha1.ModeManaged,
			Chart:   &appsv1alpha1.ChartSpec{Name: "app", Version: "1.0.0"},
			Release: &appsv1alpha1.ReleaseSpec{Name: "app", Namespace: "tenant", Timeout: "5m"},
			Values:  &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte("{}")}},
		},
	}
	kinds := scheme.New()
	builder := fake.NewClientBuilder().WithScheme(kinds).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(kinds)).
		WithObjects(target, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant", UID: "tenant-uid"}})
	for i := range given.Objects {
		builder = builder.WithObjects(&given.Objects[i])
	}
	w := &world{t: t, engine: engine, template: template, store: builder.Build(), clock: clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	now := metav1.NewTime(w.clock.Now())
	w.run = engines.Run{
		Operation: &opsv1alpha1.Operation{
			ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "work", UID: "work-uid", CreationTimestamp: now},
			Spec: opsv1alpha1.OperationSpec{
				TargetRef: opsv1alpha1.TargetReference{Name: "app"}, Type: template.Type, Engine: engine.Name(), Template: template.Name, Parameters: &given.Parameters,
			},
			Status: opsv1alpha1.OperationStatus{
				StartedAt: &now, Admitted: &opsv1alpha1.Admitted{TargetUID: target.UID, Parameters: &given.Parameters, Timeout: template.Timeout},
			},
		},
		Target: target, Clock: w.clock, Client: w.recording(), Config: &rest.Config{Host: "http://127.0.0.1", Transport: w},
		ControllerNamespace: engines.DefaultKeptLogsNamespace, Deployer: func() (client.Client, error) { return w.run.Client, nil },
	}
	return w
}

func (w *world) recording() client.Client {
	through := func(write bool, do func() error) error {
		if w.down {
			return apierrors.NewServiceUnavailable("the cluster is down")
		}
		err := do()
		if write && err == nil {
			w.writes++
		}
		return err
	}
	return interceptor.NewClient(w.store, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
			return through(false, func() error { return c.Get(ctx, key, o, options...) })
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			return through(false, func() error {
				// The fake can't select by fields, and no fixture has Events.
				if _, events := list.(*corev1.EventList); events {
					return nil
				}
				return c.List(ctx, list, options...)
			})
		},
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.CreateOption) error {
			if w.isQuotaFull {
				return apierrors.NewForbidden(schema.GroupResource{}, o.GetName(), errors.New("exceeded quota"))
			}
			o.SetUID(uuid.NewUUID())
			o.SetCreationTimestamp(metav1.NewTime(w.clock.Now()))
			err := through(true, func() error { return c.Create(ctx, o, options...) })
			if err == nil && len((&client.CreateOptions{}).ApplyOptions(options).DryRun) > 0 {
				w.writes--
			} else if err == nil {
				w.created = append(w.created, o)
			}
			return err
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.UpdateOption) error {
			return through(true, func() error { return c.Update(ctx, o, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
			return through(true, func() error { return c.Patch(ctx, o, patch, options...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.DeleteOption) error {
			return through(true, func() error { return c.Delete(ctx, o, options...) })
		},
	})
}

// RoundTrip takes the creates of an engine that makes a client of its own from Run.Config.
func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost {
		return nil, errors.New("only creates are served")
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	object, _, err := serializer.NewCodecFactory(w.store.Scheme()).UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	if err := w.run.Client.Create(request.Context(), object.(client.Object)); err != nil {
		return nil, err
	}
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", request.Header.Get("Content-Type"))
	_, err = response.Write(body)
	return response.Result(), err
}

type method = func(context.Context, engines.Run) (engines.Result, error)

// call calls the engine, and stores its answer as the reconciler would.
func (w *world) call(do method) engines.Result {
	w.t.Helper()
	run := w.run
	if run.Target != nil {
		run.Target = &appsv1alpha1.ApplicationInstance{}
		if err := w.store.Get(w.t.Context(), client.ObjectKeyFromObject(w.run.Target), run.Target); err != nil {
			w.t.Fatal(err)
		}
	}
	result := w.checked(do, run)
	status := &w.run.Operation.Status
	if result.Checkpoint != nil {
		checkpoint, err := engines.EncodeCheckpoint(result.Checkpoint)
		if err != nil {
			w.t.Fatal(err)
		}
		status.Checkpoint = checkpoint
	}
	if status.Outputs == nil {
		status.Outputs = map[string]string{}
	}
	maps.Copy(status.Outputs, result.Outputs)
	if result.EngineRef != nil {
		status.EngineRef = result.EngineRef
	}
	return result
}

// settle calls the engine, a minute apart, until it ends.
func (w *world) settle(do method) engines.Result {
	w.t.Helper()
	for range 5 {
		if result := w.call(do); result.Outcome != engines.Running {
			return result
		}
		w.clock.SetTime(w.clock.Now().Add(time.Minute))
	}
	w.t.Fatalf("the engine never ends: %+v", w.call(do))
	return engines.Result{}
}
