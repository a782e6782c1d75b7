// Package api tests the API server alone. No controller runs, so every status is the tests' own.
package api

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, cluster.Options{Without: withoutControllers()}))
}

const (
	yamlType  = "application/yaml"
	mergeType = string(types.MergePatchType)
)

var (
	instances  = appsv1alpha1.SchemeGroupVersion.WithResource("applicationinstances")
	entries    = appsv1alpha1.SchemeGroupVersion.WithResource("catalogentries")
	operations = opsv1alpha1.SchemeGroupVersion.WithResource("operations")
	schedules  = opsv1alpha1.SchemeGroupVersion.WithResource("operationschedules")
	templates  = opsv1alpha1.SchemeGroupVersion.WithResource("operationtemplates")
	clusters   = opsv1alpha1.SchemeGroupVersion.WithResource("clusters")
)

func withoutControllers() []string {
	return []string{cluster.SourceController, cluster.HelmController, cluster.Controller}
}

// tenant is a gated namespace with an instance, "app", that declares every type.
type tenant struct {
	*harness.Env
	t         *testing.T
	namespace string
	app       *appsv1alpha1.ApplicationInstance
}

func newTenant(t *testing.T) *tenant {
	t.Helper()
	env := harness.Shared(t)
	n := &tenant{Env: env, t: t, namespace: env.Namespace(t)}
	n.app = n.instance("app")
	n.Create(t, n.app)
	return n
}

func (n *tenant) instance(name string) *appsv1alpha1.ApplicationInstance {
	instance := n.Instance(n.namespace, name)
	instance.Annotations = map[string]string{}
	for _, example := range examples {
		instance.Annotations[example.kind.CapabilityAnnotation()] = string(example.engine)
	}
	return instance
}

// examples holds a valid request of each type.
var examples = []struct {
	kind       opsv1alpha1.OperationType
	engine     opsv1alpha1.OperationEngine
	parameters string
}{
	{opsv1alpha1.TypeBackup, opsv1alpha1.EngineSnapshot, `{}`},
	{opsv1alpha1.TypeRestore, opsv1alpha1.EngineSnapshot, `{"volumeSnapshotName":"s","pvc":"copy"}`},
	{opsv1alpha1.TypeUpgrade, opsv1alpha1.EngineHelm, `{"targetVersion":"1.1.0"}`},
	{opsv1alpha1.TypeMigration, opsv1alpha1.EngineHelmHookJob, `{"hookName":"migrate"}`},
	{opsv1alpha1.TypeRunCommand, opsv1alpha1.EngineJob, `{"image":"busybox","command":["true"]}`},
	{opsv1alpha1.TypeRunbook, opsv1alpha1.EngineWorkflow, `{"template":"check"}`},
}

// operation returns a valid Operation on app, not yet created.
func (n *tenant) operation(name string, kind opsv1alpha1.OperationType) *opsv1alpha1.Operation {
	op := &opsv1alpha1.Operation{
		TypeMeta:   metav1.TypeMeta{APIVersion: opsv1alpha1.SchemeGroupVersion.String(), Kind: "Operation"},
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: name},
		Spec:       opsv1alpha1.OperationSpec{Type: kind, TargetRef: opsv1alpha1.TargetReference{Name: "app"}},
	}
	for _, example := range examples {
		if example.kind == kind {
			op.Spec.Parameters = raw(example.parameters)
		}
	}
	return op
}

func (n *tenant) stored(name string, kind opsv1alpha1.OperationType) *opsv1alpha1.Operation {
	n.t.Helper()
	op := n.operation(name, kind)
	n.Create(n.t, op)
	return op
}

// try creates a copy of an object as a dry run.
func (n *tenant) try(user *harness.User, object client.Object) error {
	return user.Client.Create(n.t.Context(), object.DeepCopyObject().(client.Object), client.DryRunAll)
}

// awaitRefusal tries an object until it is refused with a message.
func (n *tenant) awaitRefusal(user *harness.User, object client.Object, message string) {
	n.t.Helper()
	n.Eventually(n.t, func() error {
		if got := fmt.Sprint(n.try(user, object)); !strings.Contains(got, message) {
			return fmt.Errorf("creating a %T gave %s, want %q", object, got, message)
		}
		return nil
	})
}

func (n *tenant) patch(user *harness.User, object client.Object, patch string) error {
	return user.Client.Patch(n.t.Context(), object, merge(patch))
}

func (n *tenant) patchStatus(object client.Object, patch string) error {
	return n.Client.Status().Patch(n.t.Context(), object, merge(patch))
}

func (n *tenant) user(name string, rules ...rbacv1.PolicyRule) *harness.User {
	n.t.Helper()
	return n.UserWithRules(n.t, n.namespace, name, rules...)
}

// cluster creates the Cluster. Only a test that isn't parallel may.
func (n *tenant) cluster(spec string) *opsv1alpha1.Cluster {
	n.t.Helper()
	object := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "local"}}
	harness.Must(n.t, yaml.UnmarshalStrict([]byte(spec), &object.Spec))
	n.CreateForTest(n.t, object)
	return object
}

// release waits until an object's deletion has begun, and does the controller's part of it.
func (n *tenant) release(t *testing.T, object client.Object) {
	t.Helper()
	n.Eventually(t, func() error {
		err := n.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object)
		if err == nil && object.GetDeletionTimestamp() == nil {
			return fmt.Errorf("%T is not being deleted", object)
		} else if err == nil {
			err = n.patch(n.User, object, `{"metadata":{"finalizers":null}}`)
		}
		return client.IgnoreNotFound(err)
	})
}

// warnings returns what the server warns of when it is asked to create an object.
func (n *tenant) warnings(object client.Object) string {
	n.t.Helper()
	result := n.TryKubectl(n.t, manifest(n.t, n.Client, object), "create", "--dry-run=server", "-f", "-")
	harness.Must(n.t, result.Err)
	return result.Stderr
}

func manifest(t *testing.T, c client.Client, object client.Object) string {
	t.Helper()
	kind, err := c.GroupVersionKindFor(object)
	harness.Must(t, err)
	typed := object.DeepCopyObject()
	typed.GetObjectKind().SetGroupVersionKind(kind)
	text, err := yaml.Marshal(typed)
	harness.Must(t, err)
	return string(text)
}

func merge(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func raw(text string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(text)}
}

func allow(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: names}
}

// ordinary is every ordinary verb on operations, which alone allows no write.
var ordinary = allow(opsv1alpha1.GroupName, "operations", "get list create update patch delete deletecollection")

// wantRefusal checks an error's status code, and that its message has each of the parts.
func wantRefusal(t *testing.T, err error, code int32, parts ...string) {
	t.Helper()
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Code != code {
		t.Fatalf("got %v, want status %d", err, code)
	}
	harness.WantText(t, err.Error(), parts...)
}

// wantCause checks an error's status code and its machine-readable cause.
func wantCause(t *testing.T, err error, code int32, cause metav1.CauseType) {
	t.Helper()
	if wantRefusal(t, err, code); !apierrors.HasStatusCause(err, cause) {
		t.Errorf("%v lacks the cause %s", err, cause)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
