//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// untilStopped is a script that ends at once on SIGTERM, which a container's first process otherwise ignores.
const untilStopped = `trap "exit 1" TERM; sleep 3600 & wait`

// podTenant is a namespace in which the engines that run Pods work on the instance "blog".
type podTenant struct {
	*harness.Env
	t         *testing.T
	namespace string
}

func newPodTenant(t *testing.T, namespaceLabels labels.Set) podTenant {
	env := harness.Shared(t)
	p := podTenant{env, t, env.NamespaceWithLabels(t, labels.Merge(namespaceLabels, labels.Set{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}))}
	runner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: opsv1alpha1.RunnerServiceAccount}}
	p.Await(t, runner, func() error { return nil })
	return p
}

// in returns the same tenant for a subtest.
func (p podTenant) in(t *testing.T) podTenant {
	p.t = t
	return p
}

func (p podTenant) withPlaceholder() podTenant {
	p.t.Helper()
	p.Create(p.t, &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "blog", Annotations: map[string]string{
			"ops.vworkspace.io/runcommand": "job", "ops.vworkspace.io/runbook": "workflow",
		}},
		Spec: appsv1alpha1.ApplicationInstanceSpec{AppRef: appsv1alpha1.AppReference{CatalogID: "blog"}, Mode: appsv1alpha1.ModePlaceholder},
	})
	return p
}

// operation returns an Operation with parameters in YAML. It isn't created yet.
func (p podTenant) operation(operationType opsv1alpha1.OperationType, parameters string) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, GenerateName: "work-"},
		Spec:       opsv1alpha1.OperationSpec{Type: operationType, TargetRef: opsv1alpha1.TargetReference{Name: "blog"}, Parameters: podruntest.Raw(p.t, parameters)},
	}
}

func (p podTenant) submit(op *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	p.t.Helper()
	p.Create(p.t, op)
	return op
}

func (p podTenant) cancel(op *opsv1alpha1.Operation) {
	p.t.Helper()
	harness.Must(p.t, p.Client.Patch(p.t.Context(), op, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))))
}

func (p podTenant) wantCondition(op *opsv1alpha1.Operation, condition, reason, inMessage string) {
	p.t.Helper()
	got := p.AwaitCondition(p.t, op, condition, metav1.ConditionTrue, reason)
	p.t.Logf("%s/%s: %s", got.Type, got.Reason, got.Message)
	if !strings.Contains(got.Message, inMessage) {
		p.t.Errorf("the message lacks %q", inMessage)
	}
}

// wantEnd also checks that the Operation kept its place until its last Pod had ended.
func (p podTenant) wantEnd(op *opsv1alpha1.Operation, phase, reason, inMessage string) {
	p.t.Helper()
	p.Await(p.t, op, func() error {
		if !op.Status.Phase.Terminal() {
			return fmt.Errorf("it is %s", op.Status.Phase)
		}
		return nil
	})
	pods := &corev1.PodList{}
	harness.Must(p.t, p.Client.List(p.t.Context(), pods, client.InNamespace(p.namespace), client.MatchingLabels{opsv1alpha1.OperationLabel: string(op.UID)}))
	if active := podrun.Pods(pods.Items).Active(); len(active) > 0 {
		p.t.Errorf("the Operation has ended, but Pod %s is %s", active[0].Name, active[0].Status.Phase)
	}
	if got := meta.FindStatusCondition(op.Status.Conditions, string(op.Status.Phase)); got.Type != phase || reason != "" && got.Reason != reason {
		p.t.Fatalf("got %s/%s: %s; want %s/%s", got.Type, got.Reason, got.Message, phase, reason)
	}
	p.wantCondition(op, phase, reason, inMessage)
}

func (p podTenant) logRequest(user *harness.User, op *opsv1alpha1.Operation, query map[string]string) *rest.Request {
	request := user.Clientset.OpsV1alpha1().RESTClient().Get().Namespace(p.namespace).Resource("operations").Name(op.Name).SubResource("log")
	for key, value := range query {
		request.Param(key, value)
	}
	return request
}

func (p podTenant) log(user *harness.User, op *opsv1alpha1.Operation) string {
	p.t.Helper()
	content, err := p.logRequest(user, op, nil).DoRaw(p.t.Context())
	harness.Must(p.t, err)
	return string(content)
}

func (p podTenant) apply(manifests string) {
	p.t.Helper()
	harness.Must(p.t, p.TryKubectl(p.t, manifests, "apply", "--namespace", p.namespace, "--filename", "-").Err)
}

// example returns a shipped example, with pairs of old and new text replaced.
func (p podTenant) example(name string, pairs ...string) string {
	p.t.Helper()
	content, err := os.ReadFile(filepath.Join(p.Tools.Root, "artifacts", "examples", name))
	harness.Must(p.t, err)
	return strings.NewReplacer(pairs...).Replace(string(content))
}

func wantPhase(pod *corev1.Pod, want corev1.PodPhase) error {
	if pod.Status.Phase != want {
		return fmt.Errorf("it is %s", pod.Status.Phase)
	}
	return nil
}
