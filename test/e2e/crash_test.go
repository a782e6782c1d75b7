//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// holdStarts keeps each Operation of a namespace in the instant of its start, until it has the annotation "killed".
const holdStarts = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [ops.vworkspace.io], apiVersions: ["*"], operations: [UPDATE], resources: [operations/status]}]
  validations:
    - expression: >-
        !oldObject.?status.?execution.?startLease.hasValue() || oldObject.metadata.?annotations.?killed.hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}
`

// The controller is killed as the Upgrade starts, as its Backup does, and as its Restore does.
func TestGuardedUpgradeSurvivesKills(t *testing.T) {
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	harness.Must(t, d.TryKubectl(t, strings.ReplaceAll(holdStarts, "NAMESPACE", d.namespace), "apply", "--filename=-").Err)
	defer d.TryKubectl(t, "", "delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", d.namespace)
	d.install("damageAtVersion: 2.0.0, statefulSet: false", "blog")
	d.write("precious", blogWeb)

	upgrade := d.upgradeTo("2.0.0", "onFailure: RollbackAndRestore")
	for _, kind := range []opsv1alpha1.OperationType{opsv1alpha1.TypeUpgrade, opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore} {
		starting := d.awaitStartLease(kind)
		d.KillComponent(t, cluster.Controller)
		d.kubectl("annotate", "operation", starting.Name, "killed=true")
		d.StartComponent(t, cluster.Controller)
		d.AwaitCondition(t, starting, opsv1alpha1.ConditionRunning, "True", "TakingOver")
	}
	d.ends(upgrade, "Failed/HelmUpgradeFailed: has put its data back")
	d.wantVersion("1.0.0")
	d.wantRead("precious", blogWeb)
}

func (d dataTenant) awaitStartLease(kind opsv1alpha1.OperationType) (starting *opsv1alpha1.Operation) {
	d.t.Helper()
	d.Eventually(d.t, func() error {
		var all opsv1alpha1.OperationList
		harness.Must(d.t, d.Client.List(d.t.Context(), &all, client.InNamespace(d.namespace)))
		for _, op := range all.Items {
			if execution := op.Status.Execution; op.Spec.Type == kind && execution != nil && execution.StartLease != nil {
				starting = &op
				return nil
			}
		}
		return fmt.Errorf("no %s is starting", kind)
	})
	return starting
}
