// Package podruntest sets up the unit tests of the engines that run Pods.
package podruntest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Namespace holds the Operation "work" and its target "app".
const Namespace = "tenant"

// Fixture is one Operation, with a timeout of an hour, in a cluster in memory.
type Fixture struct {
	engines.Run
	t     *testing.T
	clock *clocktesting.FakePassiveClock
}

// New returns a Fixture for parameters written in YAML.
func New(t *testing.T, parameters string) *Fixture {
	t.Helper()
	kinds := scheme.New()
	clock := clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	return &Fixture{t: t, clock: clock, Run: engines.Run{
		Operation: &opsv1alpha1.Operation{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "work", UID: "work-uid"},
			Spec:       opsv1alpha1.OperationSpec{TargetRef: opsv1alpha1.TargetReference{Name: "app"}},
			Status:     opsv1alpha1.OperationStatus{Admitted: &opsv1alpha1.Admitted{Parameters: Raw(t, parameters), Timeout: "1h"}},
		},
		Target: &appsv1alpha1.ApplicationInstance{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "app"},
			Spec:       appsv1alpha1.ApplicationInstanceSpec{Release: &appsv1alpha1.ReleaseSpec{Name: "app"}},
		},
		Clock: clock,
		Client: fake.NewClientBuilder().WithScheme(kinds).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(kinds)).
			WithIndex(&corev1.Event{}, "involvedObject.uid", func(event client.Object) []string {
				return []string{string(event.(*corev1.Event).InvolvedObject.UID)}
			}).Build(),
	}}
}

// Raw turns YAML into a free-form object.
func Raw(t *testing.T, text string) *runtime.RawExtension {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &runtime.RawExtension{Raw: raw}
}

// Must ends the test on an error.
func (f *Fixture) Must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Add creates an object in the namespace, from its YAML if that isn't empty.
func (f *Fixture) Add(object client.Object, text string) {
	f.t.Helper()
	if text != "" {
		f.Must(yaml.UnmarshalStrict([]byte(text), object))
	}
	object.SetNamespace(Namespace)
	f.Must(f.Client.Create(f.t.Context(), object))
}

// AddPod creates a Pod of the Operation's object, from its YAML.
func (f *Fixture) AddPod(label, name, text string) *corev1.Pod {
	f.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: "pod-uid", Labels: map[string]string{label: f.ObjectName()}, CreationTimestamp: metav1.NewTime(f.clock.Now()),
	}}
	f.Add(pod, text)
	return pod
}

// RecordKeptLogs returns the names of the Pods whose logs are kept from now on. Each must not have been deleted by then.
func (f *Fixture) RecordKeptLogs() *[]string {
	var kept []string
	f.KeepLog = func(ctx context.Context, _ *opsv1alpha1.Operation, pod *corev1.Pod) error {
		if err := f.Client.Get(ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{}); err == nil {
			kept = append(kept, pod.Name)
		}
		return errors.New("a log that can't be kept must hold nothing up")
	}
	return &kept
}

// Pass lets time go by.
func (f *Fixture) Pass(period time.Duration) {
	f.clock.SetTime(f.clock.Now().Add(period))
}

// Admit asks an engine about the Operation, of whose parameters the requester supplied these.
func (f *Fixture) Admit(engine engines.Engine, supplied string) engines.Admission {
	f.t.Helper()
	admission, err := engine.Admit(f.t.Context(), engines.Request{Operation: f.Operation, Target: f.Target, Supplied: Raw(f.t, supplied), Reader: f.Client})
	f.Must(err)
	return admission
}

// Want calls an engine, checks its answer, and stores the checkpoint as the reconciler would.
func (f *Fixture) Want(call func(context.Context, engines.Run) (engines.Result, error), outcome engines.Outcome, reason, inMessage string) engines.Result {
	f.t.Helper()
	result, err := call(f.t.Context(), f.Run)
	f.Must(err)
	if result.Outcome != outcome || result.Reason != reason || !strings.Contains(result.Message, inMessage) {
		f.t.Fatalf("got %s/%s %q, want %s/%s with %q", result.Outcome, result.Reason, result.Message, outcome, reason, inMessage)
	}
	if result.Checkpoint != nil {
		checkpoint, err := engines.EncodeCheckpoint(result.Checkpoint)
		f.Must(err)
		f.Operation.Status.Checkpoint = checkpoint
	}
	return result
}
