// Package operate tests what a platform team does over the years: monitoring, snapshots, and the move from CRDs.
package operate

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMain(m *testing.M) {
	asJSON := []string{"--logging-format=json"}
	os.Exit(harness.Main(m, cluster.Options{
		Without: append(cluster.Flux(), cluster.KubeControllerManager),
		Args:    map[string][]string{cluster.APIServer: append([]string{"--snapshot-interval=1h"}, asJSON...), cluster.Controller: asJSON},
	}))
}

func placeholder(namespace, name string) *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{
			"ops.vworkspace.io/runcommand": "job", "ops.vworkspace.io/backup": "velero",
		}},
		Spec: appsv1alpha1.ApplicationInstanceSpec{AppRef: appsv1alpha1.AppReference{CatalogID: "blog"}, Mode: appsv1alpha1.ModePlaceholder},
	}
}

// command returns an Operation on "blog". Once it has started it stays Running, since no Pod runs here.
func command(namespace, name string) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeRunCommand, Engine: opsv1alpha1.EngineJob, TargetRef: opsv1alpha1.TargetReference{Name: "blog"},
			Parameters: &runtime.RawExtension{Raw: []byte(`{"image":"busybox","command":["true"]}`)},
		},
	}
}

// busyNamespace has the instance "blog", with one Operation that waits and one that runs.
func busyNamespace(t *testing.T, env *harness.Env) (waiting, running *opsv1alpha1.Operation) {
	t.Helper()
	namespace := env.Namespace(t)
	waiting, running = command(namespace, "waiting"), command(namespace, "running")
	waiting.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	env.Create(t, placeholder(namespace, "blog"), waiting, running)
	env.AwaitCondition(t, waiting, opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, opsv1alpha1.ReasonAwaitingApproval)
	env.AwaitCondition(t, running, opsv1alpha1.ConditionRunning, metav1.ConditionTrue, "")
	return waiting, running
}

func wantJSON(t *testing.T, log string) {
	t.Helper()
	if log == "" {
		t.Error("the log is empty")
	}
	for line := range strings.Lines(log) {
		var entry struct{ Msg *string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Msg == nil {
			t.Errorf("this is no JSON log entry: %s", line)
		}
	}
}
