package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// This test changes the whole cluster, so it runs alone.
func TestOperationFollowsTheCluster(t *testing.T) {
	o := newOpTarget(t, opPlaceholder)
	closed := opsv1alpha1.MaintenanceWindow{Schedule: fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24), Duration: "1h"}
	policy := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "windows"}, Spec: opsv1alpha1.ClusterSpec{NamespacePolicies: []opsv1alpha1.NamespacePolicy{
		{Name: "all", AllowedOperationTemplates: []string{"*"}, MaintenanceWindows: []opsv1alpha1.MaintenanceWindow{closed}},
	}}}
	o.CreateForTest(t, policy)
	awaitArgo := func(available bool) {
		o.Await(t, policy, func() error {
			if !slices.ContainsFunc(policy.Status.Engines, func(e opsv1alpha1.EngineStatus) bool {
				return e.Name == opsv1alpha1.EngineWorkflow && e.Available == available
			}) {
				return fmt.Errorf("want engine workflow with available: %v", available)
			}
			return nil
		})
	}
	awaitArgo(false)
	o.AwaitCondition(t, policy, opsv1alpha1.ConditionControllersHealthy, metav1.ConditionTrue, "")

	op := o.operation("steps", opsv1alpha1.TypeRunbook, `{"template":"absent"}`)
	o.wantWarnings(op, "DependencyMissing", "OutsideMaintenanceWindow")
	o.Create(t, op)
	o.await(op, "Blocked/DependencyMissing")

	argo := []client.Object{harness.BareDefinition("argoproj.io", "v1alpha1", "Workflow"), harness.BareDefinition("argoproj.io", "v1alpha1", "WorkflowTemplate")}
	o.Create(t, argo...)
	defer func() {
		for _, definition := range argo {
			harness.Must(t, o.Client.Delete(t.Context(), definition))
			o.AwaitGone(t, definition)
		}
		awaitArgo(false)
	}()
	awaitArgo(true)
	o.await(op, "Blocked/OutsideMaintenanceWindow")
	o.Kubectl(t, "patch", "clusters.ops.vworkspace.io", policy.Name, "--type=json", "-p", `[{"op":"replace","path":"/spec/namespacePolicies/0/maintenanceWindows/0/schedule","value":"* * * * *"}]`)
	o.await(op, "Failed/WorkflowTemplateNotFound")
}
