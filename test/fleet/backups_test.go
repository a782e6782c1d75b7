package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// This cluster has no Velero, so each Backup is admitted and waits for it until the test cancels it. make e2e-fleet takes real ones.
// No instance here has a capability annotation for Backups.
func (s *site) backups(t *testing.T) {
	writer := s.NewOperator(t, "leaver")
	harness.Must(t, writer.TryKubectl(t, fmt.Sprintf(`
apiVersion: ops.vworkspace.io/v1alpha1
kind: FleetOperation
metadata: {name: nightly}
spec:
  schedule: %q
  operation: {type: Backup}
  retention: {daily: 7, weekly: 4, monthly: 12}
`, harness.IdleSchedule()), "apply", "-f", "-").Err)
	fleetOp := s.FleetOperation(t, "nightly")
	s.wantTickToCoverAll(t, fleetOp, writer)

	s.addTenant(t)
	s.awaitReady(t)
	s.dismiss(t, writer)
	s.wantTickToCoverAll(t, fleetOp, writer)
}

func (s *site) wantTickToCoverAll(t *testing.T, fleetOp *opsv1alpha1.FleetOperation, writer *harness.User) {
	everyone := append([]string{bystander}, s.tenantsBut()...)
	began := time.Now()
	s.Tick(t, fleetOp)
	s.awaitBlocked(t, fleetOp, opsv1alpha1.ReasonDependencyMissing, len(everyone))
	t.Logf("Run %d reached %d instances in %s", fleetOp.Status.Run.Number, len(everyone), time.Since(began).Round(time.Second))

	var backups []*opsv1alpha1.Operation
	for _, op := range s.OperationsOf(t, fleetOp) {
		if op.Status.Phase.Terminal() {
			continue
		}
		backups = append(backups, &op)
		if op.Status.RequestedBy.Username != writer.Name || !op.Status.Admitted.Retained || op.Spec.Engine != opsv1alpha1.EngineVelero {
			t.Fatalf("want a retained Velero Backup by %s, and %s has %+v", writer.Name, op.Namespace, op)
		}
		harness.Must(t, s.Client.Patch(t.Context(), &op, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))))
	}
	wantEqual(t, "where Backups were admitted", namespacesOf(backups), everyone)
	s.AwaitRun(t, fleetOp, opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetCounts{Total: int32(len(everyone)), Skipped: int32(len(everyone))})
}

// dismiss takes all of a user's rights away, and waits until our server has forgotten them.
func (s *site) dismiss(t *testing.T, user *harness.User) {
	var bindings rbacv1.ClusterRoleBindingList
	harness.Must(t, s.Client.List(t.Context(), &bindings))
	for _, binding := range bindings.Items {
		if len(binding.Subjects) > 0 && binding.Subjects[0].Name == user.Name {
			harness.Must(t, s.Client.Delete(t.Context(), &binding))
		}
	}
	// With this alone a request gets past kube-apiserver, and shows what our server makes of the right to back up.
	s.Grant(t, bystander, user.Name, rbacv1.PolicyRule{
		APIGroups: []string{opsv1alpha1.GroupName}, Resources: []string{"operations"}, Verbs: []string{"create"},
	})
	backup := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Name: "by-hand"},
		Spec: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero, TargetRef: opsv1alpha1.TargetReference{Name: appName},
		},
	}
	s.Eventually(t, func() error {
		_, err := user.Clientset.OpsV1alpha1().Operations(bystander).Create(t.Context(), backup, metav1.CreateOptions{DryRun: []string{"All"}})
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "operations/backup") {
			return fmt.Errorf("%s isn't yet refused the right to back up: %w", user.Name, err)
		}
		return nil
	})
}
