// Package claimstest runs a backup engine against a cluster in memory, in which nothing else acts.
package claimstest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Namespace is where an object goes that names none, and needs one. It has instance app, with release app.
const Namespace = "tenant"

// World is the cluster.
type World struct {
	T      *testing.T
	Client client.Client
	Clock  *clocktesting.FakePassiveClock
	// Unserved is an API group that can't be read.
	Unserved string
	engine   engines.Engine
}

// New returns a cluster that holds objects, each written in YAML.
func New(t *testing.T, engine engines.Engine, objects ...string) *World {
	t.Helper()
	w := &World{T: t, engine: engine, Clock: clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	kinds := scheme.New()
	// The default tracker also manages fields, and is slow to set up.
	tracker := clienttesting.NewObjectTracker(kinds, serializer.NewCodecFactory(kinds).UniversalDecoder())
	creations := map[client.ObjectKey]int{}
	subject := func(event client.Object) []string { return []string{string(event.(*corev1.Event).InvolvedObject.UID)} }
	builder := fake.NewClientBuilder().WithScheme(kinds).WithObjectTracker(tracker).WithIndex(&corev1.Event{}, "involvedObject.uid", subject)
	w.Client = builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if object.GetUID() == "" {
				// The same story gives the same UIDs, so that recorded checkpoints fit it.
				key := client.ObjectKeyFromObject(object)
				creations[key]++
				object.SetUID(types.UID(uuid.NewSHA1(uuid.Nil, fmt.Append(nil, key, creations[key])).String()))
			}
			object.SetCreationTimestamp(metav1.NewTime(w.Clock.Now()))
			return c.Create(ctx, object, options...)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			// Tests write an instance's status along with its spec, so it is no subresource here.
			if _, isInstance := object.(*appsv1alpha1.ApplicationInstance); isInstance {
				return c.Update(ctx, object)
			}
			return c.SubResource(name).Update(ctx, object)
		},
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if kind, err := c.GroupVersionKindFor(object); err == nil && w.Unserved != "" && kind.Group == w.Unserved {
				return &meta.NoKindMatchError{GroupKind: kind.GroupKind()}
			}
			return c.Get(ctx, key, object, options...)
		},
	}).Build()
	w.Add(NamespaceObject(Namespace), Instance("app"), SnapshotClass)
	w.Add(objects...)
	return w
}

// Must ends the test at an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

func (w *World) parse(text string) *unstructured.Unstructured {
	w.T.Helper()
	object := &unstructured.Unstructured{}
	w.Must(yaml.Unmarshal([]byte(text), object))
	switch object.GetKind() {
	case "Namespace", "Node", "PersistentVolume", "StorageClass", "VolumeSnapshotClass", "VolumeSnapshotContent", "OperationTemplate", "APIService":
	default:
		if object.GetNamespace() == "" {
			object.SetNamespace(Namespace)
		}
	}
	return object
}

// Add creates objects, status included.
func (w *World) Add(objects ...string) {
	w.T.Helper()
	for _, text := range objects {
		for document := range strings.SplitSeq(text, "\n---\n") {
			w.Must(w.Client.Create(w.T.Context(), w.parse(document)))
		}
	}
}

// Remove deletes objects, written as for Add.
func (w *World) Remove(objects ...string) {
	w.T.Helper()
	for _, text := range objects {
		for document := range strings.SplitSeq(text, "\n---\n") {
			w.Must(w.Client.Delete(w.T.Context(), w.parse(document)))
		}
	}
}

// Patch merges YAML into the object that it names, status included.
func (w *World) Patch(text string) {
	w.T.Helper()
	object := w.parse(text)
	data, err := object.MarshalJSON()
	w.Must(err)
	patch := client.RawPatch(types.MergePatchType, data)
	w.Must(w.Client.Patch(w.T.Context(), object, patch))
	// Only a built-in kind has the subresource.
	w.Must(client.IgnoreNotFound(w.Client.Status().Patch(w.T.Context(), object, patch)))
}

// Exists reports whether an object, written as for Add, exists.
func (w *World) Exists(text string) bool {
	w.T.Helper()
	object := w.parse(text)
	err := w.Client.Get(w.T.Context(), client.ObjectKeyFromObject(object), object)
	w.Must(client.IgnoreNotFound(err))
	return err == nil
}

// Operation is one Operation on instance app.
type Operation struct {
	engines.Run
	// Supplied is the parameters that the requester chose: by default, all.
	Supplied *runtime.RawExtension
	// Invalid is what the template says against the parameters.
	Invalid field.ErrorList
	world   *World
}

