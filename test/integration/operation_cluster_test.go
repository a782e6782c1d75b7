package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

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

	argo := bareDefinition(t, "argoproj.io", "Workflow") + "---\n" + bareDefinition(t, "argoproj.io", "WorkflowTemplate")
	harness.Must(t, o.TryKubectl(t, argo, "create", "-f", "-").Err)
	defer func() {
		harness.Must(t, o.TryKubectl(t, argo, "delete", "-f", "-").Err)
		awaitArgo(false)
	}()
	awaitArgo(true)
	o.await(op, "Blocked/OutsideMaintenanceWindow")
	o.Kubectl(t, "patch", "clusters.ops.vworkspace.io", policy.Name, "--type=json", "-p", `[{"op":"replace","path":"/spec/namespacePolicies/0/maintenanceWindows/0/schedule","value":"* * * * *"}]`)
	o.await(op, "Failed/WorkflowTemplateNotFound")
}

// bareDefinition returns a CustomResourceDefinition with no schema to speak of.
func bareDefinition(t *testing.T, group, kind string) string {
	plural := strings.ToLower(kind) + "s"
	manifest, err := yaml.Marshal(apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1alpha1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	})
	harness.Must(t, err)
	return string(manifest)
}
