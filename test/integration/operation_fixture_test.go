package integration

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// opTarget is a Ready instance, in a namespace of its own, for Operations to work on.
type opTarget struct {
	*harness.Env
	t        *testing.T
	instance *appsv1alpha1.ApplicationInstance
}

func newOpTarget(t *testing.T, edits ...func(*appsv1alpha1.ApplicationInstance)) *opTarget {
	t.Helper()
	env := harness.Shared(t)
	instance := env.Instance(env.Namespace(t), "blog")
	instance.Annotations[opsv1alpha1.TypeRunCommand.CapabilityAnnotation()] = "job"
	instance.Annotations[opsv1alpha1.TypeRunbook.CapabilityAnnotation()] = "workflow"
	for _, edit := range edits {
		edit(instance)
	}
	env.Create(t, instance)
	env.AwaitCondition(t, instance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	return &opTarget{env, t, instance}
}

func opPlaceholder(instance *appsv1alpha1.ApplicationInstance) {
	instance.Spec = appsv1alpha1.ApplicationInstanceSpec{AppRef: instance.Spec.AppRef, Mode: appsv1alpha1.ModePlaceholder}
}

// operation returns an Operation that isn't created yet.
func (o *opTarget) operation(name string, kind opsv1alpha1.OperationType, parameters string) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		TypeMeta:   metav1.TypeMeta{APIVersion: opsv1alpha1.SchemeGroupVersion.String(), Kind: "Operation"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.instance.Namespace, Name: name},
		Spec: opsv1alpha1.OperationSpec{
			TargetRef: opsv1alpha1.TargetReference{Name: o.instance.Name}, Type: kind, Parameters: &runtime.RawExtension{Raw: []byte(parameters)},
		},
	}
}

// command returns work that never ends by itself, since this cluster has no node.
func (o *opTarget) command(name string) *opsv1alpha1.Operation {
	return o.operation(name, opsv1alpha1.TypeRunCommand, `{"image":"registry.invalid/tools:1"}`)
}

// await waits for a condition to be True, as in "Blocked/AwaitingApproval", and returns its message.
func (o *opTarget) await(op *opsv1alpha1.Operation, want string) string {
	o.t.Helper()
	name, reason, _ := strings.Cut(want, "/")
	o.Await(o.t, op, func() error {
		for _, condition := range op.Status.Conditions {
			if condition.Type == name && condition.Status == metav1.ConditionTrue && (reason == "" || condition.Reason == reason) {
				return nil
			}
		}
		if op.Status.Phase.Terminal() {
			o.t.Fatalf("want %s, but %s has ended: %+v", want, op.Name, op.Status.Conditions)
		}
		return fmt.Errorf("want %s", want)
	})
	return o.AwaitCondition(o.t, op, name, metav1.ConditionTrue, "").Message
}

func (o *opTarget) patch(object client.Object, patch string) {
	o.t.Helper()
	harness.Must(o.t, o.Client.Patch(o.t.Context(), object, client.RawPatch("application/merge-patch+json", []byte(patch))))
}

// wantWarnings checks what a server-side dry-run says.
func (o *opTarget) wantWarnings(op *opsv1alpha1.Operation, wanted ...string) {
	o.t.Helper()
	manifest, err := yaml.Marshal(op)
	harness.Must(o.t, err)
	result := o.TryKubectl(o.t, string(manifest), "create", "--dry-run=server", "-f", "-")
	harness.Must(o.t, result.Err)
	for _, want := range wanted {
		if !strings.Contains(result.Stderr, want) {
			o.t.Errorf("no warning of %q in %q", want, result.Stderr)
		}
	}
	if got := strings.Count(result.Stderr, "Warning:"); got != len(wanted) {
		o.t.Errorf("want %d warnings, got %q", len(wanted), result.Stderr)
	}
}