// Operation creates an Operation of the built-in template for a type.
func (w *World) Operation(name string, operationType opsv1alpha1.OperationType, parameters string) *Operation {
	w.T.Helper()
	catalog, err := templates.NewCatalog([]engines.Engine{w.engine})
	w.Must(err)
	builtIn, missing := catalog.For(operationType, w.engine.Name())
	if missing != nil {
		w.T.Fatal(missing)
	}
	raw, err := yaml.YAMLToJSON([]byte("{" + parameters + "}"))
	w.Must(err)
	operation := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Spec: opsv1alpha1.OperationSpec{
			TargetRef: opsv1alpha1.TargetReference{Name: "app"}, Type: operationType, Engine: w.engine.Name(),
			Template: builtIn.Name, Parameters: &runtime.RawExtension{Raw: raw},
		},
	}
	resolved, invalid := catalog.Resolve(builtIn.Object, &operation.Spec)
	operation.Status.Admitted = &opsv1alpha1.Admitted{Parameters: resolved.Merged, Timeout: builtIn.Timeout}
	w.Must(w.Client.Create(w.T.Context(), operation))
	return &Operation{
		Run: engines.Run{
			Operation: operation, Target: w.Instance("app"), ControllerNamespace: engines.DefaultKeptLogsNamespace,
			Client: w.Client, Deployer: func() (client.Client, error) { return w.Client, nil }, Clock: w.Clock,
		},
		Supplied: resolved.Supplied, Invalid: invalid, world: w,
	}
}

// Instance reads an instance.
func (w *World) Instance(name string) *appsv1alpha1.ApplicationInstance {
	w.T.Helper()
	instance := &appsv1alpha1.ApplicationInstance{}
	w.Must(w.Client.Get(w.T.Context(), client.ObjectKey{Namespace: Namespace, Name: name}, instance))
	return instance
}

// Admit asks the engine, and stores its facts.
func (o *Operation) Admit() engines.Admission {
	o.world.T.Helper()
	o.world.Must(o.Invalid.ToAggregate())
	admission, err := o.world.engine.Admit(o.world.T.Context(), engines.Request{
		Operation: o.Operation, Target: o.Target, Supplied: o.Supplied, Reader: o.Client, ControllerNamespace: o.ControllerNamespace,
	})
	o.world.Must(err)
	o.Operation.Status.Admitted.Facts = admission.Facts
	return admission
}

// Begin admits, prepares and starts the Operation. It returns a failure of Prepare, or what Start says.
func (o *Operation) Begin() engines.Result {
	o.world.T.Helper()
	o.world.Must(o.Admit().Errors.ToAggregate())
	if result := o.Prepare(); result.Outcome != engines.Running {
		return result
	}
	return o.Start()
}

// Prepare calls the engine.
func (o *Operation) Prepare() engines.Result { return o.Call(o.world.engine.Prepare) }

// Start calls the engine.
func (o *Operation) Start() engines.Result { return o.Call(o.world.engine.Start) }

// Observe calls the engine.
func (o *Operation) Observe() engines.Result { return o.Call(o.world.engine.Observe) }

// Stop calls the engine.
func (o *Operation) Stop() engines.Result { return o.Call(o.world.engine.Stop) }

// Cleanup calls the engine.
func (o *Operation) Cleanup() engines.Result { return o.Call(o.world.engine.Cleanup) }

// Call calls a method, which may also be a staging.Source's, and stores its checkpoint.
func (o *Operation) Call(method func(context.Context, engines.Run) (engines.Result, error)) engines.Result {
	o.world.T.Helper()
	result, err := method(o.world.T.Context(), o.Run)
	o.world.Must(err)
	if result.Checkpoint != nil {
		checkpoint, err := engines.EncodeCheckpoint(result.Checkpoint)
		o.world.Must(err)
		o.Operation.Status.Checkpoint = checkpoint
	}
	return result
}

// Want ends the test unless a Result is "Outcome/Reason", followed by nothing or by ": " and a part of the message.
func (w *World) Want(result engines.Result, want string) {
	w.T.Helper()
	verdict, part, _ := strings.Cut(want, ": ")
	if got := string(result.Outcome) + "/" + result.Reason; got != verdict || !strings.Contains(result.Message, part) {
		w.T.Fatalf("got %s: %s\nwant %s", got, result.Message, want)
	}
}

// WantInvalid checks what a template says against parameters: nothing, or something that contains want.
func WantInvalid(t *testing.T, engine engines.Engine, operationType opsv1alpha1.OperationType, parameters, want string) {
	t.Helper()
	err := New(t, engine).Operation("work", operationType, parameters).Invalid.ToAggregate()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s {%s}: got %v, want %q", operationType, parameters, err, want)
	}
}
