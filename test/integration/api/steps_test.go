package api

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestGuardedUpgradeIsAdmittedWithItsSteps(t *testing.T) {
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:upgrade")
	upgrade := func(guard string) *opsv1alpha1.Operation {
		op := n.operation("op", opsv1alpha1.TypeUpgrade)
		op.Spec.Parameters = raw(`{"targetVersion":"1.1.0",` + guard + `}`)
		return op
	}
	want := func(op *opsv1alpha1.Operation, engine string, approval bool) {
		t.Helper()
		harness.Must(t, ann.Client.Create(t.Context(), op, client.DryRunAll))
		wantEqual(t, "the steps' engine", op.Status.Admitted.Facts["stepEngine"], engine)
		wantEqual(t, "requiresApproval", op.Status.Admitted.RequiresApproval, approval)
	}
	const backupFirst, restoring = `"backupFirst":true`, `"onFailure":"RollbackAndRestore"`
	wantRefusal(t, n.try(ann, upgrade(backupFirst)), 403, "operations/backup", "spec.parameters.backupFirst")
	n.Bind(t, n.namespace, ann.Name, "vworkspace:operation:backup")
	wantRefusal(t, n.try(ann, upgrade(restoring)), 403, "operations/restore", "spec.parameters.onFailure")
	n.Bind(t, n.namespace, ann.Name, "vworkspace:operation:restore")
	wantRefusal(t, n.try(ann, upgrade(restoring+`,"backupFirst":false`)), 422, "spec.parameters.backupFirst")

	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"annotations":{"ops.vworkspace.io/backup":"volsync,velero,snapshot"}}}`))
	want(upgrade(backupFirst), "velero", false)
	want(upgrade(restoring), "snapshot", false)
	n.cluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: ["*"], requireApproval: [restore.snapshot]}]}`)
	want(upgrade(restoring), "snapshot", true)
	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"annotations":{"ops.vworkspace.io/backup":null}}}`))
	wantRefusal(t, n.try(ann, upgrade(backupFirst)), 403, "ops.vworkspace.io/backup")
}
