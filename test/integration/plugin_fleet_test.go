package integration

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// newPlatformUser returns a user who holds one shipped role in all namespaces, and passes no -n.
func newPlatformUser(t *testing.T, env *harness.Env, name, role string) pluginUser {
	t.Helper()
	return pluginUser{env.UserWithRoles(t, metav1.NamespaceAll, name, "vworkspace:"+role), env, t, ""}
}

func TestPluginRollsOut(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	// The id keeps the roll-out away from the instances of other tests, and names it.
	id := env.Namespace(t)
	var instances []*appsv1alpha1.ApplicationInstance
	for _, version := range []string{cluster.SampleVersion, cluster.SampleVersion, cluster.SampleNewVersion} {
		instance := env.Instance(env.Namespace(t), "blog")
		instance.Spec.AppRef.CatalogID, instance.Spec.Chart.Version = id, version
		env.Create(t, instance)
		instances = append(instances, instance)
	}
	operator, approver := newPlatformUser(t, env, id+"-operator", "fleet-operator"), newPlatformUser(t, env, id+"-approver", "approver")
	for _, instance := range instances {
		env.AwaitCondition(t, instance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}
	t.Cleanup(func() {
		fleetOp := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: id}}
		harness.Must(t, client.IgnoreNotFound(env.Client.Delete(context.WithoutCancel(t.Context()), fleetOp)))
	})
	rollOut := fmt.Sprintf("fleet upgrade --catalog-id %s --to %s --name %[1]s --soak 1s --batches none ", id, cluster.SampleNewVersion)

	tenant := pluginUser{env.UserWithRoles(t, instances[0].Namespace, id+"-tenant", "vworkspace:admin"), env, t, ""}
	tenant.fails(rollOut+"--yes", "forbidden")
	preview := operator.ok(rollOut+"--dry-run=server", "Touches 2 instances (canary 1, rest 1). Skips 1 instance (UpToDate 1).")

	following := operator.start(rollOut + "--yes --require-approval")
	following.says("a second person must run: kubectl vworkspace approve fleetop/" + id)
	harness.Must(t, following.cmd.Process.Signal(os.Interrupt))
	following.ends(130, "FleetOperation "+id+" goes on")

	approver.ok("approvals -A", id+"-operator", "approve fleetop/"+id)
	operator.run("y\n", "approve fleetop/"+id, 1, "forbidden")
	approver.run("y\n", "approve fleetop/"+id, 0, `targetVersion: "`+cluster.SampleNewVersion+`"`, "approved")
	operator.ok("fleet status "+id+" --wait --timeout 3m", "ended as Succeeded: 2/2 succeeded, 1 skipped")

	for _, instance := range instances[:2] {
		var ops opsv1alpha1.OperationList
		harness.Must(t, env.Client.List(t.Context(), &ops, client.InNamespace(instance.Namespace)))
		if len(ops.Items) != 1 {
			t.Fatalf("%s has %d Operations, want 1", instance.Namespace, len(ops.Items))
		}
		stage := ops.Items[0].Annotations[opsv1alpha1.FleetStageAnnotation]
		harness.WantText(t, squeeze(preview), fmt.Sprintf("%s blog %s 1.0.0 1.1.0", instance.Namespace, stage))
		operator.ok("list -A --catalog-id "+id, fmt.Sprintf("%s blog %s 1.1.0", instance.Namespace, id))
		operator.ok("history blog -A --since 1d",
			fmt.Sprintf("%s %s upgrade.helm %s-operator %[3]s-approver", instance.Namespace, ops.Items[0].Name, id))
	}
	operator.ok(strings.Replace(rollOut, "--name "+id, "--yes", 1), "nothing to upgrade")
}

func TestPluginListsWhatATenantMayRead(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	own, foreign := env.Instance(env.Namespace(t), "own"), env.Instance(env.Namespace(t), "foreign")
	env.Create(t, own, foreign)
	tenant := newPluginUser(t, own.Namespace, "view")
	listed := tenant.ok("list -A --unprotected", own.Namespace+" own", "it has no backup", "you may not list namespaces")
	if strings.Contains(listed, foreign.Namespace) {
		t.Errorf("the list names another tenant:\n%s", listed)
	}
	tenant.ok("list -A --unprotected --outdated", "No unprotected outdated instances")
	tenant.ok("approvals -A", "Nothing waits for approval")
}
